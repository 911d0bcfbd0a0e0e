package framing

import (
	"encoding/json"
	"iter"
	"strconv"
	"strings"
	"unicode/utf8"
)

// JSON is the text of one valid JSON value on one line, exactly as it came. The empty
// JSON is a value that is absent: every method accepts it.
//
// A JSON shares memory with its message. Clone one that outlives the message.
type JSON string

// IsObject, IsArray, IsString and IsNumber tell the type of j.
func (j JSON) IsObject() bool { return byteAt(string(j), 0) == '{' }
func (j JSON) IsArray() bool  { return byteAt(string(j), 0) == '[' }
func (j JSON) IsString() bool { return byteAt(string(j), 0) == '"' }
func (j JSON) IsNumber() bool { c := byteAt(string(j), 0); return c == '-' || c-'0' <= 9 }

// Type names the type of j as JSON Schema does, where any number is a "number". An absent j has none.
func (j JSON) Type() string {
	switch byteAt(string(j), 0) {
	case 0:
		return ""
	case '{':
		return "object"
	case '[':
		return "array"
	case '"':
		return "string"
	case 't', 'f':
		return "boolean"
	case 'n':
		return "null"
	}
	return "number"
}

// IsSet reports whether j is neither absent nor null.
func (j JSON) IsSet() bool { return j != "" && j != "null" }

// Or returns j if it is set, and otherwise fallback.
func (j JSON) Or(fallback JSON) JSON {
	if j.IsSet() {
		return j
	}
	return fallback
}

// Clone returns a copy that does not keep j's message in memory.
func (j JSON) Clone() JSON { return JSON(strings.Clone(string(j))) }

// Text returns the string that j stands for, or "" if j is no string.
func (j JSON) Text() string {
	if !j.IsString() {
		return ""
	}
	if strings.IndexByte(string(j), '\\') < 0 {
		return string(j[1 : len(j)-1])
	}
	var text string
	_ = json.Unmarshal([]byte(j), &text) // j is valid
	return text
}

// Int returns the integer that j stands for, or 0.
func (j JSON) Int() int64 {
	if !j.IsNumber() {
		return 0
	}
	n, _ := strconv.ParseInt(string(j), 10, 64)
	return n
}

// Get follows path through nested objects. Of repeated keys it takes the last.
func (j JSON) Get(path ...string) JSON {
	for _, want := range path {
		var found JSON
		for key, value := range j.Members() {
			if key == want {
				found = value
			}
		}
		j = found
	}
	return j
}

// With returns the object j with key set to value, or without key if value is empty.
// The other members keep their text and order. Anything but an object counts as {}.
func (j JSON) With(key string, value JSON) JSON {
	edited := node{text: j}
	edited.apply(edit{key, node{text: value}})
	return edited.json()
}

// Members yields the keys and values of an object, in order.
func (j JSON) Members() iter.Seq2[string, JSON] {
	return func(yield func(string, JSON) bool) {
		if j.IsObject() {
			scanObject(string(j), 0, 1, func(key JSON, at int) int {
				end := scanValue(string(j), at, 1)
				if end < 0 || !yield(key.Text(), j[at:end]) {
					return ^at
				}
				return end
			})
		}
	}
}

// Items yields the values of an array, in order.
func (j JSON) Items() iter.Seq[JSON] {
	return func(yield func(JSON) bool) {
		if j.IsArray() {
			scanArray(string(j), 0, 1, func(_ JSON, at int) int {
				end := scanValue(string(j), at, 1)
				if end < 0 || !yield(j[at:end]) {
					return ^at
				}
				return end
			})
		}
	}
}

// MapItems returns the array j with each value replaced by edit's result, or left out
// where that is empty. If nothing changes, j keeps its text.
func (j JSON) MapItems(edit func(JSON) JSON) JSON {
	var items []JSON
	changed := false
	for item := range j.Items() {
		edited := edit(item)
		changed = changed || edited != item
		if edited != "" {
			items = append(items, edited)
		}
	}
	if !changed {
		return j
	}
	return Array(items...)
}

// MapMembers is MapItems for an object. It keeps repeated keys.
func (j JSON) MapMembers(edit func(key string, value JSON) JSON) JSON {
	pairs := make([]JSON, 0, 16) // a small object stays on the stack
	changed := false
	for key, value := range j.Members() {
		edited := edit(key, value)
		pairs = append(pairs, JSON(key), edited)
		changed = changed || edited != value
	}
	if !changed {
		return j
	}
	return Object(pairs...)
}

// Quote returns text as a JSON string.
func Quote(text string) JSON {
	quoted := `"` + text + `"`
	if strings.IndexByte(text, '\\') < 0 && scanString(quoted, 0) == len(quoted) && utf8.ValidString(text) {
		return JSON(quoted)
	}
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string always encodes
	return JSON(strings.TrimSuffix(b.String(), "\n"))
}

// QuoteIfAny is Quote for an optional member: with no text it is absent, so Object leaves it out.
func QuoteIfAny(text string) JSON {
	if text == "" {
		return ""
	}
	return Quote(text)
}

// Int returns n as a JSON number.
func Int(n int64) JSON { return JSON(strconv.FormatInt(n, 10)) }

// Array returns an array of items.
func Array(items ...JSON) JSON {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = string(item)
	}
	return JSON("[" + strings.Join(texts, ",") + "]")
}

// Object returns an object of alternating keys and values, without the absent values.
// A key is plain text: Object("name", Quote(name), "arguments", "{}").
func Object(pairs ...JSON) JSON {
	size := len("{}")
	for _, part := range pairs {
		size += len(part) + len(`":`) // enough, unless a key needs escapes
	}
	var b strings.Builder
	b.Grow(size)
	b.WriteByte('{')
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] == "" {
			continue
		}
		if b.Len() > 1 {
			b.WriteByte(',')
		}
		writeQuoted(&b, string(pairs[i]))
		b.WriteByte(':')
		b.WriteString(string(pairs[i+1]))
	}
	b.WriteByte('}')
	return JSON(b.String())
}

// writeQuoted writes key as a JSON string. Unlike Quote, it does not allocate for a plain key.
func writeQuoted(b *strings.Builder, key string) {
	if strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		b.WriteString(string(Quote(key)))
		return
	}
	b.WriteByte('"')
	b.WriteString(key)
	b.WriteByte('"')
}
