package trace

import (
	"bytes"
	"io"
	"strings"
	"sync"

	"mcp-bridge/framing"
)

// A Conversation is what the lines of one process, session or stateless request have in common.
type Conversation struct {
	file   *File
	peer   string // "client" or "server"
	name   string // the server's name in a config file, or ""
	number int64

	// Over HTTP, each request has a copy with these filled in.
	exchange int64
	method   string
	status   int // 0 before the reply
}

// Client begins a conversation with a client.
func (f *File) Client() *Conversation { return f.begin("client", "") }

// Server begins a conversation with a server, which has a name only in a config file.
func (f *File) Server(name string) *Conversation { return f.begin("server", name) }

func (f *File) begin(peer, name string) *Conversation {
	if f == nil {
		return nil
	}
	return &Conversation{file: f, peer: peer, name: name, number: f.conversations.Add(1)}
}

// Reader traces the lines that come from the other side.
func (c *Conversation) Reader(in io.Reader) io.Reader {
	if c == nil {
		return in
	}
	return &tappedReader{io.NopCloser(in), &tap{line: line{Conversation: *c}, cut: cutLines}}
}

// Writer traces the lines that go to the other side. Each is traced first, so that it comes
// before its answer.
func (c *Conversation) Writer(out io.Writer) io.Writer {
	if c == nil {
		return out
	}
	return io.MultiWriter(&tap{line: line{Conversation: *c, outgoing: true}, cut: cutLines}, out)
}

// A cutting says where a message ends in a stream.
type cutting int

const (
	cutNowhere cutting = iota // an HTTP body
	cutLines
	cutEvents
)

// A tap takes a copy of a stream in pieces of any size, and adds a line for each message.
type tap struct {
	line   line // the fields that all its lines share
	cut    cutting
	length int64 // the length of a body, if known; its reader may stop there, before EOF

	mu      sync.Mutex // a body can be closed while it is being read
	pending []byte     // of the current message, up to about the limit
	size    int        // the full size of the current message
	inLine  bool       // the current line of an event is not blank
}

func (t *tap) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for piece := range bytes.Lines(p) {
		t.size += len(piece)
		if len(t.pending) <= t.line.file.maxMessage+keptOfOversized { // the rest is room for an event's other fields
			t.pending = append(t.pending, piece...)
		}
		endsLine := piece[len(piece)-1] == '\n'
		blank := !t.inLine && len(bytes.Trim(piece, "\r\n")) == 0
		t.inLine = !endsLine && !blank
		if int64(t.size) == t.length || endsLine && t.cut == cutLines || endsLine && blank && t.cut == cutEvents {
			t.flush()
		}
	}
	return len(p), nil
}

// end traces what is pending, for a message whose terminator never came.
func (t *tap) end() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.flush()
}

func (t *tap) flush() {
	l, text, size := t.line, string(t.pending), t.size
	t.pending, t.size = nil, 0
	switch {
	case size > len(text):
		l.text, l.size = text, size
		l.file.add(l)
	case t.cut == cutEvents:
		events := framing.NewEventReader(strings.NewReader(text+"\n\n"), size)
		defer events.Release()
		for event, err := events.Next(); err == nil; event, err = events.Next() {
			if event.Type != "endpoint" { // an endpoint's data is a URL with the session's key in it
				l.text = event.Data
				l.file.add(l)
			}
		}
	case strings.TrimSpace(text) != "":
		l.text = strings.TrimRight(text, "\r\n")
		l.file.add(l)
	}
}

type tappedReader struct {
	io.ReadCloser
	tap *tap
}

func (r *tappedReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	_, _ = r.tap.Write(p[:n]) // which cannot fail
	if err != nil {
		r.tap.end()
	}
	return n, err
}

func (r *tappedReader) Close() error {
	r.tap.end()
	return r.ReadCloser.Close()
}
