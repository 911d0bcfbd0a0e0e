package guard

import (
	"slices"
	"strings"
	"unicode"
)

const stopWords = " a about am an and any are as at be by can did do does for from has have how i if in into is it its " +
	"me my of on or our s so that the their them there these this to was we what when which who will with you your "

// synonyms are everyday words for the terms that programmers name tools with. A word on
// the left also searches, with less weight, for those on the right.
var synonyms = [][2]string{
	{"show view see look display print open load fetch retrieve get read", "get read"},
	{"show enumerate all every", "list"},
	{"find look locate lookup query", "search"},
	{"make new start begin add open", "create"},
	{"append attach put insert", "add"},
	{"save store overwrite", "write"},
	{"change modify replace alter set edit update", "edit update"},
	{"remove erase forget drop discard", "delete"},
	{"rename relocate", "move"},
	{"copy clone duplicate", "copy fork"},
	{"send publish post", "send post"},
	{"answer respond response", "reply"},
	{"execute launch run", "run execute"},
	{"link connect connection", "relation"},
	{"folder dir", "directory"},
	{"document disk", "file"},
	{"picture photo", "image"},
	{"repo", "repository"},
	{"pr", "pull request"},
	{"ticket bug", "issue"},
	{"note remark", "comment"},
	{"person people member", "user"},
	{"db", "database"},
}

const synonymWeight = 0.7

// weigh returns the terms to search for, each with its weight.
func weigh(query string) map[string]float64 {
	asked, weights := terms(query), map[string]float64{}
	for _, pair := range synonyms {
		if slices.ContainsFunc(terms(pair[0]), func(term string) bool { return slices.Contains(asked, term) }) {
			for _, term := range terms(pair[1]) {
				weights[term] = synonymWeight
			}
		}
	}
	for _, term := range asked {
		weights[term] = 1
	}
	return weights
}

// terms cuts text into the stems of its words, also inside snake_case and camelCase.
func terms(text string) (stems []string) {
	var spaced strings.Builder
	var last rune
	for _, r := range text {
		if unicode.IsUpper(r) && unicode.IsLower(last) {
			spaced.WriteByte(' ')
		}
		spaced.WriteRune(unicode.ToLower(r))
		last = r
	}
	for word := range strings.FieldsFuncSeq(spaced.String(), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsNumber(r) }) {
		if !strings.Contains(stopWords, " "+word+" ") {
			stems = append(stems, stem(word))
		}
	}
	return stems
}

// stem cuts off English endings, so that "creates", "created" and "creating" meet "create".
func stem(word string) string {
	cut := func(least int, endings ...string) {
		for _, ending := range endings {
			if rest, ok := strings.CutSuffix(word, ending); ok && len(rest) >= least {
				word = rest
				return
			}
		}
	}
	if !strings.HasSuffix(word, "ss") {
		cut(2, "s")
	}
	cut(3, "ing", "ed")
	cut(3, "ie", "e", "y", "i")
	if n := len(word); n > 3 && word[n-1] == word[n-2] && word[n-1] >= 'a' && word[n-1] <= 'z' { // "running"
		word = word[:n-1]
	}
	return word
}
