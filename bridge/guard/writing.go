package guard

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	nonJoiner  = '\u200c'
	joiner     = '\u200d'
	textStyle  = '\ufe0e'
	emojiStyle = '\ufe0f'
	keycap     = '\u20e3'
	blackFlag  = '🏴'
)

// flagTags are the tag sequences that turn a black flag into the flag of England, Scotland or Wales.
// Unicode recommends no others, and allowing any sequence would let tags spell hidden text.
var flagTags = []string{
	"\U000E0067\U000E0062\U000E0065\U000E006E\U000E0067\U000E007F",
	"\U000E0067\U000E0062\U000E0073\U000E0063\U000E0074\U000E007F",
	"\U000E0067\U000E0062\U000E0077\U000E006C\U000E0073\U000E007F",
}

// joiningScripts are the scripts whose spelling uses the zero-width joiner and non-joiner.
var joiningScripts = []*unicode.RangeTable{
	unicode.Arabic, unicode.Syriac, unicode.Hebrew, unicode.Nko, unicode.Adlam, unicode.Tifinagh, unicode.Mongolian,
	unicode.Devanagari, unicode.Bengali, unicode.Gurmukhi, unicode.Gujarati, unicode.Oriya, unicode.Tamil, unicode.Telugu,
	unicode.Kannada, unicode.Malayalam, unicode.Sinhala, unicode.Tibetan, unicode.Myanmar, unicode.Khmer,
	unicode.Javanese, unicode.Balinese,
}

// neededLength returns how many bytes of hidden characters at the start of rest are needed by ordinary
// writing. before is the text that precedes them. Each rule requires a visible character next to them,
// so a run of hidden characters never passes.
func neededLength(before, rest string) int {
	last, _ := utf8.DecodeLastRuneInString(before)
	for _, tags := range flagTags {
		if last == blackFlag && strings.HasPrefix(rest, tags) {
			return len(tags)
		}
	}
	r, size := utf8.DecodeRuneInString(rest)
	next, _ := utf8.DecodeRuneInString(rest[size:])
	if r == joiner && joinsEmoji(before, next) || !isHidden(last) && shapes(last, r, next) {
		return size
	}
	return 0
}

func joinsEmoji(before string, next rune) bool {
	last, _ := utf8.DecodeLastRuneInString(strings.TrimSuffix(before, string(emojiStyle)))
	return isPictograph(last) && isPictograph(next)
}

// shapes reports whether r changes the look of last or next.
func shapes(last, r, next rune) bool {
	switch {
	case r == joiner || r == nonJoiner: // on either side, since Persian puts endings on Latin words too
		return unicode.In(last, joiningScripts...) || unicode.In(next, joiningScripts...) && !isHidden(next)
	case r == textStyle || r == emojiStyle:
		return isPictograph(last) || next == keycap && strings.ContainsRune("0123456789#*", last)
	case r >= 0xFE00 && r <= 0xFE02, r >= 0xE0100 && r <= 0xE011F: // only the few selectors that names use: all 256 could encode any byte
		return unicode.In(last, unicode.Han, unicode.Myanmar)
	case unicode.Is(unicode.Mongolian, r): // its own selectors, and its vowel separator
		return unicode.Is(unicode.Mongolian, last)
	}
	return unicode.Is(unicode.Prepended_Concatenation_Mark, r) // visible marks, such as the one that ends a verse
}

// isPictograph reports true for every emoji, including those newer than Go's tables, and for some
// other symbols.
func isPictograph(r rune) bool {
	isSymbol := r > unicode.MaxASCII && r != utf8.RuneError && unicode.IsSymbol(r)
	return isSymbol || r >= 0x1F000 && r <= 0x1FAFF || strings.ContainsRune("ℹ‼⁉〰〽", r)
}
