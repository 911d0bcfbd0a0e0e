package framing

import (
	"iter"
	"slices"
	"strings"

	"github.com/segmentio/asm/utf8"

	"mcp-bridge/internal/memory"
)

const (
	byteOrderMark = "\uFEFF"
	maxBatch      = 1024
)

// Parse checks that text is one JSON-RPC message in UTF-8, and returns it on one line.
// Its error is a *BadMessage.
func Parse(text string) (Message, error) {
	memory.CountGarbage(len(text) + 3*Overhead) // about what it takes to pass a message on
	text = trim(text)
	m, err := parse(oneLine(text))
	if err != nil {
		var remains salvager
		remains.feed([]byte(text))
		return Message{}, remains.report(err)
	}
	return m, nil
}

// oneLine turns line breaks into tabs, which changes nothing else: both are white space
// between tokens, and both are errors inside a string.
func oneLine(text string) string {
	if strings.IndexByte(text, '\n') < 0 && strings.IndexByte(text, '\r') < 0 {
		return text
	}
	line := []byte(text)
	for i, c := range line {
		if c == '\n' || c == '\r' {
			line[i] = '\t'
		}
	}
	return ownedString(line)
}

// IsBatch reports whether text is a JSON-RPC batch, as revision 2025-03-26 allows.
func IsBatch(text string) bool {
	text = trim(text)
	return byteAt(text, 0) == '[' && byteAt(text, skipSpace(text, 1)) == '{' && scanValue(text, 0, 0) == len(text)
}

// ParseAll yields the message in text, or each message of a batch.
func ParseAll(text string) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		if !IsBatch(text) {
			yield(Parse(text))
			return
		}
		var items []JSON
		for item := range JSON(trim(text)).Items() {
			items = append(items, item)
			if len(items) > maxBatch {
				yield(Message{}, &BadMessage{Err: Errorf(CodeTooLarge, "the batch has more than %d messages; split it", maxBatch)})
				return
			}
		}
		for _, item := range items {
			if !yield(Parse(string(item))) {
				return
			}
		}
	}
}

func trim(text string) string {
	return strings.Trim(strings.TrimPrefix(text, byteOrderMark), " \t\r\n")
}

func parse(text string) (Message, error) {
	if !utf8.Valid(readOnlyBytes(text)) { // with SIMD, which is ten times as fast outside ASCII
		return Message{}, Errorf(CodeParse, "the message is not valid UTF-8")
	}
	root := new(envelope)
	var end int
	if byteAt(text, 0) == '{' {
		root.members, end = openObject(root.room[:0], text, 0, 1, isRouted)
	} else {
		end = scanValue(text, 0, 0)
	}
	switch {
	case end == tooDeep:
		return Message{}, Errorf(CodeInvalidRequest, "the message is nested more than %d levels deep", MaxDepth)
	case end != len(text):
		return Message{}, Errorf(CodeParse, "the message is not valid JSON at byte %d", max(end, ^end))
	}
	return readEnvelope(root)
}

// isRouted reports whether routing reads the members of this object, so that Parse should open it.
func isRouted(key string, depth int) bool {
	return depth == 1 && (key == "params" || key == "result") || depth == 2 && key == "_meta"
}

var (
	envelopeKeys = []string{"jsonrpc", "id", "method", "params", "result", "error"}
	routingKeys  = []string{"name", "uri", "_meta", "arguments", "requestState", "inputResponses"}
)

func readEnvelope(root *envelope) (Message, error) {
	invalid := func(reason string) (Message, error) {
		return Message{}, Errorf(CodeInvalidRequest, "not a JSON-RPC message: %s", reason)
	}
	if err := checkKeys(root.members, envelopeKeys, true); err != nil {
		return Message{}, err
	}
	id, method := pick(root.members, "id").text, pick(root.members, "method").text
	params, result, failure := pick(root.members, "params"), pick(root.members, "result"), pick(root.members, "error")
	switch hasID := id.IsString() || id.IsNumber(); {
	case pick(root.members, "jsonrpc").text.Text() != "2.0":
		return invalid(`it must be an object with "jsonrpc":"2.0"`)
	case method != "":
		root.method, root.bodyKey = method.Text(), "params"
		if root.method == "" || !result.absent() || !failure.absent() {
			return invalid(`"method" must be a name, with no "result" or "error" beside it`)
		}
		if id != "" && !hasID {
			return invalid(`"id" must be a string or a number`)
		}
		if params.text.IsSet() && !params.text.IsObject() && !params.text.IsArray() {
			return invalid(`"params" must be an object`)
		}
		return Message{root, id, params}, checkKeys(params.members, routingKeys, nameKey(root.method) != "")
	case failure.text.IsObject() && !result.text.IsSet() && (hasID || !id.IsSet()):
		root.bodyKey = "error"
		return Message{root, id, failure}, nil
	case !result.absent() && !failure.text.IsSet() && hasID:
		root.bodyKey = "result"
		return Message{root, id, result}, nil
	}
	return invalid(`it needs a "method", or an "id" with either "result" or "error"`)
}

// checkKeys refuses keys that two parsers could read differently: some take the first of a repeated
// key, and some ignore letter case. If exact is true, a key in the wrong letter case is refused even
// when it is not repeated.
func checkKeys(members []node, keys []string, exact bool) error {
	var seen uint
	for i := range members {
		key := members[i].key
		k := slices.Index(keys, key)
		misspelled := k < 0
		if misspelled {
			k = slices.IndexFunc(keys, func(known string) bool { return strings.EqualFold(known, key) })
		}
		if k < 0 {
			continue
		}
		if seen&(1<<k) != 0 || exact && misspelled {
			return Errorf(CodeInvalidRequest, "the key %q is repeated or in another letter case; send it once, spelled exactly so", keys[k])
		}
		seen |= 1 << k
	}
	return nil
}
