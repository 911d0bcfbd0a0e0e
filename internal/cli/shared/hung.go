package shared

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

// No window owns a shared server, so reopening one restarts nothing. This file makes sure that a
// window whose server or background hangs gets an error, and that the error leads to the cure.

const restartHint = `run "mcp-bridge status", which shows how to restart this shared server; its windows stay connected`

// maxSilence bounds the wait for a background that does not answer. A working one answers a look at once,
// however busy its server is. Hosts give up after a minute, and would then show only their own error.
const maxSilence = 20 * time.Second

var errSilent = framing.Errorf(framing.CodeTimeout, "the shared bridge in the background does not answer").WithHint(restartHint)

// WithRestartHint wraps a background's server, and adds restartHint to each timeout.
func WithRestartHint(server bridge.Server) bridge.Server {
	return server.Behind(func(unsolicited bridge.Caller) (bridge.Caller, func(bridge.Peer) bridge.Peer) {
		return unsolicited, func(next bridge.Peer) bridge.Peer { return hinting{next} }
	})
}

type hinting struct{ bridge.Peer }

func (h hinting) Call(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	resp, err := h.Peer.Call(ctx, req, caller)
	if err != nil && framing.CodeOf(err) == framing.CodeTimeout {
		err = framing.Wrap(err).WithHint("if it hangs, " + restartHint)
	}
	return resp, err
}

// Watch wraps server so that its calls fail if the background stops answering. timeout is that of
// --timeout, which a background that hangs cannot apply itself. Zero is no limit.
func (c *Copy) Watch(server bridge.Server, timeout time.Duration) bridge.Server {
	if timeout == 0 {
		return server
	}
	return server.Behind(func(unsolicited bridge.Caller) (bridge.Caller, func(bridge.Peer) bridge.Peer) {
		return unsolicited, func(next bridge.Peer) bridge.Peer { return watching{next, c, min(timeout, maxSilence)} }
	})
}

type watching struct {
	bridge.Peer
	copy  *Copy
	limit time.Duration
}

func (w watching) Call(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	if req.IsListen() {
		return w.Peer.Call(ctx, req, caller)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer time.AfterFunc(w.limit/4, func() {
		w.awaitSilence(ctx)
		cancel(framing.Errorf(framing.CodeTimeout, "timed out: %w; the call may have run", errSilent))
	}).Stop()
	return w.Peer.Call(ctx, req, caller)
}

// awaitSilence returns when ctx ends, or after three failed looks in a row. A single failure proves
// nothing, since this process may itself have been stopped while it waited.
func (w watching) awaitSilence(ctx context.Context) {
	for failures := 0; failures < 3 && ctx.Err() == nil; {
		answers, _ := wait.Share(ctx, &w.copy.looking, "", w.lookSlowly)
		failures++
		if answers {
			failures = 0
		}
	}
}

// lookSlowly reports whether the background answers. It always takes a quarter of the limit, which paces the
// looks. A missing socket does not count as a failure, since it says nothing about the background.
func (w watching) lookSlowly() (answers bool, _ error) {
	period, cancel := context.WithTimeout(w.copy.life, w.limit/4)
	defer cancel()
	_, err := look(period, w.copy.socket, w.limit/4)
	<-period.Done()
	return err == nil || errors.Is(err, fs.ErrNotExist), nil
}
