// Package terminal makes text from a server or a file safe to show to a person.
package terminal

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
)

// Escape spells out, as in a Go string, each character that a terminal would obey or hide. A tab
// and a line break are among them, so the result is one line.
func Escape(text string) string { return escapeUnless(strconv.IsPrint, text) }

// Quote is Escape in double quotes. Unlike %q, it leaves the backslashes of a path as they were typed.
func Quote(text string) string { return `"` + Escape(text) + `"` }

// EscapeOutput is Escape for a line that a program printed, whose tabs and wide spaces stay.
func EscapeOutput(line string) string {
	return escapeUnless(func(r rune) bool { return strconv.IsGraphic(r) || r == '\t' }, line)
}

// EscapeJSON is like Escape, but uses JSON's escapes, so that JSON text keeps its meaning. JSON itself
// forbids only the ASCII controls below the space, so a string may hold other controls, and direction
// overrides.
func EscapeJSON(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		if r < ' ' || strconv.IsPrint(r) {
			escaped.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&escaped, `\u%04x`, unit)
		}
	}
	return escaped.String()
}

func escapeUnless(harmless func(rune) bool, text string) string {
	var escaped strings.Builder
	for _, r := range text {
		if harmless(r) {
			escaped.WriteRune(r)
		} else {
			escaped.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return escaped.String()
}
