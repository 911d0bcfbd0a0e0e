package stdio

import (
	"context"
	"sync"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

// maxNotifying is how long a slow notification holds up later messages.
const maxNotifying = 5 * time.Second

// A place is one message's position in the order in which the client sent them. That order matters to
// a client that does not wait for replies, such as a script. A place acts as the message's Peer: it
// waits for the place before it, and then passes the message on.
type place struct {
	server bridge.Peer
	before *place // nil if there is nothing to wait for

	passing     sync.Once
	passed      chan struct{} // closed when later messages may go; nil if none waits for this one
	unreachable error         // set before passed is closed, if the server could not be reached
}

// takePlace returns the place of the next message. The caller holds the Client's lock.
func (c *Client) takePlace(m framing.Message, server bridge.Peer) *place {
	p := &place{server: server}
	// The bridge answers a ping itself, so it need not queue behind calls that wait for their turn.
	if c.SharesServer && m.Method() == framing.Ping {
		return p
	}
	opens := m.Method() == framing.Initialize // initialize waits for nothing, not even for a handshake that hangs
	if c.last != nil && !wait.IsClosed(c.last.passed) && !opens {
		p.before = c.last
	}
	if opens || m.IsNotification() || c.InOrder {
		p.passed = make(chan struct{})
		c.last = p
	}
	return p
}

// await waits for the message before this one, and fails if that found the server unreachable. That
// message has already tried for seconds, and each one in the queue would take as long again.
func (p *place) await(ctx context.Context) error {
	before := p.before
	if before == nil {
		return nil
	}
	p.before = nil // or each place would keep all earlier ones in memory
	if p.passed != nil {
		ctx = context.WithoutCancel(ctx) // since later messages rely on this one for their order
	}
	if err := wait.For(ctx, before.passed); err != nil {
		return framing.NotSent(err)
	}
	return before.unreachable
}

// pass lets later messages go.
func (p *place) pass(err error) {
	if p.passed == nil {
		return
	}
	p.passing.Do(func() {
		if err != nil && framing.OutcomeOf(err) == framing.Unreached {
			p.unreachable = err
		}
		close(p.passed)
	})
}

func (p *place) Notify(ctx context.Context, n framing.Message) error {
	err := p.await(ctx)
	if err == nil {
		defer time.AfterFunc(maxNotifying, func() { p.pass(nil) }).Stop()
		err = p.server.Notify(ctx, n)
	}
	p.pass(err)
	return err
}

func (p *place) Call(ctx context.Context, req framing.Message, caller bridge.Caller) (resp framing.Message, err error) {
	if p.passed != nil && req.Method() != framing.Initialize { // later messages wait for the response to initialize
		caller = passWhenSent{caller, p}
	}
	err = p.await(ctx)
	if err == nil {
		resp, err = p.server.Call(ctx, req, caller)
	}
	p.pass(err)
	return resp, err
}

// passWhenSent is a Caller that lets later messages go once the request is sent. It also does so when
// the request asks the client a question, as for approval.
type passWhenSent struct {
	bridge.Caller
	place *place
}

func (c passWhenSent) Reached(stage bridge.Stage) {
	c.place.pass(nil)
	c.Caller.Reached(stage)
}

func (c passWhenSent) Ask(ctx context.Context, question framing.Message) bridge.Wait {
	c.place.pass(nil)
	return c.Caller.Ask(ctx, question)
}
