package child

import (
	"bytes"
	"fmt"
	"io"
	"strings"
	"sync"

	"mcp-bridge/internal/terminal"
)

const (
	maxTailBytes = 4096
	maxTailLines = 20
)

// A tail passes a server's stderr on, and keeps its end.
type tail struct {
	next io.Writer

	mu   sync.Mutex
	kept []byte
}

// Write never fails, because a server must not die when the bridge's stderr is broken.
func (t *tail) Write(text []byte) (int, error) {
	t.keep(text)
	_, _ = t.next.Write(text)
	return len(text), nil
}

func (t *tail) keep(text []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.kept = append(t.kept, text...)
	t.kept = bytes.Clone(t.kept[max(0, len(t.kept)-maxTailBytes):])
}

// String returns the last lines, with what a terminal would act on escaped.
func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	lines := strings.Split(strings.TrimSpace(string(t.kept)), "\n")
	lines = lines[max(0, len(lines)-maxTailLines):]
	for i, line := range lines {
		lines[i] = terminal.EscapeOutput(strings.TrimSuffix(line, "\r"))
	}
	return strings.Join(lines, "\n")
}

// label returns the prefix for a server's lines of output, or "" if the server has no name.
func (c Command) label() string {
	if c.Name == "" {
		return ""
	}
	return "[" + terminal.Escape(c.Name) + "] "
}

// maxHeldLine is how much of a line is buffered until its end comes. A longer line goes out in pieces.
const maxHeldLine = 64 << 10

// namedLines passes on whole lines, so that those of several servers do not mix.
type namedLines struct {
	next  io.Writer
	label string
	line  []byte // the part of the current line that has come so far
}

func (n *namedLines) Write(text []byte) (int, error) {
	for piece := range bytes.Lines(text) {
		n.line = append(n.line, piece...)
		if bytes.HasSuffix(piece, []byte("\n")) || len(n.line) >= maxHeldLine {
			n.flush()
		}
	}
	return len(text), nil
}

func (n *namedLines) flush() {
	if len(n.line) > 0 {
		fmt.Fprintf(n.next, "%s%s\n", n.label, bytes.TrimSuffix(n.line, []byte("\n")))
	}
	n.line = n.line[:0]
}
