// Package secret keeps credentials out of what is shown or stored. Servers like to quote what they
// refuse. Mask a text only at that last step: code that reads the text needs the original.
package secret

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Placeholder stands for a secret, wherever one is left out.
const Placeholder = "<secret>"

const (
	shortestWord    = 4  // anything shorter is in every text by chance
	shortestPathKey = 12 // a shorter segment of a path is a name
)

// unescaped finds the pieces of a secret that stay the same when a server quotes it in JSON or a URL.
var unescaped = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[\w.~-]{12,}`) })

// Words are the forms in which a text may quote some secrets.
type Words []string

// WordsOf returns each value whole, and the parts of it that may be quoted alone, such as
// the token of "Bearer TOKEN".
func WordsOf(values ...string) Words {
	var words Words
	for _, value := range values {
		value = strings.TrimPrefix(value, "Bearer ")
		words = append(words, value)
		words = append(words, strings.Fields(value)...)
		words = append(words, unescaped().FindAllString(value, -1)...)
	}
	words = slices.DeleteFunc(words, func(word string) bool { return len(word) < shortestWord })
	slices.Sort(words)
	return slices.Compact(words)
}

// Mask returns text with the Placeholder for each of the words.
func (w Words) Mask(text string) string {
	var quoted []string
	for _, word := range w {
		if strings.Contains(text, word) {
			quoted = append(quoted, word)
		}
	}
	if quoted == nil {
		return text
	}
	slices.SortFunc(quoted, func(a, b string) int { return len(b) - len(a) }) // longest first, so that a part does not break up the whole
	pairs := []string{Placeholder, Placeholder}                               // an earlier mask stays as it is
	for _, word := range quoted {
		pairs = append(pairs, word, Placeholder)
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// Mask returns text without the given secrets.
func Mask(text string, secrets ...string) string { return WordsOf(secrets...).Mask(text) }

// InURL returns the parts of a URL that may be a key: the query's values, and long segments of the path.
func InURL(u *url.URL) (secrets []string) {
	for _, values := range u.Query() {
		secrets = append(secrets, values...)
	}
	for segment := range strings.SplitSeq(u.Path+"/"+u.EscapedPath(), "/") {
		if len(segment) >= shortestPathKey {
			secrets = append(secrets, segment)
		}
	}
	return secrets
}
