// Package framing turns bytes into MCP messages and back, without decoding them.
//
// Start with [Message]: [Parse] checks one in a single pass, and edits share its text.
// [JSON] reads and edits the values inside. [LineReader] and [EventReader] cut streams
// into messages, and headers.go maps a message to its HTTP headers.
package framing

import (
	"cmp"
	"io"
	"strings"
)

// A Message is one JSON-RPC request, notification or response. It is immutable: the
// With methods return an edited copy.
//
// Its body is its params, result or error. Get and With work inside the body.
type Message struct {
	envelope *envelope // as received; the id and body fields override those in it
	id       JSON
	body     *node
}

// An envelope is the outermost object of a message.
type envelope struct {
	members []node
	method  string  // decoded; empty for a response
	bodyKey string  // "params", "result" or "error"
	room    [4]node // backs members in the usual case, to save an allocation
}

var (
	noEnvelope envelope
	noNode     node
)

// NewRequest returns a request. Its id is a placeholder: the transport picks the real one.
func NewRequest(method string, params JSON) Message {
	return newMessage("0", method, "params", params)
}

// NewNotification returns a notification.
func NewNotification(method string, params JSON) Message {
	return newMessage("", method, "params", params)
}

// NewResult returns a successful response.
func NewResult(id, result JSON) Message { return newMessage(id, "", "result", result) }

func newMessage(id JSON, method, bodyKey string, body JSON) Message {
	e := &envelope{method: method, bodyKey: bodyKey}
	e.members = append(e.room[:0], node{key: "jsonrpc", lead: `"jsonrpc":`, text: `"2.0"`})
	if id != "" {
		e.members = append(e.members, node{key: "id", lead: `"id":`, text: id})
	}
	if bodyKey == "params" {
		e.members = append(e.members, node{key: "method", lead: `"method":`, text: Quote(method)})
	}
	return Message{e, id, &node{key: bodyKey, lead: `"` + bodyKey + `":`, text: body}}
}

// parts returns the envelope and the body of m. For the zero Message it returns empty ones, not nil.
func (m Message) parts() (*envelope, *node) {
	return cmp.Or(m.envelope, &noEnvelope), cmp.Or(m.body, &noNode)
}

func (m Message) bodyKey() string { return cmp.Or(m.envelope, &noEnvelope).bodyKey }

// IsRequest, IsNotification, IsResponse and IsError tell the kind of m. An error is a response.
func (m Message) IsRequest() bool      { return m.bodyKey() == "params" && m.id != "" }
func (m Message) IsNotification() bool { return m.bodyKey() == "params" && m.id == "" }
func (m Message) IsResponse() bool     { return m.bodyKey() == "result" || m.IsError() }
func (m Message) IsError() bool        { return m.bodyKey() == "error" }

// ID returns the id, which is empty for a notification.
func (m Message) ID() JSON { return m.id }

// Method returns the method, which is empty for a response.
func (m Message) Method() string { return cmp.Or(m.envelope, &noEnvelope).method }

// Code returns the code of an error response, and 0 for any other message.
func (m Message) Code() int {
	if !m.IsError() {
		return 0
	}
	return int(m.Get("code").Int())
}

// Get returns the value at path in the body; with no path, the whole body.
func (m Message) Get(path ...string) JSON { return cmp.Or(m.body, &noNode).get(path) }

// Meta returns a member of the body's _meta.
func (m Message) Meta(key string) JSON { return m.Get("_meta", key) }

// With sets a member of the body, or removes it if value is empty. More keys and values
// may follow, as for Object.
func (m Message) With(key string, value JSON, more ...JSON) Message {
	var room [4]edit
	edits := append(room[:0], edit{key, node{text: value}})
	for i := 0; i < len(more); i += 2 {
		edits = append(edits, edit{string(more[i]), node{text: more[i+1]}})
	}
	return m.with(edits...)
}

// WithMeta sets a member of the body's _meta, or removes it if value is empty.
func (m Message) WithMeta(key string, value JSON) Message {
	_, body := m.parts()
	meta := *pick(body.opened(), "_meta")
	changed := meta.apply(edit{key, node{text: value}})
	if !changed {
		return m
	}
	return m.with(edit{"_meta", meta})
}

// WithoutMeta takes keys out of the body's _meta, and _meta itself if that leaves it empty.
func (m Message) WithoutMeta(keys ...string) Message {
	edits := make([]edit, 0, 4)
	for _, key := range keys {
		edits = append(edits, edit{key: key})
	}
	_, body := m.parts()
	meta := *pick(body.opened(), "_meta")
	meta.apply(edits...)
	if len(meta.opened()) == 0 {
		meta = node{}
	}
	return m.with(edit{"_meta", meta})
}

func (m Message) with(edits ...edit) Message {
	e, body := m.parts()
	edited := *body
	changed := edited.apply(edits...)
	if !changed {
		return m
	}
	if edited.lead == "" { // the message had no body
		edited.key, edited.lead = e.bodyKey, `"`+e.bodyKey+`":`
	}
	m.body = new(edited)
	return m
}

// WithID replaces the id.
func (m Message) WithID(id JSON) Message {
	m.id = id
	return m
}

// write passes the text of m to out, piece by piece.
func (m Message) write(out func(string)) {
	e, body := m.parts()
	separator := "{"
	put := func(member *node) {
		if !member.absent() {
			out(separator)
			member.writeMember(out)
			separator = ","
		}
	}
	id := node{lead: `"id":`, text: m.id}
	for i := range e.members {
		switch member := &e.members[i]; member.key {
		case "id":
			id.lead, id.tail = member.lead, member.tail
			put(&id)
			id.text = ""
		case e.bodyKey:
			put(body)
			body = &noNode
		default:
			put(member)
		}
	}
	put(&id) // the id and the body go last if the envelope did not have them
	put(body)
	if separator == "," {
		out("}")
	}
}

// Overhead is about what a Message takes in memory beside its Len.
const Overhead = 1024

// Len returns the size of m in bytes.
func (m Message) Len() (size int) {
	m.write(func(piece string) { size += len(piece) })
	return size
}

// String returns m as one line, without a line ending.
func (m Message) String() string {
	var b strings.Builder
	b.Grow(m.Len())
	m.write(func(piece string) { b.WriteString(piece) })
	return b.String()
}

// WriteTo writes m in several pieces and copies none, so w should be buffered.
func (m Message) WriteTo(w io.Writer) (written int64, err error) {
	m.write(func(piece string) {
		if err == nil {
			var n int
			n, err = w.Write(readOnlyBytes(piece)) // a Writer must not change its argument
			written += int64(n)
		}
	})
	return written, err
}
