package clientconfig

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A document is a JSON or TOML file in one shape: its values, and where each key stands.
type document struct {
	path    string
	text    []byte
	top     map[string]any
	offsets map[string]int // by pathKey

	// What some parsers refuse or pass over.
	comment, trailingComma Place      // the first of each; zero if there is none
	repeated               [][]string // the path of each key that appears twice
}

func pathKey(path []string) string { return strings.Join(path, "\x00") }

// offsetOf finds the key at path, or else the nearest key around it.
func (d *document) offsetOf(path ...string) int {
	for ; len(path) > 0; path = path[:len(path)-1] {
		if offset, ok := d.offsets[pathKey(path)]; ok {
			return offset
		}
	}
	return 0
}

func (d *document) placeOf(path ...string) Place { return d.placeAt(d.offsetOf(path...)) }

func (d *document) placeAt(offset int) Place {
	before := d.text[:min(offset, len(d.text))]
	line := before[bytes.LastIndexByte(before, '\n')+1:]
	return Place{d.path, bytes.Count(before, []byte("\n")) + 1, utf8.RuneCount(line) + 1}
}

// offsetAt converts the parsers' positions, whose columns count bytes.
func (d *document) offsetAt(line, column int) int {
	offset := 0
	for range line - 1 {
		offset += bytes.IndexByte(d.text[offset:], '\n') + 1
	}
	return min(offset+column-1, len(d.text))
}

// split turns a path with slashes, as a Client holds it, into keys.
func split(path string) []string {
	return strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
}

// get returns the value at path, or nil. An item of a list has its index as its key.
func (d *document) get(path ...string) any {
	var value any = d.top
	for _, key := range path {
		switch parent := value.(type) {
		case map[string]any:
			value = parent[key]
		case []any:
			i, err := strconv.Atoi(key)
			if err != nil || i < 0 || i >= len(parent) {
				return nil
			}
			value = parent[i]
		default:
			return nil
		}
	}
	return value
}

// keys returns the keys of the table at path, in the file's order.
func (d *document) keys(path ...string) []string {
	table, _ := d.get(path...).(map[string]any)
	offsets := map[string]int{}
	for key := range table {
		offsets[key] = d.offsetOf(append(slices.Clip(path), key)...)
	}
	return slices.SortedFunc(maps.Keys(table), func(a, b string) int {
		return cmp.Or(cmp.Compare(offsets[a], offsets[b]), cmp.Compare(a, b))
	})
}

// list returns the strings of the list that setting names, within the table at path. setting comes
// from a Client, and is "" if that client has no such list.
func (d *document) list(path []string, setting string) (list []string) {
	items, _ := d.get(slices.Concat(path, split(setting))...).([]any)
	for _, item := range items {
		if text, ok := item.(string); ok {
			list = append(list, text)
		}
	}
	return list
}
