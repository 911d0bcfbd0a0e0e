package guard

import (
	"fmt"
	"strings"
	"unicode"

	"mcp-bridge/framing"
)

// maxNesting bounds the work of walking a JSON value, since each level scans its part again.
const maxNesting = 64

// unambiguous returns an error if j repeats a key, which two parsers could read differently, or if j
// is too deep to walk.
func unambiguous(j framing.JSON, depth int) error {
	if depth > maxNesting {
		return fmt.Errorf("nesting is deeper than %d levels", maxNesting)
	}
	for item := range j.Items() {
		if err := unambiguous(item, depth+1); err != nil {
			return err
		}
	}
	seen := map[string]bool{}
	for key, value := range j.Members() {
		if seen[key] {
			return fmt.Errorf("the key %.40q is repeated", key)
		}
		seen[key] = true
		if err := unambiguous(value, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// fold gives all letter cases of a word one spelling. Going through upper case also
// catches "ſ", which Go's own JSON decoder takes for "s".
func fold(word string) string {
	return strings.Map(func(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }, word)
}
