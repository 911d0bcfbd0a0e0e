package keep

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

// maxResends is how often a message is sent again because its process ended before it went out.
const maxResends = 3

var (
	errClosed   = framing.Errorf(framing.CodeUnavailable, "the conversation with the server was closed")
	errReplaced = framing.Errorf(framing.CodeUnavailable, "the server's code keeps changing").WithOutcome(framing.NotRun)
)

// An Open gets a process from the Keeper, and returns it with any translator in front. What belongs
// to no request goes to unsolicited. A process that may be legacy has to be dialled through gate.
type Open func(ctx context.Context, unsolicited bridge.Caller, gate Gate) (bridge.Conn, error)

// A Gate wraps dial so that calls to a new process wait until it has the client's roots.
type Gate func(dial bridge.Dial) bridge.Dial

// A Conversation passes messages to its current process, and starts one when there is none. It is
// a bridge.Session.
type Conversation struct {
	keeper      *Keeper
	open        Open
	unsolicited bridge.Caller
	client      *Client     // nil if each request names its client, through WithClient
	life        *wait.Group // each process joins it, until that process is closed
	setup       setup
	roots       rootsHistory
	listeners   listeners
	woken       wait.Signal

	mu       sync.Mutex
	current  *process // the one that a new message gets; nil if there is none
	asleep   bool     // no process is needed: the last one was stopped, or under --lazy there has been none
	activity activity

	// slot is held from a process's start to its end, so that the next process waits. It also guards
	// the fields below.
	slot          chan struct{}
	pauses        backoff.BackOff // between processes that fail in a row
	startAt       time.Time       // no process starts before this
	wasUsed       bool            // the last process was used: see isUse
	failedVersion *version        // the version of the code whose last process died before it answered a call
}

// NewConversation returns a conversation for the identity in ctx, with no process yet. client is nil
// for a conversation that several clients share.
func (k *Keeper) NewConversation(ctx context.Context, open Open, unsolicited bridge.Caller, client *Client) *Conversation {
	return &Conversation{
		keeper: k, open: open, unsolicited: unsolicited, client: client,
		life: wait.NewGroup(bridge.WithIdentity(context.Background(), bridge.Identity(ctx))), slot: make(chan struct{}, 1), asleep: k.isLazy(),
	}
}

// Close implements bridge.Session.
func (c *Conversation) Close() { c.life.Close(errClosed) }

// IsRunning implements bridge.Session. A [Stateless] connection does not count, since its end loses nothing.
func (c *Conversation) IsRunning() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.current
	return p != nil && (!wait.IsClosed(p.ready) || p.state != nil)
}

func (c *Conversation) isAsleep() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.asleep
}

// Call implements bridge.Peer.
func (c *Conversation) Call(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	v := c.viewFor(ctx, req)
	if req.Method() == framing.Listen && c.keeper.announcesChanges() {
		return c.listenForLists(ctx, v, req, caller)
	}
	resp, answered := c.answerAsleep(v, req)
	if !answered {
		var err error
		resp, err = c.call(ctx, v, req, caller)
		if err != nil {
			return resp, err
		}
	}
	if req.Method() == framing.ListTools && !resp.IsError() {
		v.noteListing(ctx, resp)
	}
	return c.keeper.withPromises(req, resp), nil
}

// call sends a request, unless it counts on state that the server has lost, or on a tool that has changed.
func (c *Conversation) call(ctx context.Context, v *view, req framing.Message, caller bridge.Caller) (resp framing.Message, err error) {
	check := c.stateCheck(ctx, req)
	attempt := func(p *process) error {
		if err := c.compare(ctx, v, p); err != nil {
			if req.Method() == framing.CallTool || !errors.Is(err, errToolsNotListed) {
				return err
			}
		}
		if err := v.refuseChanged(ctx, req); err != nil {
			return err
		}
		resp, err = check.run(p.state, func() (framing.Message, error) { return c.send(ctx, p, req, caller) })
		if err == nil {
			c.learn(ctx, v, p, req, resp)
		}
		return err
	}
	err = check.beforeStart()
	if err == nil {
		err = c.use(ctx, req, attempt)
	}
	if errors.Is(err, errStateLost) {
		return framing.Message{}, check.refuse(ctx, caller)
	}
	return resp, err
}

// send makes one attempt on p, and notes what the response shows.
func (c *Conversation) send(ctx context.Context, p *process, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	p.noteUse(req)
	if req.IsListen() {
		caller = p.pending.watchTasks(caller)
	}
	resp, err := p.Call(ctx, req, caller)
	if err != nil && isHandshake(req) && p.version.Err() != nil {
		return resp, framing.NotSent(err) // a handshake with the old code did nothing that lasts
	}
	p.pending.follow(req, resp)
	if err != nil {
		return resp, err
	}
	p.state.noteAnswer()
	if !resp.IsError() {
		c.setup.record(req)
	}
	if req.Method() == framing.ListTools && p.state != nil {
		c.keeper.readOnly.learn(resp.Get("tools"))
	}
	if !isHandshake(req) {
		p.worked.Store(true)
	}
	return resp, nil
}

// Notify implements bridge.Peer.
func (c *Conversation) Notify(ctx context.Context, n framing.Message) error {
	if c.takeAsleep(n) {
		return nil
	}
	defer c.setup.record(n) // even if sending fails, since the next process must get it
	return c.use(ctx, n, func(p *process) error {
		p.noteUse(n)
		return p.Notify(ctx, n)
	})
}

// use runs send on the current process, and again on the next if that one ended before m went out.
func (c *Conversation) use(ctx context.Context, m framing.Message, send func(*process) error) error {
	for resends := 0; ; resends++ {
		mayResend, err := c.try(ctx, m, send)
		if !mayResend || resends == maxResends || ctx.Err() != nil {
			return err
		}
	}
}

func (c *Conversation) try(ctx context.Context, m framing.Message, send func(*process) error) (mayResend bool, err error) {
	p := c.enter(ctx, m)
	defer c.leave(p, m)
	if err := p.await(ctx); err != nil {
		return p.unattended && !bridge.IsUnattended(ctx), err // an unattended start may have failed only because it could not sign in
	}
	if p.version.Err() != nil {
		return true, errReplaced
	}
	err = send(p) // even if p has died since it started: the error then says why
	return endedFirst(p, err) && !isRefusal(err), err
}

// isRefusal reports whether err is the bridge's own refusal, which a new process would not change.
func isRefusal(err error) bool {
	return framing.CodeOf(err) == framing.CodeStateLost || framing.CodeOf(err) == framing.CodeToolChanged
}

// endedFirst reports whether conn ended before the message that failed with err went out.
func endedFirst(conn bridge.Conn, err error) bool {
	return err != nil && framing.DidNotRun(err) && wait.IsClosed(conn.Done())
}

// enter returns the current process, and counts m as open on it until leave is called.
func (c *Conversation) enter(ctx context.Context, m framing.Message) *process {
	c.mu.Lock()
	defer c.mu.Unlock()
	unattended := c.asleep && bridge.IsUnattended(ctx)
	p := c.ensureProcess(unattended)
	if !unattended {
		c.wake()
	}
	c.count(m, 1)
	p.messages.Add(1)
	if !m.IsListen() {
		p.calls.Add(1)
	}
	return p
}

func (c *Conversation) leave(p *process, m framing.Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.count(m, -1)
	p.messages.Done()
	if !m.IsListen() {
		p.calls.Done()
	}
}
