package bridge

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"mcp-bridge/framing"
	"mcp-bridge/internal/bounded"
	"mcp-bridge/internal/glob"
)

// maxDeadlines is how many deadlines are kept for retries that may never come.
const maxDeadlines = 4096

// Timeouts end calls that take too long, and so tell the server to cancel them. They mean the
// same in every pair of eras.
type Timeouts struct {
	Silence time.Duration // progress restarts it, and a question pauses it; zero is no limit
	Tools   []ToolTimeout // the first that matches applies as well
}

// A ToolTimeout is a fixed limit on calls to some tools. Neither progress nor a question extends it.
type ToolTimeout struct {
	Tools glob.Glob
	Limit time.Duration
}

// Wrap returns server with the timeouts applied.
func (t Timeouts) Wrap(server Server) Server {
	deadlines := bounded.New[bounded.Key, time.Time](bounded.Forever, maxDeadlines*bounded.EntrySize)
	return server.Behind(func(unsolicited Caller) (Caller, func(Peer) Peer) {
		conversation := &activity{Caller: unsolicited}
		// Progress that belongs to no open call, such as a task's, is no sign of life.
		questionsOnly := OnTell(conversation, unsolicited.Tell)
		return questionsOnly, func(next Peer) Peer {
			return &timed{Peer: next, Timeouts: t, conversation: conversation, deadlines: deadlines}
		}
	})
}

type timed struct {
	Peer
	Timeouts
	conversation *activity // over stdio a question names no call, so it pauses all of them

	deadlines *bounded.Map[bounded.Key, time.Time] // of calls that ended in input_required
}

func (t *timed) Call(ctx context.Context, req framing.Message, caller Caller) (framing.Message, error) {
	if req.IsListen() {
		return t.Peer.Call(ctx, req, caller)
	}
	if t.Silence == 0 {
		return t.callWithToolTimeout(ctx, req, caller)
	}
	ctx, caller, stop := t.watchSilence(ctx, caller)
	defer stop()
	resp, err := t.callWithToolTimeout(ctx, req, caller)
	if err != nil && ctx.Err() != nil && framing.DidNotRun(err) && framing.CodeOf(context.Cause(ctx)) == framing.CodeTimeout {
		// The server never became ready for it. The requests that wait behind it fail with it.
		err = framing.Errorf(framing.CodeTimeout, "timed out: the server was not ready within %v, so the call was not run; --timeout allows longer", t.Silence).
			WithOutcome(framing.Unreached)
	}
	return resp, err
}

func (t *timed) callWithToolTimeout(ctx context.Context, req framing.Message, caller Caller) (framing.Message, error) {
	for _, timeout := range t.Tools {
		if req.Method() == framing.CallTool && timeout.Tools.Match(req.Get("name").Text()) {
			return t.callWithin(ctx, timeout.Limit, req, caller)
		}
	}
	return t.Peer.Call(ctx, req, caller)
}

// callWithin makes a call with a time limit. The time counts from the call's first request, across its
// retries.
func (t *timed) callWithin(ctx context.Context, limit time.Duration, req framing.Message, caller Caller) (framing.Message, error) {
	deadline := time.Now().Add(limit)
	if req.IsRetry() {
		first, _ := t.deadlines.Take(retryKey(ctx, req, req))
		deadline = cmp.Or(first, deadline)
	}
	ctx, cancel := context.WithDeadlineCause(ctx, deadline, framing.Errorf(framing.CodeTimeout,
		"timed out: the tool passed its --tool-timeout of %v, so the call was cancelled and may have run", limit))
	defer cancel()
	if ctx.Err() != nil {
		return framing.Message{}, context.Cause(ctx)
	}
	resp, err := t.Peer.Call(ctx, req, caller)
	if resp.NeedsInput() {
		t.deadlines.Put(retryKey(ctx, req, resp), deadline, 0)
	}
	return resp, err
}

// retryKey ties a modern retry to the response before it. Both have the requestState.
func retryKey(ctx context.Context, req, withState framing.Message) bounded.Key {
	call := req.Fingerprint()
	return bounded.KeyOf(Identity(ctx), string(call[:]), withState.Get("requestState").Text())
}

// watchSilence returns a context that ends when the server has been silent for too long.
func (t *timed) watchSilence(ctx context.Context, caller Caller) (_ context.Context, _ Caller, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	call := &activity{Caller: caller}
	var clock atomic.Pointer[time.Timer]
	var check func()
	check = func() {
		left := t.Silence - min(call.silentFor(), t.conversation.silentFor())
		if left <= 0 {
			cancel(framing.Errorf(framing.CodeTimeout,
				"timed out: the server was silent for %v, so the call was cancelled and may have run; --timeout allows longer", t.Silence))
		} else if ctx.Err() == nil {
			clock.Store(time.AfterFunc(left, check))
		}
	}
	clock.Store(time.AfterFunc(t.Silence, check))
	return ctx, call, func() {
		cancel(nil)
		clock.Load().Stop()
	}
}

// An activity is a Caller that notes the server's signs of life.
type activity struct {
	Caller
	questions atomic.Int64              // open questions; while there are any, the server is waiting for us
	last      atomic.Pointer[time.Time] // nil before the first sign
}

func (a *activity) silentFor() time.Duration {
	if a.questions.Load() > 0 {
		return 0
	}
	if last := a.last.Load(); last != nil {
		return time.Since(*last)
	}
	return time.Since(time.Time{})
}

func (a *activity) Tell(n framing.Message) {
	if n.Method() == framing.Progress {
		a.last.Store(new(time.Now()))
	}
	a.Caller.Tell(n)
}

func (a *activity) Ask(ctx context.Context, question framing.Message) Wait {
	await := a.Caller.Ask(ctx, question)
	if question.Method() == framing.Ping { // a ping is no sign of life: a server sends it even when its tools are stuck
		return await
	}
	a.questions.Add(1)
	return func() (framing.Message, error) {
		defer a.questions.Add(-1)
		defer func() { a.last.Store(new(time.Now())) }()
		return await()
	}
}
