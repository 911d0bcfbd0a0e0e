package check

import (
	"regexp"
	"strings"
	"sync"
)

// mask stands for a secret in whatever is printed.
const mask = "<secret>"

// lazy keeps a pattern's cost out of the start of serve and connect.
func lazy(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// reference matches a variable, unless it has a default, which is a written value.
const reference = `\$\{[^}:]*(:[^-}][^}]*|:-)?\}`

// In noSecret, "-}" is what follows the colon of ${API_KEY:-}.
var (
	secretName  = lazy(`(?i)(token|secret|passw(or)?d|passphrase|credentials?|authorization|cookie|bearer|(api|access|private|secret)_?key|(^|[-_.])(key|pat|pass|pwd|auth|sig|auth[-_]header))$`)
	noSecret    = lazy(`(?i)^(|-\}|true|false|none|~?[./].*|[a-z]:\\.*|((bearer|basic|token) +)?(` + reference + `|<secret>))$`)
	knownToken  = lazy(`\b(gh[pousr]_|github_pat_|glpat-|xox[a-z]-|sk-|[sr]k_(live|test)_|AKIA|AIza|eyJ)[\w.-]{16,}`)
	urlPassword = lazy(`(://[^/\s:@]*:)([^/\s]+)@`)
	namedValue  = lazy(`([\w.-]+)("?\s*[=:]\s*"?)((?:(?i:bearer|basic|token) +)?(?:\$\{[^}]*\}|[^\s&"',;?]+))`)
	urlUser     = lazy(`://[^/\s:@?]+@`)
	secretWord  = lazy(`(?i)token|secret|pass|pwd|credential|auth|cookie|key`)
	onlyNames   = lazy(`(?i)^((bearer|basic|token) +)?` + reference + `$`)
	randomRun   = lazy(`\b[[:alnum:]]{24,}\b|/[[:xdigit:]-]{36}\b`)
)

// redact masks the secrets in the value of a variable, header or flag with this name.
// It goes by names and shapes, so check also prints as few values as it can.
func redact(name, value string) string {
	if secretName().MatchString(name) && !noSecret().MatchString(value) {
		return mask
	}
	return redactText(value)
}

// redactText masks the secrets in a URL, an argument or a message.
func redactText(s string) string {
	s = knownToken().ReplaceAllString(s, mask)
	s = urlPassword().ReplaceAllStringFunc(s, func(match string) string {
		parts := urlPassword().FindStringSubmatch(match)
		return parts[1] + redact("password", parts[2]) + "@"
	})
	return namedValue().ReplaceAllStringFunc(s, func(match string) string {
		parts := namedValue().FindStringSubmatch(match)
		return parts[1] + parts[2] + redact(parts[1], parts[3])
	})
}

// Redact masks what may be a secret in text that is about to be printed. It errs towards masking:
// some servers' addresses hold a key in their path.
func Redact(s string) string {
	s = urlUser().ReplaceAllString(redactText(s), "://"+mask+"@") // a user with no password is often a token
	return randomRun().ReplaceAllStringFunc(s, func(run string) string {
		if !strings.ContainsAny(run, "0123456789") {
			return run
		}
		if run[0] == '/' {
			return "/" + mask
		}
		return mask
	})
}

// Hide names values that a server was given. If they are secrets, the report masks them
// wherever the server repeats them.
func (r *Report) Hide(name string, values ...string) {
	for _, value := range values {
		for word := range strings.FieldsSeq(value) {
			// A short word would match by chance.
			if len(word) > len("Bearer") && redact(name, word) != word {
				r.secrets = append(r.secrets, word)
			}
		}
	}
}

func (r *Report) hide(s string) string {
	for _, secret := range r.secrets {
		s = strings.ReplaceAll(s, secret, mask)
	}
	return s
}
