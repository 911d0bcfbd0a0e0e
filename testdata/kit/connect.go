package kit

import (
	"bytes"
	"context"
	"io"
	"slices"
	"sync"
	"testing"
)

// Connect starts "mcp-bridge connect ARGS" and returns its client, which has sent nothing yet: call
// Open. Leading NAME=VALUE arguments set variables. Anything on stdout but messages fails the test.
func Connect(t testing.TB, era Era, args ...string) *Client {
	t.Helper()
	c := newClient(t, era)
	variables, args := splitVariables(args)
	cmd := Command(t, slices.Concat(variables, []string{"connect"}, args)...)
	cmd.Stdout = &lineWriter{each: func(line JSON) {
		if line.Get("jsonrpc") != `"2.0"` && line.Get(0, "jsonrpc") != `"2.0"` {
			t.Errorf("stdout holds a line that is no message: %v", line)
		}
		c.receive(line)
	}}
	var writing sync.Mutex
	c.send = func(_ context.Context, message string) {
		writing.Lock()
		defer writing.Unlock()
		_, _ = io.WriteString(c.Process.Stdin, message+"\n") // A dead process shows as a missing answer.
	}
	c.Process = Launch(t, cmd)
	return c
}

type lineWriter struct {
	each    func(JSON)
	partial []byte
}

func (w *lineWriter) Write(data []byte) (int, error) {
	for piece := range bytes.Lines(data) {
		w.partial = append(w.partial, piece...)
		if line, whole := bytes.CutSuffix(w.partial, []byte("\n")); whole {
			w.each(JSON(line))
			w.partial = w.partial[:0]
		}
	}
	return len(data), nil
}
