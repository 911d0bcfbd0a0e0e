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
func withClient(t *testing.T, server bridge.Peer, test func(t *testing.T, c *Client, in io.Writer, out *bufio.Reader)) {
	synctest.Test(t, func(t *testing.T) {
		theirIn, in := io.Pipe()
		out, theirOut := io.Pipe()
		c := &Client{Server: bridge.Server{Modern: server}, Load: bridge.NewLoad(0), MaxMessage: 1 << 20, Log: slog.New(slog.DiscardHandler)}
		var serving sync.WaitGroup
		serving.Go(func() { _ = c.Serve(t.Context(), theirIn, theirOut) })
		test(t, c, in, bufio.NewReader(out))
		in.Close()
		serving.Wait()
	})
}

func next(t *testing.T, out *bufio.Reader) framing.Message {
	t.Helper()
	line, _ := out.ReadString('\n')
	m, err := framing.Parse(line)
	if err != nil {
		t.Fatalf("got %.200q: %v", line, err)
	}
	return m
}

const note = `{"jsonrpc":"2.0","method":"vendor/note"}`

const modernCall = `{"jsonrpc":"2.0","id":1,"method":"vendor/work","params":{"_meta":{"` + framing.MetaVersion + `":"2026-07-28"}}}`

func TestClientThatDoesNotReadGetsNoMoreWork(t *testing.T) {
	const size, total = 16 << 20, 12
	var calls atomic.Int64
	result := framing.Quote(strings.Repeat("x", size))
	server := funcServer(func(context.Context) (framing.JSON, error) { calls.Add(1); return result, nil })
	withClient(t, server, func(t *testing.T, _ *Client, in io.Writer, out *bufio.Reader) {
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
	withClient(t, funcServer(unreachable), func(t *testing.T, _ *Client, in io.Writer, out *bufio.Reader) {
		start := time.Now()
		fmt.Fprintln(in, strings.Repeat(note+"\n", 8)+modernCall)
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

func TestPastTheBytesInFlightAClientCanStillCancel(t *testing.T) {
	untilCancelled := funcServer(func(ctx context.Context) (framing.JSON, error) {
		<-ctx.Done()
		return "", context.Cause(ctx)
	})
	withClient(t, untilCancelled, func(t *testing.T, c *Client, in io.Writer, out *bufio.Reader) {
		fmt.Fprintln(in, modernCall)
		synctest.Wait()
		if _, err := c.Load.Reserve(256<<20 - len(modernCall)); err != nil {
			t.Fatal(err)
		}
		fmt.Fprintln(in, note+"\n"+strings.Replace(modernCall, `"id":1`, `"id":2`, 1))
		if resp := next(t, out); resp.ID() != "2" || resp.Code() != framing.CodeOverloaded {
			t.Errorf("got %v", resp)
		}
		fmt.Fprintln(in, `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`)
		synctest.Wait()
		if !c.Load.IsIdle() {
			t.Error("the cancelled call is still open")
		}
	})
}

// A floodServer has more to tell each caller than a queue holds.
type floodServer struct{ funcServer }

func (floodServer) Call(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	n := framing.NewNotification(framing.Progress, framing.Object("message", framing.Quote(strings.Repeat("x", 1<<20))))
	if req.IsListen() {
		n = framing.NewNotification(framing.ResourceUpdated, n.Get()).WithMeta(framing.MetaSubscription, req.ID())
	}
	for range 100 {
		caller.Tell(n)
	}
	return framing.NewResult(req.ID(), "{}"), context.Cause(ctx)
}

func TestClientThatFallsBehindLosesProgressButIsToldOfALostListen(t *testing.T) {
	for method, want := range map[string]struct{ notifications, code int }{
		"vendor/work":  {8, 0},
		framing.Listen: {16, framing.CodeOverloaded},
	} {
		withClient(t, floodServer{}, func(t *testing.T, _ *Client, in io.Writer, out *bufio.Reader) {
			fmt.Fprintln(in, strings.Replace(modernCall, "vendor/work", method, 1))
			synctest.Wait()
			notifications, m := 0, next(t, out)
			for ; m.IsNotification(); m = next(t, out) {
				notifications++
			}
			if notifications != want.notifications || m.Code() != want.code {
				t.Errorf("%s: %d notifications, and then %v", method, notifications, m)
			}
		})
	}
}

func TestSlowNotificationHoldsUpCallsOnlyForAWhile(t *testing.T) {
	var messages atomic.Int64
	slowAtFirst := funcServer(func(context.Context) (framing.JSON, error) {
		if messages.Add(1) == 1 {
			time.Sleep(time.Minute)
		}
		return "{}", nil
	})
	withClient(t, slowAtFirst, func(t *testing.T, _ *Client, in io.Writer, out *bufio.Reader) {
		start := time.Now()
		fmt.Fprintln(in, note+"\n"+modernCall)
		if resp := next(t, out); resp.IsError() || time.Since(start) != maxNotifying {
			t.Errorf("after %v, got %v", time.Since(start), resp)
		}
		time.Sleep(time.Minute)
	})
}

// An askingServer works for a second, and then asks.
type askingServer struct{ funcServer }

func (askingServer) Call(ctx context.Context, _ framing.Message, caller bridge.Caller) (framing.Message, error) {
	time.Sleep(time.Second)
	return caller.Ask(ctx, framing.NewRequest(framing.Elicit, "{}"))()
}

func TestQuestionFailsOnceTheInputHasEnded(t *testing.T) {
	for _, asked := range []bool{false, true} {
		withClient(t, askingServer{}, func(t *testing.T, _ *Client, in io.Writer, out *bufio.Reader) {
			start := time.Now()
			fmt.Fprintln(in, modernCall)
			if asked && !next(t, out).IsRequest() {
				t.Error("no question came")
			}
			in.(io.Closer).Close()
			if resp := next(t, out); !strings.Contains(resp.String(), "closed its input") || time.Since(start) != time.Second {
				t.Errorf("after %v, got %v", time.Since(start), resp)
			}
		})
	}
}

// A lateSender is given another call's log message before it has sent its own request.
type lateSender struct{ funcServer }

func (lateSender) Call(_ context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	if req.ID() == "1" {
		caller.Tell(framing.NewNotification(framing.Log, "{}"))
		time.Sleep(time.Second)
	}
	return framing.NewResult(req.ID(), framing.Object("sent", framing.Int(time.Now().Unix()))), nil
}

func TestNotificationLetsNoRequestOvertakeItsCarrier(t *testing.T) {
	withClient(t, lateSender{}, func(t *testing.T, c *Client, in io.Writer, out *bufio.Reader) {
		c.InOrder = true
		fmt.Fprintln(in, modernCall+"\n"+strings.Replace(modernCall, `"id":1`, `"id":2`, 1))
		next(t, out)
		if first, second := next(t, out), next(t, out); first.Get("sent") != second.Get("sent") {
			t.Errorf("the second request did not wait: %v, %v", first, second)
		}
	})
}
