package framing

import "strings"

// A node is a value inside a message, with the text around it. An edit copies the
// few nodes on its path and shares all text, so it costs the same at any size.
type node struct {
	key     string
	lead    string // the quoted key, the colon and their white space
	text    JSON   // the value; empty if members were edited
	tail    string // white space after the value
	members []node // not nil once an object is opened
}

// openObject scans the object at t[i] into its members, and opens in turn those that
// deeper picks.
func openObject(t string, i, depth int, deeper func(key string, depth int) bool) ([]node, int) {
	members, start := make([]node, 0, 4), i+1
	end := scanObject(t, i, depth, func(key JSON, at int) (end int) {
		member := node{key: key.Text(), lead: t[start:at]}
		if byteAt(t, at) == '{' && deeper(member.key, depth) {
			member.members, end = openObject(t, at, depth+1, deeper)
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
	members, _ := openObject(string(n.text), 0, 1, func(string, int) bool { return false })
	return members
}

// find picks the last of repeated keys, as most parsers do.
func find(members []node, key string) int {
	for i := len(members) - 1; i >= 0; i-- {
		if members[i].key == key {
			return i
		}
	}
	return -1
}

func (n *node) get(path []string) JSON {
	for ; len(path) > 0 && n.members != nil; path = path[1:] {
		i := find(n.members, path[0])
		if i < 0 {
			return ""
		}
		n = &n.members[i]
	}
	return n.json().Get(path...)
}

// with returns n with the value at path set, or removed if value is empty. Repeats
// of a key on the path go, so that no reader can see the old value.
func (n node) with(path []string, value JSON) node {
	if len(path) == 0 {
		n.text, n.members = value, nil
		return n
	}
	old, key := n.opened(), path[0]
	at := find(old, key)
	if at < 0 && value == "" {
		return n
	}
	members := make([]node, 0, len(old)+1)
	for i := range old {
		if old[i].key != key {
			members = append(members, old[i])
		} else if i == at && (value != "" || len(path) > 1) {
			members = append(members, old[i].with(path[1:], value))
		}
	}
	if at < 0 {
		members = append(members, node{key: key, lead: string(Quote(key)) + ":"}.with(path[1:], value))
	}
	n.text, n.members = "", members
	return n
}

// write passes the text of n to out, piece by piece.
func (n *node) write(out func(string)) {
	if n.text != "" || n.members == nil {
		out(string(n.text))
		return
	}
	out("{")
	for i := range n.members {
		member := &n.members[i]
		if i > 0 {
			out(",")
		}
		out(member.lead)
		member.write(out)
		if member.tail != "" {
			out(member.tail)
		}
	}
	out("}")
}

func (n *node) size() (size int) {
	n.write(func(piece string) { size += len(piece) })
	return size
}

func (n *node) json() JSON {
	if n.text != "" {
		return n.text
	}
	var b strings.Builder
	b.Grow(n.size())
	n.write(func(piece string) { b.WriteString(piece) })
	return JSON(b.String())
}
