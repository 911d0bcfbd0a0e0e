package guard

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// isHidden reports whether r is a control character, or one that a person does not see
// but a model reads: zero-width, direction, tag and variation characters, and fillers.
func isHidden(r rune) bool {
	if r < 0x7f {
		return r < ' ' && r != '\n' && r != '\t'
	}
	return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}

// HiddenCharacters returns the control and invisible characters in text, in order. It lets
// pass those that ordinary writing needs, and a CR before LF.
func HiddenCharacters(text string) (found []rune) {
	removeHidden(strings.ReplaceAll(text, "\r\n", "\n"), func(r rune) { found = append(found, r) })
	return found
}

func stripHidden(text string) string { return removeHidden(text, func(rune) {}) }

// removeHidden returns text without its hidden characters, and reports each one that it removes. It
// keeps those that ordinary writing needs: see neededLength.
func removeHidden(text string, report func(rune)) string {
	var kept strings.Builder
	copied, neededUntil := 0, 0 // offsets in text
	for at, r := range text {
		if at < neededUntil || !isHidden(r) {
			continue
		}
		neededUntil = at + neededLength(text[:at], text[at:])
		if neededUntil == at {
			report(r)
			kept.WriteString(text[copied:at])
			copied = at + utf8.RuneLen(r)
		}
	}
	if copied == 0 {
		return text
	}
	kept.WriteString(text[copied:])
	return kept.String()
}

// showHidden spells out the hidden characters of a JSON text, for a person to read.
func showHidden(text string) string {
	if !strings.ContainsFunc(text, isHidden) {
		return text
	}
	var b strings.Builder
	for _, r := range text {
		if !isHidden(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}
