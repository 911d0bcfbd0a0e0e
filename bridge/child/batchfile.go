package child

import (
	"bytes"
	"strings"

	"mcp-bridge/framing"
)

const batchHint = "pass the value with --env, or start the program that the .cmd file starts"

// batchCommandLine returns the cmd.exe command line that passes args to a Windows batch file as plain
// text. This file has no build tag, so that its tests run on every system.
func batchCommandLine(script string, args []string) (string, error) {
	words := make([]string, 0, len(args)+1)
	for _, word := range append([]string{script}, args...) {
		if strings.ContainsAny(word, "\r\n\x00") {
			return "", framing.Failf("an argument holds a line break, which a .cmd file cannot take").WithHint(batchHint)
		}
		if strings.Count(word, `"`)%2 == 1 { // cmd.exe would take the rest of the shim's line as quoted
			return "", framing.Failf("an argument holds an unpaired double quote, which a .cmd file cannot take").WithHint(batchHint)
		}
		words = append(words, quoteForBatch(word))
	}
	return `cmd.exe /d /e:on /v:off /s /c "` + strings.Join(words, " ") + `"`, nil
}

// quoteForBatch writes a word for two readers: cmd.exe, and then the program behind the shim.
//
// The only spelling of a quote that all programs agree on is \"; Go and C read "" differently. But
// cmd.exe takes \" as opening or closing quotes, so between a pair of them only one of the two readers
// is inside quotes. There, an extra quote swaps which one is: the program must be inside quotes for a
// space, and cmd.exe for an operator.
func quoteForBatch(word string) string {
	const plain = `ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_./:@`
	if word != "" && strings.Trim(word, plain) == "" {
		return word
	}
	quoted := []byte{'"'}
	programInQuotes, cmdInQuotes := true, true
	for _, c := range []byte(word) {
		isSpace, isOperator := c == ' ' || c == '\t', strings.IndexByte("&|<>^()", c) >= 0
		switch {
		case c == '"':
			quoted = append(doubleBackslashes(quoted), '\\')
			cmdInQuotes = !cmdInQuotes
		case c == '%':
			// Quotes do not stop %NAME%. An expansion to nothing after each % does.
			quoted = append(quoted, `%%cd:~,`...)
		case isSpace && !programInQuotes, isOperator && !cmdInQuotes:
			quoted = append(doubleBackslashes(quoted), '"')
			programInQuotes, cmdInQuotes = !programInQuotes, !cmdInQuotes
		}
		quoted = append(quoted, c)
	}
	if programInQuotes {
		quoted = append(doubleBackslashes(quoted), '"')
	}
	return string(quoted)
}

// doubleBackslashes doubles the backslashes at the end of text, so that they do not escape the quote
// that comes next.
func doubleBackslashes(text []byte) []byte {
	return append(text, text[len(bytes.TrimRight(text, `\`)):]...)
}
