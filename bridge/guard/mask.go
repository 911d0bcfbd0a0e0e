package guard

import (
	"encoding/json"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"mcp-bridge/framing"
	"mcp-bridge/internal/secret"
)

const masked = `"` + secret.Placeholder + `"`

// maskSecrets hides the values of secret-looking keys, also in a string that holds JSON,
// since a result often repeats its structuredContent that way.
func maskSecrets(j framing.JSON, depth int) framing.JSON {
	switch {
	case depth > maxNesting:
		return masked
	case j.IsString():
		if !mayHoldObject(j) {
			return j
		}
		inner := framing.JSON(strings.TrimSpace(j.Text()))
		if json.Valid([]byte(inner)) {
			if edited := maskSecrets(inner, depth+1); edited != inner {
				return framing.Quote(string(edited))
			}
		}
		return j
	case j.IsArray():
		return j.MapItems(func(item framing.JSON) framing.JSON { return maskSecrets(item, depth+1) })
	}
	return j.MapMembers(func(key string, value framing.JSON) framing.JSON {
		if looksSecret(key, value) {
			return masked
		}
		return maskSecrets(value, depth+1)
	})
}

// mayHoldObject is a quick test for whether a string may hold JSON with an object in it. Such JSON
// does not begin with a letter, so most prose and source code need not be decoded.
func mayHoldObject(text framing.JSON) bool {
	first, _ := utf8.DecodeRuneInString(string(text[len(`"`):]))
	return !unicode.IsLetter(first) && strings.Contains(string(text), "{")
}

var secretWords = []string{
	"password", "passwd", "passphrase", "secret", "token", "credential", "authorization", "cookie",
	"apikey", "accesskey", "privatekey", "requeststate",
}

func looksSecret(key string, value framing.JSON) bool {
	key = strings.Map(func(r rune) rune {
		if r == ' ' || unicode.IsPunct(r) {
			return -1
		}
		return r
	}, fold(key))
	if strings.HasSuffix(key, "tokens") && value.IsNumber() { // a count, such as max_tokens
		return false
	}
	return slices.ContainsFunc(secretWords, func(word string) bool { return strings.Contains(key, word) })
}
