package clientconfig

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
	"github.com/tailscale/hujson"
)

func (d *document) isTOML() bool { return strings.EqualFold(filepath.Ext(d.path), ".toml") }

func (d *document) parse() error {
	switch {
	case !utf8.Valid(d.text) || bytes.Contains(d.text, []byte{0}):
		at := bytes.IndexFunc(d.text, func(r rune) bool { return r == utf8.RuneError || r == 0 })
		return syntaxFault(d.placeAt(at), "the file is not UTF-8 text", "save it as UTF-8, which JSON and TOML require")
	case d.isTOML():
		return d.parseTOML()
	}
	return d.parseJSON()
}

func (d *document) parseJSON() error {
	// hujson wants a line comment to end with a newline, and edits its input.
	text := slices.Concat(d.text, []byte("\n"))
	tree, err := hujson.Parse(text)
	if err != nil {
		return d.jsonFault(err)
	}
	d.indexJSON(tree, nil)
	tree.Standardize()
	standard := tree.Pack()
	for i, c := range d.text {
		if c == '/' && standard[i] != c {
			d.comment = d.placeAt(i)
			break
		}
	}
	decoder := json.NewDecoder(bytes.NewReader(standard))
	decoder.UseNumber()
	if decoder.Decode(&d.top) != nil {
		return syntaxFault(d.placeAt(tree.StartOffset), "the file is not a JSON object", `write {"mcpServers": {"NAME": {"command": "..."}}}`)
	}
	return nil
}

func (d *document) indexJSON(value hujson.Value, path []string) {
	switch value := value.Value.(type) {
	case *hujson.Array:
		for i, element := range value.Elements {
			inner := append(slices.Clip(path), strconv.Itoa(i))
			d.offsets[pathKey(inner)] = element.StartOffset
			d.indexJSON(element, inner)
			d.noteComma(element, i == len(value.Elements)-1)
		}
	case *hujson.Object:
		seen := map[string]bool{}
		for i, member := range value.Members {
			name := member.Name.Value.(hujson.Literal).String()
			inner := append(slices.Clip(path), name)
			if seen[name] {
				d.repeated = append(d.repeated, inner)
			}
			seen[name] = true
			d.offsets[pathKey(inner)] = member.Name.StartOffset
			d.indexJSON(member.Value, inner)
			d.noteComma(member.Value, i == len(value.Members)-1)
		}
	}
}

// noteComma records the first trailing comma. It relies on hujson, which sets AfterExtra on a last
// value only if a comma follows it.
func (d *document) noteComma(value hujson.Value, isLast bool) {
	if isLast && value.AfterExtra != nil && d.trailingComma.Line == 0 {
		d.trailingComma = d.placeAt(value.EndOffset + len(value.AfterExtra))
	}
}

// jsonFault words a syntax error afresh, because hujson's own message quotes the bad value.
func (d *document) jsonFault(err error) *Fault {
	line, column := 1, 1
	_, _ = fmt.Sscanf(err.Error(), "hujson: line %d, column %d:", &line, &column) // it has no error type
	offset := d.offsetAt(line, column)
	message := strings.TrimPrefix(err.Error(), fmt.Sprintf("hujson: line %d, column %d: ", line, column))
	cause, fix := message, "look for a missing or extra comma, colon, quote or bracket here or just before"
	switch next, _ := utf8.DecodeRune(d.text[offset:]); {
	case len(bytes.TrimSpace(d.text)) == 0:
		cause, fix = "the file is empty", `write {"mcpServers": {"NAME": {"command": "..."}}}`
	case errors.Is(err, io.ErrUnexpectedEOF):
		cause, fix = "the file ends too soon", "close each bracket and quote that is open"
	case strings.ContainsRune("'‘’“”", next):
		cause, fix = fmt.Sprintf("%c is not a JSON quote", next), `use the plain double quote, "`
	case strings.HasPrefix(message, `invalid literal: "`):
		cause, fix = "this string has a bad backslash escape, a tab or a line break", `double each backslash ("C:\\Users"), and close the string on its line`
	case strings.HasPrefix(message, "invalid literal"):
		cause, fix = "text outside quotes", "put names and strings in double quotes"
	}
	return syntaxFault(d.placeAt(offset), "bad JSON: "+cause, fix)
}

func (d *document) parseTOML() error {
	if err := toml.Unmarshal(d.text, &d.top); err != nil {
		place := Place{Path: d.path}
		if decodeErr, ok := errors.AsType[*toml.DecodeError](err); ok {
			place = d.placeAt(d.offsetAt(decodeErr.Position()))
		}
		// What follows a second colon may quote the value.
		cause, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "toml: "), ": ")
		return syntaxFault(place, "bad TOML: "+cause, `write each setting once, as key = "value"; put a Windows path in single quotes`)
	}
	var parser unstable.Parser
	var table []string
	parser.Reset(d.text)
	for parser.NextExpression() {
		if node := parser.Expression(); node.Kind == unstable.KeyValue {
			d.indexTOML(node, table)
		} else {
			table = d.indexTOML(node, nil)
		}
	}
	return nil
}

// indexTOML records where each part of a dotted key first stands, and returns the key's full path.
func (d *document) indexTOML(node *unstable.Node, table []string) []string {
	path := slices.Clone(table)
	for parts := node.Key(); parts.Next(); {
		path = append(path, string(parts.Node().Data))
		if _, ok := d.offsets[pathKey(path)]; !ok {
			d.offsets[pathKey(path)] = int(parts.Node().Raw.Offset)
		}
	}
	return path
}
