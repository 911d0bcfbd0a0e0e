package oauth

import (
	"net/http"
	"strings"
	"testing"
)

var challenges = map[string]challenge{
	``:       {},
	`Bearer`: {},
	`Bearer resource_metadata="https://a.test/m", scope="a b", error="invalid_token"`: {"https://a.test/m", "a b", "invalid_token"},
	`bearer SCOPE = a,resource_metadata=https://a.test/m?x=1`:                         {"https://a.test/m?x=1", "a", ""},
	`Bearer scope="a" error="b"`:                                                      {"", "a", "b"},
	`Basic realm="Bearer scope=\"no\"", Bearer scope="a\"b\\"`:                        {"", `a"b\`, ""},
	`Bearer error_description="x, scope=\"no\"", scope=a`:                             {"", "a", ""},
	`Negotiate abc==, Bearer scope=a, DPoP scope=no, error=no`:                        {"", "a", ""},
	`Negotiate abc=, Bearer scope=a, scope=no`:                                        {"", "a", ""},
	"DPoP scope=no\nBearer scope=a\nBearer error=no":                                  {"", "a", ""},
	`Cloudflare-Access resource_metadata="https://a.test/m", scope=no`:                {"https://a.test/m", "", ""},
	`DPoP resource_metadata=no, Bearer resource_metadata=m`:                           {"m", "", ""},
	`Bearer error=b, scope="never closed`:                                             {"", "", "b"},
}

func parseLines(lines string) challenge {
	return parseChallenge(http.Header{"Www-Authenticate": strings.Split(lines, "\n")})
}

func TestParseChallenge(t *testing.T) {
	for header, want := range challenges {
		equal(t, header, parseLines(header), want)
	}
}

// FuzzChallenge checks that any header can be read, and that no quoted text
// is taken for a parameter or a scheme.
func FuzzChallenge(f *testing.F) {
	for header := range challenges {
		f.Add(header)
	}
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	f.Fuzz(func(t *testing.T, text string) {
		if got := parseLines(text); got.scope+got.problem != "" && !strings.Contains(strings.ToLower(text), "bearer") {
			t.Errorf("%q has no Bearer challenge, but gave %+v", text, got)
		}
		quoted := `"` + escape.Replace(text) + `"`
		header := "Basic realm=" + quoted + ", Bearer realm=" + quoted + ", scope=" + quoted
		equal(t, header, parseChallenge(http.Header{"Www-Authenticate": {header}}), challenge{scope: text})
	})
}
