// Package stdio holds a conversation on a pair of pipes: with the client on our own
// ([Client]), or with a server on a child's ([Pipe]).
package stdio

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/trace"
	"mcp-bridge/internal/wait"
	"mcp-bridge/internal/workers"
)

const (
	unreadGrace = 5 * time.Second        // how long open calls may take when nobody will read their answers
	lastWriting = 500 * time.Millisecond // how long to wait at exit for a client that has stopped reading

	// ShutdownGrace is how long open calls may take after a signal.
	ShutdownGrace = 3 * time.Second
)

var errInputEnded = framing.Errorf(framing.CodeUnavailable, "the client closed its input, so it cannot answer")

// A Client offers a Server to the one client on a pair of pipes. It is that client's bridge.Caller.
type Client struct {
	Server     bridge.Server
	Load       *bridge.Load
	MaxMessage int
	LimitFlag  string // the flag that sets MaxMessage, if that is not --max-message
	Log        *slog.Logger
	Trace      *trace.File // optional
	InputEnded func()      // optional; called before the wait for open calls

	// OnOwnStdio says that the pipes are our stdin and stdout. Serve then also ends when our parent
	// dies, and after the end of input it waits for open calls while stdout has a reader.
	OnOwnStdio bool

	// ServerExited is for a server that gets our signals too. After a signal, Serve keeps the server's
	// input open until this is closed, since many servers exit at its end without saving.
	ServerExited <-chan struct{}

	// SharesServer says that the server cannot be made to wait for this client, since it has others.
	// Large responses that the client has yet to read then go to disk.
	SharesServer bool

	// InOrder keeps requests from overtaking each other. Set it for a server on a pipe, which would
	// see them in order with no bridge. The handshake and notifications keep their order anyway.
	InOrder bool

	end     bridge.ClientEnd
	out     *outbox
	parent  *parentWatch // nil without OnOwnStdio
	backlog atomic.Int64 // bytes of notifications in out
	unread  atomic.Int64 // bytes of responses in out that are in memory; only with SharesServer
	lagging sync.Once    // for the warning that some were dropped
	workers workers.Pool // runs the work that the client's lines start

	mu       sync.Mutex // held while a line is dispatched
	stopping bool
	legacy   bridge.Session // nil before the first legacy request
	last     *place         // of the latest message that later ones wait for
}

// Serve runs until in ends, out fails or ctx is cancelled. It waits neither for a read of in nor
// for a write to out, since neither can be interrupted on a terminal.
func (c *Client) Serve(ctx context.Context, in io.Reader, out io.Writer) error {
	calls, endCalls := context.WithCancelCause(context.WithoutCancel(ctx))
	c.end.Load, c.end.Log = c.Load, c.Log
	traced := c.Trace.Client()
	c.out = newOutbox(traced.Writer(out))
	ended := make(chan error, 2)
	orphaned, orphan := context.WithCancel(calls)
	defer orphan()
	if c.OnOwnStdio {
		c.parent = &parentWatch{life: calls, died: orphan}
	}
	go func() { ended <- c.read(calls, traced.Reader(in)) }()
	go func() { ended <- c.out.run() }()

	var err error
	var grace context.Context // for open calls
	var endGrace context.CancelFunc
	select {
	case err = <-ended:
		c.stopDispatching()
		grace, endGrace = c.graceAfterInput(ctx)
	case <-orphaned.Done():
		c.Log.Info("the client that started this process has exited")
		c.stopDispatching()
		grace, endGrace = context.WithTimeout(ctx, unreadGrace)
	case <-ctx.Done():
		c.stopDispatching()
		grace, endGrace = context.WithTimeout(calls, ShutdownGrace)
		err = c.awaitServerExit(grace, ended)
	}
	defer endGrace()
	go func() { // Serve waits for it through out.closed, for a limited time
		c.workers.Close()
		c.out.close()
	}()
	_ = wait.For(grace, c.out.closed)
	endCalls(bridge.ErrShutdown)
	wait.ClosedWithin(c.out.closed, lastWriting)
	if c.legacy != nil {
		c.legacy.Close()
	}
	return err
}

// graceAfterInput returns a context that ends at a signal, or soon after the client has stopped reading.
func (c *Client) graceAfterInput(signalled context.Context) (context.Context, context.CancelFunc) {
	grace, end := context.WithCancel(signalled)
	go func() { // it ends with grace
		defer end()
		if c.OnOwnStdio {
			_ = awaitFalse(grace, stdoutHasReader)
		}
		_ = wait.Sleep(grace, unreadGrace)
	}()
	return grace, end
}

// awaitServerExit waits until the server has exited or grace ends. It also returns when one of the
// client's pipes ends, with that pipe's error.
func (c *Client) awaitServerExit(grace context.Context, pipeEnded <-chan error) (err error) {
	if c.ServerExited == nil {
		return nil
	}
	select {
	case <-c.ServerExited:
	case err = <-pipeEnded:
	case <-grace.Done():
	}
	return err
}

func (c *Client) stopDispatching() {
	c.mu.Lock()
	c.stopping = true
	c.mu.Unlock()
	c.end.Leave(errInputEnded)
	if c.InputEnded != nil {
		c.InputEnded()
	}
}

func (c *Client) read(ctx context.Context, in io.Reader) error {
	lines := framing.NewLineReader(in, c.MaxMessage)
	defer lines.Release()
	lines.LimitFlag = c.LimitFlag
	// A client that sends but does not read gets no more work until it does.
	for c.Load.AwaitRoom(ctx) == nil {
		line, err := lines.Next()
		bad, isBad := errors.AsType[*framing.BadMessage](err)
		switch {
		case isBad:
			c.send(c.end.Reject(bad))
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("read from the client: %w", err)
		case strings.TrimSpace(line) != "":
			c.dispatch(ctx, line)
		}
	}
	return nil
}

func (c *Client) dispatch(ctx context.Context, line string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopping {
		return
	}
	c.parent.clientSpoke()
	free, overload := c.Load.Reserve(len(line))
	route := func(m framing.Message) (bridge.Peer, error) { return c.route(ctx, m) }
	if overload != nil {
		free = func() {}
		route = func(framing.Message) (bridge.Peer, error) { return nil, overload }
	}
	job := c.accept(ctx, line, route)
	if job == nil {
		free()
		return
	}
	c.workers.Go(func() {
		defer free()
		job()
	})
}

// accept handles a line as far as it can without blocking. It returns the rest of the work, or nil.
func (c *Client) accept(ctx context.Context, line string, route bridge.Route) func() {
	if framing.IsBatch(line) {
		batch := c.end.AcceptBatch(ctx, line, route, c)
		return func() {
			if responses := batch(); responses != "" {
				c.out.put(strings.NewReader(string(responses)), c.Load.Hold(len(responses)))
			}
		}
	}
	m, err := framing.Parse(line)
	if bad, ok := errors.AsType[*framing.BadMessage](err); ok {
		c.send(c.end.Reject(bad))
		return nil
	}
	caller := &requestCaller{Client: c}
	job := c.end.Accept(ctx, m, route, caller)
	if job == nil {
		return nil
	}
	return func() {
		resp, _ := job()
		caller.respond(resp)
	}
}

// A requestCaller is the Caller of one request. It keeps the response's place in the server's order.
type requestCaller struct {
	*Client
	response queuedLine
}

func (c *requestCaller) Reached(stage bridge.Stage) {
	if stage == bridge.Completed {
		c.out.reserve(&c.response)
	}
}

// respond queues the response. For a request that was cancelled, resp is the zero Message.
func (c *requestCaller) respond(resp framing.Message) {
	if resp.IsResponse() {
		c.parent.begin()
		kept, written := c.keep(resp)
		c.out.fill(&c.response, kept, written)
	} else {
		c.out.release(&c.response)
	}
}

// route picks the modern side or the legacy session. It decides for each message, since a client may
// probe and then send initialize.
func (c *Client) route(ctx context.Context, m framing.Message) (bridge.Peer, error) {
	if m.IsModern() || m.IsNotification() && c.legacy == nil {
		return c.takePlace(m, c.Server.Modern), nil
	}
	if old := c.legacy; old != nil && m.Method() == framing.Initialize {
		c.legacy = nil
		c.workers.Go(old.Close)
	}
	if c.legacy == nil {
		c.legacy = c.Server.Legacy(ctx, c)
	}
	return c.takePlace(m, c.legacy), nil
}

// Tell implements bridge.Caller.
func (c *Client) Tell(n framing.Message) {
	listen := n.Meta(framing.MetaSubscription)
	switch {
	case bridge.HasRoom(int(c.backlog.Load()), n):
		text := n.String() // text takes a tenth of a small Message's memory
		c.backlog.Add(int64(len(text)))
		c.out.put(strings.NewReader(text), func() { c.backlog.Add(-int64(len(text))) })
	case listen != "":
		c.end.End(listen, bridge.ErrFellBehind)
	default:
		c.lagging.Do(func() { c.Log.Warn("the client is not reading its input; dropping notifications until it does") })
	}
}

// Ask implements bridge.Caller.
func (c *Client) Ask(ctx context.Context, question framing.Message) bridge.Wait {
	return c.end.Ask(ctx, question, c.send)
}

// Reached implements bridge.Caller.
func (c *Client) Reached(bridge.Stage) {}

func (c *Client) send(m framing.Message) { c.out.put(m, c.Load.Hold(m.Len()+framing.Overhead)) }
