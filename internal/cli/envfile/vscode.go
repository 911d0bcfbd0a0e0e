package envfile

import "strings"

// ParseAsVSCode is Parse by the rules of VS Code's "envFile" (src/vs/base/common/envfile.ts).
// There a colon also assigns, any # outside quotes begins a comment, no value spans lines,
// and a line that cannot be read is passed over.
func ParseAsVSCode(file string) (variables []string, _ error) {
	isBreak := func(r rune) bool { return r == '\n' || r == '\r' }
	for line := range strings.FieldsFuncSeq(strings.TrimPrefix(file, "\uFEFF"), isBreak) {
		line = strings.TrimSpace(line)
		name, value, assigns := cutOutsideQuotes(strings.TrimPrefix(line, "export "), "=:")
		name = strings.TrimSpace(name)
		if !assigns || name == "" || line[0] == '#' {
			continue
		}
		value, _, _ = cutOutsideQuotes(value, "#")
		variables = append(variables, name+"="+unquoteAsVSCode(strings.TrimSpace(value)))
	}
	return variables, nil
}

// cutOutsideQuotes cuts text at the first of the separators that no quotes enclose.
func cutOutsideQuotes(text, separators string) (before, after string, found bool) {
	var open rune // the quote that has yet to be closed
	for i, char := range text {
		switch {
		case open == 0 && strings.ContainsRune(separators, char):
			return text[:i], text[i+1:], true
		case open == 0 && strings.ContainsRune(quotes, char):
			open = char
		case open != 0 && char == open && text[i-1] != '\\':
			open = 0
		}
	}
	return text, "", false
}

func unquoteAsVSCode(value string) string {
	last := len(value) - 1
	switch {
	case last < 1 || !startsWithQuote(value) || value[0] != value[last]:
		return value
	case value[0] == '"':
		return strings.NewReplacer(`\n`, "\n", `\r`, "\r").Replace(value[1:last])
	}
	return value[1:last]
}
