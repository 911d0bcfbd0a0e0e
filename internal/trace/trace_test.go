package trace

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"testing"

	"mcp-bridge/framing"
)

// A trace that cannot keep up must hold up no call, and has to own up to each line that it lost.
func TestLinesPastTheQueueAreCounted(t *testing.T) {
	const room, lines = 4, 20
	in, out, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer in.Close()
	var log strings.Builder
	f := &File{out: out, maxMessage: 1 << 20, log: slog.New(slog.NewTextHandler(&log, nil)), queue: make(chan *line, room), closed: make(chan struct{})}
	client := f.Client().Writer(io.Discard)
	for range lines {
		fmt.Fprintln(client, `{"jsonrpc":"2.0","method":"ping"}`)
	}
	go f.write()
	go f.Close()
	text, err := io.ReadAll(in)
	if err != nil {
		t.Fatal(err)
	}
	var written, dropped int64
	for line := range strings.Lines(string(text)) {
		written++
		dropped += framing.JSON(line).Get("dropped").Int()
	}
	if written != room || dropped != lines-room {
		t.Errorf("%d lines were written and %d counted as dropped, want %d and %d", written, dropped, room, lines-room)
	}
	if warnings := strings.Count(log.String(), "losing lines"); warnings != 1 {
		t.Errorf("%d warnings, want one", warnings)
	}
}
