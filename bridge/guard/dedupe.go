package guard

import (
	"context"
	"crypto/sha256"
	"sync"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/bounded"
	"mcp-bridge/internal/wait"
	"mcp-bridge/internal/workers"
)

const (
	keyArgument    = "idempotency_key"
	keyLifetime    = 24 * time.Hour
	maxKeys        = 100_000
	maxResultBytes = 64 << 20
	maxRunning     = 1024
)

// hasKey reports whether the call has an idempotency key. null and "" do not count, since models fill
// optional arguments with them.
func (c *call) hasKey() bool { return c.key.IsSet() && c.key != `""` }

// dedupe implements --dedupe. It serves all conversations, since a repeated call often comes in a new
// one. Keys are kept longer than results: a key whose result was evicted still prevents a second run.
type dedupe struct {
	ctx  context.Context // ends the runs
	stop context.CancelCauseFunc
	runs workers.Pool

	mu      sync.Mutex // guards the three maps below as a unit; taken before a bounded.Map's own lock
	running map[bounded.Key]*keyedRun
	used    *bounded.Map[bounded.Key, keyUse]
	// results holds the responses of runs that have ended. They are kept as text, which takes a
	// fraction of a Message's memory and none of the garbage collector's time.
	results *bounded.Map[bounded.Key, string]
}

// A keyUse is what an idempotency key was spent on.
type keyUse struct {
	call     [sha256.Size]byte // the tool and its arguments
	finished bool              // false while the call waits for a retry with input
	err      error             // why it has no response, though it may have run
}

// A keyedRun is a call that goes on when its caller leaves.
type keyedRun struct {
	call [sha256.Size]byte // the tool and its arguments
	done chan struct{}     // closed once resp and err are set
	resp framing.Message
	err  error
}

func newDedupe() *dedupe {
	d := &dedupe{
		running: map[bounded.Key]*keyedRun{},
		used:    bounded.New[bounded.Key, keyUse](keyLifetime, maxKeys*bounded.EntrySize),
		results: bounded.New[bounded.Key, string](keyLifetime, maxResultBytes),
	}
	d.ctx, d.stop = context.WithCancelCause(context.Background())
	return d
}

func (d *dedupe) close() {
	d.mu.Lock()
	d.stop(bridge.ErrShutdown)
	d.mu.Unlock()
	d.runs.Close()
}

// step returns the step of --dedupe. It must be the last that sees a tool call, because a run goes
// straight to the server.
func (d *dedupe) step(server string) step {
	return step{method: framing.CallTool, before: func(ctx context.Context, c *call) error {
		if c.key != "" {
			c.req = c.req.With("arguments", c.serverArguments)
		}
		if !c.hasKey() {
			return nil
		}
		var back bridge.Relay // the run may outlive its caller
		back.Attach(c.caller)
		defer back.Attach(bridge.Nobody)
		r, err := d.join(ctx, bounded.KeyOf(server, bridge.Identity(ctx), string(c.key.Canonical())), c, &back)
		if err != nil {
			return err
		}
		if c.repeat {
			c.caller.Reached(bridge.Sent) // later messages need not wait for the run that it joins
		}
		return r.answer(ctx, c)
	}}
}

// answer waits for the run's result, and gives it to c.
func (r *keyedRun) answer(ctx context.Context, c *call) error {
	if err := wait.For(ctx, r.done); err != nil {
		return err
	}
	switch {
	case r.err != nil:
		return r.err
	case r.resp.NeedsInput() && !c.req.IsModern():
		return advise("the call with this %s waits for another client's answer; try again later", keyArgument)
	}
	c.resp = framing.InEraOf(c.req, r.resp)
	return nil
}

// join returns the run that answers c, and starts one if there is none. While the server's question to
// the client is open, only a retry with the answer reaches the server. A plain repeat gets the
// question again, because it would start a legacy server's tool a second time.
func (d *dedupe) join(ctx context.Context, id bounded.Key, c *call, caller bridge.Caller) (*keyedRun, error) {
	asked := c.req.Fingerprint()
	d.mu.Lock()
	defer d.mu.Unlock()
	r := d.running[id]
	earlier, used := d.used.Get(id)
	switch {
	case r != nil && r.call != asked, used && earlier.call != asked:
		return nil, advise("this %s was used for a call with other arguments; use a new key for a new action", keyArgument)
	case r != nil:
		c.repeat = true
		return r, nil
	case used && (earlier.finished || !c.req.IsRetry()):
		c.repeat = true
		return d.replay(id, earlier)
	case d.ctx.Err() != nil:
		return nil, context.Cause(d.ctx)
	case len(d.running) >= maxRunning:
		return nil, framing.Overloaded("%d calls with an %s are running; try again later", maxRunning, keyArgument)
	}
	r = &keyedRun{call: asked, done: make(chan struct{})}
	d.running[id] = r
	d.runs.Go(func() {
		ctx, release := wait.Either(context.WithoutCancel(ctx), d.ctx)
		defer release()
		r.resp, r.err = c.pipeline.server.Call(ctx, c.req, caller) // no step changes req on the way back
		d.finish(id, c.req, r)
	})
	return r, nil
}

func (d *dedupe) replay(id bounded.Key, earlier keyUse) (*keyedRun, error) {
	if earlier.err != nil {
		return nil, framing.Failf("the call with this %s may have run, so it is not sent again; it ended with: %w", keyArgument, earlier.err)
	}
	kept, ok := d.results.Get(id)
	if !ok {
		return nil, advise("the call with this %s has already run, and its result is no longer kept", keyArgument)
	}
	r := &keyedRun{done: make(chan struct{})}
	r.resp, r.err = framing.Parse(kept)
	close(r.done)
	return r, nil
}

// finish spends the key, unless the call did not run.
func (d *dedupe) finish(id bounded.Key, req framing.Message, r *keyedRun) {
	defer close(r.done)
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.running, id)
	if framing.DidNotRun(r.err) || asksForRetry(req, r.resp) {
		return
	}
	d.used.Put(id, keyUse{call: r.call, finished: r.err != nil || !r.resp.NeedsInput(), err: r.err}, 0)
	d.results.Take(id) // an earlier round's question
	if size := r.resp.Len(); size <= maxResultBytes/4 {
		d.results.Put(id, r.resp.String(), size)
	}
}
