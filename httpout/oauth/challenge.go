package oauth

import (
	"net/http"
	"strings"
)

// A challenge is what a Bearer challenge says (RFC 6750 §3, RFC 9728 §5.1).
type challenge struct {
	metadataURL string
	scope       string
	problem     string // the "error" parameter
}

// parseChallenge reads the first Bearer challenge among those of h. The
// grammar is that of RFC 9110 §11.6.1, but commas between parameters are
// optional and an unquoted value may be a URL, as servers write both.
func parseChallenge(h http.Header) challenge {
	var c challenge
	fields := map[string]*string{"resource_metadata": &c.metadataURL, "scope": &c.scope, "error": &c.problem}
	inBearer := false
	for _, rest := range h.Values("Www-Authenticate") {
		for rest = strings.TrimLeft(rest, ", \t"); rest != ""; rest = strings.TrimLeft(rest, ", \t") {
			var name, value string
			name, rest = cutAtAny(rest, "=, \t")
			after, isParam := strings.CutPrefix(strings.TrimLeft(rest, " \t"), "=")
			if !isParam {
				if inBearer {
					return c
				}
				inBearer = strings.EqualFold(name, "Bearer")
				continue
			}
			value, rest = cutValue(strings.TrimLeft(after, " \t"))
			if field := fields[strings.ToLower(name)]; inBearer && field != nil && *field == "" {
				*field = value
			}
		}
	}
	return c
}

func cutAtAny(s, stops string) (before, rest string) {
	if i := strings.IndexAny(s, stops); i >= 0 {
		return s[:i], s[i:]
	}
	return s, ""
}

// cutValue takes a token or a quoted string from the front of s. A string
// that is never closed has no value.
func cutValue(s string) (value, rest string) {
	if !strings.HasPrefix(s, `"`) {
		return cutAtAny(s, ", \t")
	}
	var b strings.Builder
	for i := 1; i < len(s); i++ {
		if s[i] == '"' {
			return b.String(), s[i+1:]
		}
		if s[i] == '\\' && i+1 < len(s) {
			i++
		}
		b.WriteByte(s[i])
	}
	return "", ""
}
