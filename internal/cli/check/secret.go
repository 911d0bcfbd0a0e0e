package check

import (
	"net/url"
	"regexp"
	"strings"
	"sync"

	"mcp-bridge/internal/secret"
)

// mask stands for a secret in whatever is printed.
const mask = secret.Placeholder

// lazy compiles pattern at its first use, so that serve and connect do not pay for it at start.
func lazy(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// reference matches a variable that has no default. A default is a literal value, and could be a secret.
const reference = `(\$\{[^}:]*(:[^-}][^}]*|:-)?\}|\{(env|file):[^}]*\}|\$env:\w+|(?-i:\$[A-Z][A-Z_]*[A-Z0-9_]?\b))`

// braced matches a variable that may hold a slash, at which a URL is not to be cut.
const braced = `(?:\$\{|\{file:)[^}]*\}`

// In noSecret, "-}" is what follows the colon of ${API_KEY:-}, and "$(pass" is a shell that runs a command.
var (
	secretName  = lazy(`(?i)(token|secret|passw(or)?d|passphrase|credentials?|authorization|cookie|bearer|(api|access|private|secret)_?key|(^|[-_.])(key|pat|pass|pwd?|licen[sc]e|auth|sig|auth[-_]header))$`)
	noSecret    = lazy(`(?i)^(|-\}|\$\([a-z/.-]+|true|false|none|~?[./].*|[a-z]:\\.*|((bearer|basic|token) +)?(` + reference + `|<secret>))$`)
	knownToken  = lazy(`\b(gh[pousr]_|github_pat_|glpat-|xox[a-z]-|sk-|[sr]k_(live|test)_|AKIA|AIza|eyJ)[\w.-]{16,}`)
	urlPassword = lazy(`(://[^/\s:@]*:)([^/\s]+)@`)
	namedValue  = lazy(`([\w.-]+)("?\s*[=:]\s*"?)((?:(?i:bearer|basic|token) +)?(?:\$?\{[^}]*\}|[^\s&"',;?]+))`)
	urlInText   = lazy(`\w://[^\s"]*[^\s".,:;)]`)
	urlParts    = lazy(`(?s)^((?:` + braced + `|[^/?#{])*://)?([^/?#]*@)?((?:` + braced + `|[^/?#])*)([^?#]*)(\?[^#]*)?(#.*)?$`)
	defaultURL  = lazy(`^(\$\{\w+:-)(\w+://[^}]*)\}$`)
	plainWord   = lazy(`^([a-z][a-z._-]{0,11}|v\d{1,2}(alpha|beta)?|)$`)
	onlyNames   = lazy(`(?i)^((bearer|basic|token) +)?` + reference + `$`)
	randomRun   = lazy(`\b[[:alnum:]]{24,}\b`)
)

// redact masks the secrets in the value of a variable, header or flag with this name. It can only
// guess from names and shapes, so check also prints as few values as it can.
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

// Redact masks what may be a secret in text that is about to be printed. It errs towards masking.
func Redact(s string) string {
	s = redactText(urlInText().ReplaceAllStringFunc(s, redactURL))
	return randomRun().ReplaceAllStringFunc(s, func(run string) string {
		if !strings.ContainsAny(run, "0123456789") {
			return run
		}
		return mask
	})
}

// maskWritten masks a value unless it only names a variable.
func maskWritten(value string) string {
	if value == "" || onlyNames().MatchString(value) {
		return value
	}
	return mask
}

// redactURL keeps only the host, the short words of the path, the names in the query, and variables.
// Servers put a key in any other part, and it may look like anything.
func redactURL(address string) string {
	parts := urlParts().FindStringSubmatch(address) // each part is optional, so it matches
	scheme, user, host, query, fragment := parts[1], parts[2], parts[3], parts[5], parts[6]
	segments := strings.Split(parts[4], "/")
	for i, segment := range segments {
		if !plainWord().MatchString(segment) {
			segments[i] = maskWritten(segment)
		}
	}
	if user != "" {
		user = maskWritten(strings.TrimSuffix(user, "@")) + "@"
	}
	if strings.Contains(host, ":-") || strings.Contains(host, "://") {
		host = redactDefault(host)
	}
	if query != "" {
		query = "?" + redactQuery(query[1:])
	}
	if fragment != "" {
		fragment = "#" + maskWritten(fragment[1:])
	}
	return scheme + user + host + strings.Join(segments, "/") + query + fragment
}

// redactDefault redacts a host that holds a variable with a default. The default may be a whole URL.
func redactDefault(host string) string {
	parts := defaultURL().FindStringSubmatch(host)
	if parts == nil {
		return mask
	}
	return parts[1] + redactURL(parts[2]) + "}"
}

func redactQuery(query string) string {
	pairs := strings.Split(query, "&")
	for i, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		pairs[i] = name + "=" + maskWritten(value)
		if strings.Trim(value, "=") == "" { // it may be a key alone, and end in padding
			pairs[i] = maskWritten(pair)
		}
	}
	return strings.Join(pairs, "&")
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

// HideURL masks the parts of a server's address that may be a key, wherever the server repeats
// them. It returns the address without its query, fit to print.
func (r *Report) HideURL(address *url.URL) string {
	for _, values := range address.Query() {
		r.Hide("secret", values...)
	}
	for segment := range strings.SplitSeq(address.Path, "/") {
		if !plainWord().MatchString(segment) {
			r.Hide("secret", segment)
		}
	}
	return redactURL(address.Scheme + "://" + address.Host + address.EscapedPath())
}

func (r *Report) hide(s string) string { return secret.Mask(s, r.secrets...) }
