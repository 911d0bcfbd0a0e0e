package framing

import (
	"slices"
	"strings"
)

// Canonical returns j without white space, with sorted keys and with one spelling for
// each string, so that equal values compare equal. Numbers keep their digits.
func (j JSON) Canonical() JSON {
	if !j.IsObject() && !j.IsArray() {
		return canonicalScalar(j)
	}
	root, _ := readTree(string(j), 0, 0)
	var b strings.Builder
	b.Grow(len(j))
	root.write(&b)
	return JSON(b.String())
}

func canonicalScalar(j JSON) JSON {
	if j.IsString() && strings.Contains(string(j), `\`) {
		// Lone surrogates all decode to U+FFFD, so such a string keeps its own spelling.
		if text := j.Text(); !strings.Contains(text, "\uFFFD") {
			return Quote(text)
		}
	}
	return j
}

// A valueTree is a JSON value with its children. It is read in one pass, so that the time to read it
// does not grow with its depth.
type valueTree struct {
	key      JSON // set only for a member of an object
	text     JSON // a scalar, or the opening bracket
	children []valueTree
}

func readTree(t string, i, depth int) (value valueTree, end int) {
	visit := func(key JSON, at int) int {
		child, end := readTree(t, at, depth+1)
		child.key = canonicalScalar(key)
		value.children = append(value.children, child)
		return end
	}
	switch byteAt(t, i) {
	case '{':
		value.text, end = "{", scanObject(t, i, depth, visit)
		slices.SortStableFunc(value.children, func(a, b valueTree) int { return strings.Compare(string(a.key), string(b.key)) })
	case '[':
		value.text, end = "[", scanArray(t, i, depth, visit)
	default:
		end = scanValue(t, i, depth)
		value.text = canonicalScalar(JSON(t[i:max(i, end)]))
	}
	return value, end
}

func (v *valueTree) write(b *strings.Builder) {
	if v.key != "" {
		b.WriteString(string(v.key))
		b.WriteByte(':')
	}
	b.WriteString(string(v.text))
	for i := range v.children {
		if i > 0 {
			b.WriteByte(',')
		}
		v.children[i].write(b)
	}
	switch v.text {
	case "{":
		b.WriteByte('}')
	case "[":
		b.WriteByte(']')
	}
}
