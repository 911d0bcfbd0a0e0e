package stdio

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
)

// A funcServer does the same for a request and a notification.
type funcServer func(context.Context) (result framing.JSON, err error)

func (s funcServer) Call(ctx context.Context, req framing.Message, _ bridge.Caller) (framing.Message, error) {
	result, err := s(ctx)
	return framing.NewResult(req.ID(), result), err
}

func (s funcServer) Notify(ctx context.Context, _ framing.Message) error {
	_, err := s(ctx)
	return err
}

// withClient serves a modern client on a fake clock, over pipes that have no buffer.
func withClient(t *testing.T, server funcServer, test func(t *testing.T, in io.Writer, out *bufio.Reader)) {
	synctest.Test(t, func(t *testing.T) {
		theirIn, in := io.Pipe()
		out, theirOut := io.Pipe()
		c := &Client{Server: bridge.Server{Modern: server}, Load: bridge.NewLoad(0), MaxMessage: 1 << 20, Log: slog.New(slog.DiscardHandler)}
		var serving sync.WaitGroup
		serving.Go(func() { _ = c.Serve(t.Context(), theirIn, theirOut) })
		test(t, in, bufio.NewReader(out))
		in.Close()
		serving.Wait()
	})
}

const modernCall = `{"jsonrpc":"2.0","id":1,"method":"vendor/work","params":{"_meta":{"` + framing.MetaVersion + `":"2026-07-28"}}}`

func TestClientThatDoesNotReadGetsNoMoreWork(t *testing.T) {
	const size, total = 16 << 20, 12
	var calls atomic.Int64
	result := framing.Quote(strings.Repeat("x", size))
	withClient(t, func(context.Context) (framing.JSON, error) { calls.Add(1); return result, nil }, func(t *testing.T, in io.Writer, out *bufio.Reader) {
		go func() {
			for range total {
				fmt.Fprintln(in, modernCall)
				time.Sleep(time.Second)
			}
		}()
		time.Sleep(time.Minute)
		if got := calls.Load(); got != 128<<20/size+1 { // and the line that was being read
			t.Errorf("%d calls were made", got)
		}
		for range total {
			if line, err := out.ReadString('\n'); len(line) < size {
				t.Fatalf("got %.100q, %v", line, err)
			}
		}
		time.Sleep(time.Minute)
	})
}

func TestQueueBehindAnUnreachableServerFailsTogether(t *testing.T) {
	const retrying = 4 * time.Second
	unreachable := func(context.Context) (framing.JSON, error) {
		time.Sleep(retrying)
		return "", framing.Failf("cannot reach it").WithOutcome(framing.Unreached)
	}
	withClient(t, unreachable, func(t *testing.T, in io.Writer, out *bufio.Reader) {
		start := time.Now()
		fmt.Fprintln(in, strings.Repeat(`{"jsonrpc":"2.0","method":"vendor/note"}`+"\n", 8)+modernCall)
		line, _ := out.ReadString('\n')
		if !strings.Contains(line, "cannot reach it") || time.Since(start) != retrying {
			t.Errorf("after %v, got %s", time.Since(start), line)
		}
	})
}

// The copies of a shared bridge have one Load between them.
func TestClientThatHasGoneLeavesNothingInTheLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int64
		server := funcServer(func(context.Context) (framing.JSON, error) {
			time.Sleep(time.Duration(calls.Add(1)) * time.Second)
			return "{}", nil
		})
		theirIn, in := io.Pipe()
		defer in.Close()
		out, theirOut := io.Pipe()
		c := &Client{Server: bridge.Server{Modern: server}, Load: bridge.NewLoad(0), MaxMessage: 1 << 20, Log: slog.New(slog.DiscardHandler)}
		go fmt.Fprint(in, strings.Repeat(modernCall+"\n", 3))
		// By then one response is being written, one is in the queue, and one is yet to come.
		time.AfterFunc(2500*time.Millisecond, func() { out.Close() })
		_ = c.Serve(t.Context(), theirIn, theirOut)
		time.Sleep(time.Minute)
		if _, err := c.Load.Reserve(256 << 20); err != nil {
			t.Error(err)
		}
	})
}
