package oauth

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
)

// A challenge is what a Bearer challenge says (RFC 6750 §3, RFC 9728 §5.1).
type challenge struct {
	metadataURL string
	scope       string
	problem     string // the "error" parameter
}

// parseChallenge reads the first Bearer challenge in h. If that has no metadata URL, the URL is taken
// from a challenge of any other scheme (RFC 9728 §5.1).
func parseChallenge(h http.Header) challenge {
	all := parseChallenges(h)
	var bearer challenge
	if i := slices.IndexFunc(all, func(c schemeChallenge) bool { return strings.EqualFold(c.scheme, "Bearer") }); i >= 0 {
		bearer = all[i].challenge
	}
	for _, other := range all {
		bearer.metadataURL = cmp.Or(bearer.metadataURL, other.metadataURL)
	}
	return bearer
}

type schemeChallenge struct {
	scheme string
	challenge
}

// parseChallenges follows the grammar of RFC 9110 §11.6.1, but commas between parameters are
// optional and an unquoted value may be a URL, as servers write both.
func parseChallenges(h http.Header) (all []schemeChallenge) {
	for _, rest := range h.Values("Www-Authenticate") {
		for rest = strings.TrimLeft(rest, ", \t"); rest != ""; rest = strings.TrimLeft(rest, ", \t") {
			var name, value string
			name, rest = cutAtAny(rest, "=, \t")
			after, isParam := strings.CutPrefix(strings.TrimLeft(rest, " \t"), "=")
			if !isParam {
				all = append(all, schemeChallenge{scheme: name})
				continue
			}
			value, rest = cutValue(strings.TrimLeft(after, " \t"))
			if len(all) > 0 {
				all[len(all)-1].set(name, value)
			}
		}
	}
	return all
}

// set keeps the first value of each parameter.
func (c *challenge) set(name, value string) {
	switch strings.ToLower(name) {
	case "resource_metadata":
		c.metadataURL = cmp.Or(c.metadataURL, value)
	case "scope":
		c.scope = cmp.Or(c.scope, value)
	case "error":
		c.problem = cmp.Or(c.problem, value)
	}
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
