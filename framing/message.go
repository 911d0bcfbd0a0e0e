// Package framing turns bytes into MCP messages and back, without decoding them.
//
// Start with [Message]: [Parse] checks one in a single pass, and edits share its text.
// [JSON] reads and edits the values inside. [LineReader] and [EventReader] cut streams
// into messages, and headers.go maps a message to its HTTP headers.
package framing

import (
	"io"
	"unsafe"
)

// A Message is one JSON-RPC request, notification or response. It is immutable: the
// With methods return an edited copy.
//
// Its body is its params, result or error. Get and With work inside the body.
type Message struct {
	root   node
	method string
	body   string // "params", "result" or "error"
	id     JSON
}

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
	members := append(make([]node, 0, 4), node{key: "jsonrpc", lead: `"jsonrpc":`, text: `"2.0"`})
	if id != "" {
		members = append(members, node{key: "id", lead: `"id":`, text: id})
	}
	if bodyKey == "params" {
		members = append(members, node{key: "method", lead: `"method":`, text: Quote(method)})
	}
	if body != "" {
		members = append(members, node{key: bodyKey, lead: `"` + bodyKey + `":`, text: body})
	}
	return Message{root: node{members: members}, method: method, body: bodyKey, id: id}
}

// IsRequest, IsNotification, IsResponse and IsError tell the kind of m. An error is a response.
func (m Message) IsRequest() bool      { return m.body == "params" && m.id != "" }
func (m Message) IsNotification() bool { return m.body == "params" && m.id == "" }
func (m Message) IsResponse() bool     { return m.body == "result" || m.body == "error" }
func (m Message) IsError() bool        { return m.body == "error" }

// ID returns the id, which is empty for a notification.
func (m Message) ID() JSON { return m.id }

// Method returns the method, which is empty for a response.
func (m Message) Method() string { return m.method }

// Code returns the code of an error response, and 0 for any other message.
func (m Message) Code() int {
	if !m.IsError() {
		return 0
	}
	return int(m.Get("code").Int())
}

// Get returns the value at path in the body; with no path, the whole body.
func (m Message) Get(path ...string) JSON {
	if i := find(m.root.members, m.body); i >= 0 {
		return m.root.members[i].get(path)
	}
	return ""
}

// Meta returns a member of the body's _meta.
func (m Message) Meta(key string) JSON { return m.Get("_meta", key) }

// With sets a member of the body, or removes it if value is empty.
func (m Message) With(key string, value JSON) Message { return m.with(value, m.body, key) }

// WithMeta sets a member of the body's _meta, or removes it if value is empty.
func (m Message) WithMeta(key string, value JSON) Message {
	return m.with(value, m.body, "_meta", key)
}

// WithID replaces the id.
func (m Message) WithID(id JSON) Message {
	if id != m.id {
		m = m.with(id, "id")
		m.id = id
	}
	return m
}

func (m Message) with(value JSON, path ...string) Message {
	if value != "" || m.root.get(path) != "" {
		m.root = m.root.with(path, value)
	}
	return m
}

// Len returns the size of m in bytes.
func (m Message) Len() int { return m.root.size() }

// String returns m as one line, without a line ending.
func (m Message) String() string { return string(m.root.json()) }

// WriteTo writes m in several pieces and copies none, so w should be buffered.
func (m Message) WriteTo(w io.Writer) (written int64, err error) {
	m.root.write(func(piece string) {
		if err == nil {
			var n int
			// A Writer must not change its argument, so it may see the string's own bytes.
			n, err = w.Write(unsafe.Slice(unsafe.StringData(piece), len(piece)))
			written += int64(n)
		}
	})
	return written, err
}
