package framing

import (
	"slices"
	"strings"
)

// A node is a value inside a message, with the text around it. An edit copies the
// few nodes on its path and shares all text, so it costs the same at any size.
type node struct {
	key     string // decoded; only a member has one
	lead    string // the quoted key, the colon and their white space
	text    JSON   // the value; empty if members were edited
	tail    string // white space after the value
	members []node // not nil once an object is opened
}

// openObject scans the object at t[i] and appends its members to members. A member that is itself an
// object is opened too, if deeper returns true for it.
func openObject(members []node, t string, i, depth int, deeper func(key string, depth int) bool) ([]node, int) {
	start := i + 1
	end := scanObject(t, i, depth, func(key JSON, at int) (end int) {
		member := node{key: key.Text(), lead: t[start:at]}
		if byteAt(t, at) == '{' && deeper(member.key, depth) {
			member.members, end = openObject(make([]node, 0, 3), t, at, depth+1, deeper)
		} else {
			end = scanValue(t, at, depth)
		}
		if end >= 0 {
			start = skipSpace(t, end) + 1
			member.text, member.tail = JSON(t[at:end]), t[end:start-1]
			members = append(members, member)
		}
		return end
	})
	return members, end
}

// opened returns the members of n; a value that is no object has none.
func (n *node) opened() []node {
	if n.members != nil || !n.text.IsObject() {
		return n.members
	}
	members, _ := openObject(make([]node, 0, 4), string(n.text), 0, 1, func(string, int) bool { return false })
	return members
}

// find returns the index of key in members, or -1. Of repeated keys it picks the last, as most parsers do.
func find(members []node, key string) int {
	for i := len(members) - 1; i >= 0; i-- {
		if members[i].key == key {
			return i
		}
	}
	return -1
}

// pick returns the member with this key, for reading only, or an absent node if there is none.
func pick(members []node, key string) *node {
	if i := find(members, key); i >= 0 {
		return &members[i]
	}
	return &noNode
}

func (n *node) get(path []string) JSON {
	for ; len(path) > 0 && n.members != nil; path = path[1:] {
		n = pick(n.members, path[0])
	}
	return n.json().Get(path...)
}

func (n *node) absent() bool { return n.text == "" && n.members == nil }

// An edit gives a key a value, or takes the key away if the value is absent.
type edit struct {
	key   string
	value node
}

// apply makes the edits on a copy of n's members, and reports whether that changed anything.
// Duplicates of an edited key are removed, so that no reader can see the old value.
func (n *node) apply(edits ...edit) bool {
	old := n.opened()
	size, changed := len(old), false
	for i := range edits {
		switch known := find(old, edits[i].key) >= 0; {
		case known:
			changed = true
		case !edits[i].value.absent():
			changed = true
			size++
		}
	}
	if !changed {
		return false
	}
	members := append(make([]node, 0, size), old...)
	for i := range edits {
		key, value := edits[i].key, &edits[i].value
		at := find(members, key)
		if at < 0 && !value.absent() {
			at = len(members)
			members = append(members, node{key: key, lead: string(Quote(key)) + ":"})
		}
		if at >= 0 {
			members[at].text, members[at].members = value.text, value.members
			earlier := slices.DeleteFunc(members[:at], func(m node) bool { return m.key == key })
			members = append(earlier, members[at:]...)
		}
	}
	n.text, n.members = "", slices.DeleteFunc(members, func(m node) bool { return m.absent() })
	return true
}

// write passes the text of n to out, piece by piece.
func (n *node) write(out func(string)) {
	if n.text != "" || n.members == nil {
		out(string(n.text))
		return
	}
	out("{")
	for i := range n.members {
		if i > 0 {
			out(",")
		}
		n.members[i].writeMember(out)
	}
	out("}")
}

func (n *node) writeMember(out func(string)) {
	out(n.lead)
	n.write(out)
	if n.tail != "" {
		out(n.tail)
	}
}

func (n *node) json() JSON {
	if n.text != "" || n.members == nil {
		return n.text
	}
	var b strings.Builder
	size := 0
	n.write(func(piece string) { size += len(piece) })
	b.Grow(size)
	n.write(func(piece string) { b.WriteString(piece) })
	return JSON(b.String())
}
