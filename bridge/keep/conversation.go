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

// A Gate returns dial with calls to its process held back until that has the client's roots.
type Gate func(dial bridge.Dial) bridge.Dial

// A Conversation passes messages to its current process, and starts one when there is none. It is
// a bridge.Session.
type Conversation struct {
	keeper      *Keeper
	open        Open
	unsolicited bridge.Caller
	client      *Client     // nil if each request names its own, through WithClient
	life        *wait.Group // each process joins it, until that process is closed
	setup       setup
	roots       rootsHabit

	mu       sync.Mutex
	current  *process // the one that a new message gets; nil if there is none
	asleep   bool     // the last process was stopped because it was not needed
	activity activity

	// slot is held from a process's start to its end, so that the next one waits. It guards the rest.
	slot          chan struct{}
	pauses        backoff.BackOff // between processes that fail in a row
	startAt       time.Time       // no process starts before this
	failedVersion *version        // of the code whose last process died before it answered a call
}

// NewConversation returns a conversation for the identity in ctx, with no process yet. client is nil
// for a conversation that several clients share.
func (k *Keeper) NewConversation(ctx context.Context, open Open, unsolicited bridge.Caller, client *Client) *Conversation {
	return &Conversation{
		keeper: k, open: open, unsolicited: unsolicited, client: client,
		life: wait.NewGroup(detach(ctx)), slot: make(chan struct{}, 1),
	}
}

// Close implements bridge.Session.
func (c *Conversation) Close() { c.life.Close(errClosed) }

// IsRunning implements bridge.Session. What is [Stateless] does not count, since its end loses nothing.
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
	switch {
	case req.Method() == framing.Ping && c.isAsleep():
		return framing.NewResult(req.ID(), "{}"), nil
	case c.keeper.Code == nil:
		return c.call(ctx, req, caller)
	case req.Method() == framing.Listen:
		return c.listenForLists(ctx, req, caller)
	}
	resp, err := c.call(ctx, req, caller)
	return withoutCaching(req, announcingChanges(req, resp)), err
}

// call sends a request, unless it counts on state that the server has lost.
func (c *Conversation) call(ctx context.Context, req framing.Message, caller bridge.Caller) (resp framing.Message, err error) {
	check := c.stateCheck(ctx, req)
	err = check.beforeStart()
	if err == nil {
		err = c.use(ctx, req, func(p *process) error {
			resp, err = check.run(p.state, func() (framing.Message, error) { return c.send(ctx, p, req, caller) })
			return err
		})
	}
	if errors.Is(err, errStateLost) {
		return framing.Message{}, check.refuse(ctx, caller)
	}
	return resp, err
}

// send makes one attempt on p, and notes what the response shows.
func (c *Conversation) send(ctx context.Context, p *process, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	resp, err := p.Call(ctx, req, caller)
	isOpening := req.Method() == framing.Initialize || req.Method() == framing.Discover
	if err != nil && isOpening && p.version.Err() != nil {
		return resp, framing.NotSent(err) // an opening on the old code did nothing that lasts
	}
	p.pending.follow(req, resp)
	if err != nil {
		return resp, err
	}
	if !resp.IsError() {
		c.setup.record(req)
	}
	if req.Method() == framing.ListTools && p.state != nil {
		c.keeper.readOnly.learn(resp.Get("tools"))
	}
	if !isOpening {
		p.worked.Store(true)
	}
	return resp, nil
}

// Notify implements bridge.Peer.
func (c *Conversation) Notify(ctx context.Context, n framing.Message) error {
	defer c.setup.record(n) // also if it fails: the next process must hear it
	// A new process asks for roots anew, and knows nothing of the last one's questions.
	needsNoProcess := n.Method() == framing.RootsChanged || n.Method() == framing.Progress
	if needsNoProcess && c.isAsleep() {
		return nil
	}
	return c.use(ctx, n, func(p *process) error { return p.Notify(ctx, n) })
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
	p := c.enter(m)
	defer c.leave(p, m)
	if err := p.await(ctx); err != nil {
		return false, err
	}
	if p.version.Err() != nil {
		return true, errReplaced
	}
	err = send(p) // even if it has died since it started: its error says why
	return endedFirst(p, err) && !errors.Is(err, errStateLost), err
}

// endedFirst reports whether conn ended before the message that failed with err went out.
func endedFirst(conn bridge.Conn, err error) bool {
	return err != nil && framing.DidNotRun(err) && wait.IsClosed(conn.Done())
}

// enter returns the current process, and counts m as open on it until leave is called.
func (c *Conversation) enter(m framing.Message) *process {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.ensureProcess()
	c.asleep = false
	p.messages.Add(1)
	if m.IsListen() {
		c.activity.listens++
	} else {
		c.activity.calls++
		p.calls.Add(1)
	}
	return p
}

func (c *Conversation) leave(p *process, m framing.Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.activity.lastUsed = time.Now()
	p.messages.Done()
	if m.IsListen() {
		c.activity.listens--
	} else {
		c.activity.calls--
		p.calls.Done()
	}
}
