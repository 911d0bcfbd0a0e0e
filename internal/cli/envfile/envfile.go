// Package envfile reads .env files: lines of NAME=VALUE, with an optional "export", quotes and comments.
//
// It expands no variables, so that a password keeps its dollar signs, and its errors quote nothing
// from the file. The Go libraries for this format do expand, and do quote.
package envfile

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"unicode"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// assignment matches what precedes a value.
var assignment = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?:export[ \t]+)?([A-Za-z_][\w.-]*)[ \t]*=`)
})

// Parse returns the variables of a file as NAME=VALUE, in their order. The error names the first
// line that cannot be read; the variables of the other lines are still returned.
func Parse(file string) (variables []string, firstErr error) {
	text, _, err := transform.String(textunicode.BOMOverride(transform.Nop), file)
	if err != nil {
		return nil, err
	}
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	for rest := text; rest != ""; {
		start := len(text) - len(rest)
		var variable string
		variable, rest, err = cutVariable(rest)
		switch {
		case err != nil && firstErr == nil:
			firstErr = fmt.Errorf("line %d %w", strings.Count(text[:start], "\n")+1, err)
		case err == nil && variable != "":
			variables = append(variables, variable)
		}
	}
	return variables, firstErr
}

// cutVariable takes one line from the front of text, or several if a quoted value spans them.
// A blank line or a comment gives "".
func cutVariable(text string) (variable, rest string, err error) {
	text = strings.TrimLeftFunc(text, isBlank)
	line, rest, _ := strings.Cut(text, "\n")
	if isComment(line) {
		return "", rest, nil
	}
	match := assignment().FindStringSubmatch(line)
	if match == nil {
		return "", rest, errors.New("is not in the form NAME=VALUE")
	}
	value, afterValue, err := cutValue(text[len(match[0]):])
	switch {
	case err != nil:
		return "", rest, err
	case strings.Contains(value, "\x00"):
		return "", afterValue, errors.New("holds a NUL character, which no variable can")
	}
	return match[1] + "=" + value, afterValue, nil
}

// cutValue takes the value that follows "=", with the rest of its last line.
func cutValue(text string) (value, rest string, err error) {
	trimmed := strings.TrimLeftFunc(text, isBlank)
	if startsWithQuote(trimmed) {
		return cutQuoted(trimmed[1:], trimmed[0])
	}
	line, rest, _ := strings.Cut(text, "\n")
	// As in a shell, a comment needs a blank before it, so that a password keeps its #.
	line, _, _ = strings.Cut(line, " #")
	line, _, _ = strings.Cut(line, "\t#")
	value = strings.TrimSpace(line)
	if strings.IndexAny(value, "“”‘’„") == 0 {
		return "", "", errors.New(`has typographic quotes in place of " or '`)
	}
	return value, rest, nil
}

// escapes are those that count in double quotes. Any other backslash is part of the value.
var escapes = map[byte]byte{'n': '\n', 'r': '\r', '"': '"', '\\': '\\', '$': '$'}

// cutQuoted takes the text that follows an opening quote.
func cutQuoted(text string, quote byte) (value, rest string, err error) {
	var unquoted []byte
	for i := 0; i < len(text); i++ {
		char := text[i]
		if char == quote {
			trailer, rest, _ := strings.Cut(text[i+1:], "\n")
			if !isComment(trailer) {
				return "", "", errors.New("has a quote that is not closed, or text after the closing quote")
			}
			return string(unquoted), rest, nil
		}
		if quote == '"' && char == '\\' && i+1 < len(text) && escapes[text[i+1]] != 0 {
			i++
			char = escapes[text[i]]
		}
		unquoted = append(unquoted, char)
	}
	return "", "", errors.New("has a quote that is not closed")
}

const quotes = "\"'`"

func startsWithQuote(text string) bool { return text != "" && strings.Contains(quotes, text[:1]) }

// isComment reports whether line is a comment or is empty.
func isComment(line string) bool {
	line = strings.TrimSpace(line)
	return line == "" || line[0] == '#'
}

func isBlank(r rune) bool { return r != '\n' && unicode.IsSpace(r) }
