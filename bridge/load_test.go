package bridge

import (
	"bytes"
	"context"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

func TestUnwrittenResponsesCountAgainstRequests(t *testing.T) {
	load := NewLoad(0)
	written := load.Hold(maxBytes)
	_, err := load.Reserve(1)
	want(t, "code", framing.CodeOf(err), framing.CodeOverloaded)
	written()
	_, err = load.Reserve(maxBytes)
	want(t, "error once they are written", err, nil)
}

func TestOnlyLargeMessagesWaitForClients(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		load := NewLoad(0)
		written := load.Hold(maxUnwritten + 1)
		var finished atomic.Int64
		read := func(text string) {
			output := load.PaceReply(t.Context(), io.NopCloser(strings.NewReader(text)), true)
			defer output.Close()
			if size, _ := io.Copy(io.Discard, output); size == int64(len(text)) {
				finished.Add(1)
			}
		}
		for range 2 * maxLargeReads {
			go read(strings.Repeat("x", 2*largeMessage))
		}
		read(strings.Repeat("a small message\n", largeMessage))
		synctest.Wait()
		want(t, "finished while clients lag", finished.Load(), 1)
		written()
		synctest.Wait()
		want(t, "finished", finished.Load(), 1+2*maxLargeReads)
	})
}

func TestAnotherProcessHasAShareWhileClientsLag(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		load := NewLoad(0)
		written := load.Hold(maxUnwritten + 1)
		var messages atomic.Int64
		go func() {
			line := strings.Repeat("x", 1<<20) + "\n"
			lines := framing.NewLineReader(load.PaceProcess(t.Context(), strings.NewReader(strings.Repeat(line, 60))), 2<<20)
			for _, err := lines.Next(); err == nil; _, err = lines.Next() {
				messages.Add(1)
			}
		}()
		synctest.Wait()
		if got := messages.Load(); got < ownShare>>20 || got == 60 {
			t.Errorf("%d messages of 1 MiB were read while clients lagged", got)
		}
		written()
		synctest.Wait()
		want(t, "messages", messages.Load(), 60)
	})
}

// trickle starts a reply of which size bytes come at once, and then one byte every 100 ms.
func trickle(t *testing.T, load *Load, size int) {
	body, server := io.Pipe()
	var both sync.WaitGroup
	both.Go(func() {
		reply := load.PaceReply(t.Context(), body, false)
		defer reply.Close()
		_, _ = io.Copy(io.Discard, reply)
	})
	_, _ = server.Write(make([]byte, size))
	both.Go(func() {
		defer server.Close()
		for wait.Sleep(t.Context(), 100*time.Millisecond) == nil {
			_, _ = io.WriteString(server, "x")
		}
	})
	t.Cleanup(both.Wait)
}

// timeToRead returns how long a fast reply of this size waits.
func timeToRead(t *testing.T, load *Load, size int) time.Duration {
	start := time.Now()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	reply := load.PaceReply(ctx, io.NopCloser(bytes.NewReader(make([]byte, size))), false)
	defer reply.Close()
	_, _ = io.Copy(io.Discard, reply)
	return time.Since(start)
}

func TestSlowRepliesHoldUpNoFastOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		load := NewLoad(0)
		for range maxLargeReads {
			trickle(t, load, 16<<20)
		}
		for range 10 { // more than could borrow at once
			want(t, "wait behind eight", timeToRead(t, load, 8<<20), 0)
		}
		for range 20 {
			trickle(t, load, 1<<20)
		}
		want(t, "wait behind many", timeToRead(t, load, 8<<20), 0)
		want(t, "wait past the limit", timeToRead(t, load, maxBorrowed), time.Minute)
	})
}

func TestStalledRepliesHoldUpNoOtherForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		load := NewLoad(0)
		for range maxLargeReads {
			body, server := io.Pipe()
			defer server.Close()
			go func() { _, _ = io.Copy(io.Discard, load.PaceReply(t.Context(), body, false)) }()
			_, _ = server.Write(make([]byte, 2*largeMessage))
		}
		want(t, "wait", timeToRead(t, load, maxBorrowed+2*largeMessage), stallTimeout)
	})
}
