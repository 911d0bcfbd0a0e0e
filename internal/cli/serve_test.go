package cli

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"testing"

	"mcp-bridge/testdata/kit"
)

func TestOpenCallFinishesWhenAcceptingFails(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	running, fail := context.WithCancelCause(t.Context())
	handler := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = listener.Close()
		<-running.Done()
		_, _ = io.WriteString(w, "finished")
	})
	h := &host{middle: &middle{log: slog.New(slog.DiscardHandler)}}
	stopped := make(chan error, 1)
	go func() { stopped <- h.run(running, fail, listener, handler) }()

	resp, err := http.Get("http://" + listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if body, err := io.ReadAll(resp.Body); string(body) != "finished" {
		t.Errorf("the open call got %q (%v), want its answer", body, err)
	}
	if err := <-stopped; !errors.Is(err, net.ErrClosed) {
		t.Errorf("serve ended with %v, want the listener's error", err)
	}
}

func TestASocketInUseIsNotTakenOver(t *testing.T) {
	kit.NeedUnixSockets(t)
	path := filepath.Join(t.TempDir(), "s")
	first, err := listenOnSocket(path)
	if err != nil {
		t.Fatal(err)
	}
	defer first.Close()
	if second, err := listenOnSocket(path); err == nil {
		_ = second.Close()
		t.Fatal("a second listener took the path")
	}
	conn, err := net.Dial("unix", path)
	if err != nil {
		t.Fatalf("the first listener lost its path: %v", err)
	}
	_ = conn.Close()
}
