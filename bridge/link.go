package bridge

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"time"

	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

// LateAnswers is how long after its cancellation a request's response is still recognised.
const LateAnswers = 5 * time.Second

// ownTokenPrefix starts the progress tokens that a Link makes up.
const ownTokenPrefix = "mcp-bridge-"

// A Wire carries a Link's messages to the server. Whatever comes back goes to Receive.
type Wire interface {
	// Request sends x.Request. It may return at once, or stay to read the reply.
	Request(ctx context.Context, x *Exchange) error

	// Abandon tells the server to stop work on x, and reports whether x can have
	// reached it at all. It does not block.
	Abandon(x *Exchange, cancelled framing.Message) (sent bool)

	// Send delivers a notification, or the answer to a question.
	Send(ctx context.Context, m framing.Message) error
}

// A Link is our end of a conversation with a server. Callers' ids and tokens collide, so
// it gives each request its own, and maps them back in all that the server says.
// This file sends, and receive.go takes what comes back.
type Link struct {
	wire        Wire
	unsolicited Caller
	log         *slog.Logger
	life        context.Context
	end         context.CancelCauseFunc
	questions   inbound  // the server's open requests
	cancelled   sync.Map // number → Caller, of requests that the server may yet respond to

	mu      sync.Mutex
	lastID  int64
	open    map[int64]*Exchange        // whoever takes an exchange out settles it
	byToken map[framing.JSON]*Exchange // those that want progress, by the server's token
}

// An Exchange is one request on a Link.
type Exchange struct {
	Request framing.Message // as the server gets it
	Began   time.Time
	Ticket  any // the Wire's own note from Request to Abandon

	number      int64        // the server's id
	id, token   framing.JSON // the caller's id and progress token
	serverToken framing.JSON
	caller      Caller

	done     chan struct{} // closed once the two below are set
	response framing.Message
	err      error
}

// Settled reports whether x has its outcome.
func (x *Exchange) Settled() bool { return wait.IsClosed(x.done) }

// Done is closed when x has its outcome.
func (x *Exchange) Done() <-chan struct{} { return x.done }

// NewLink returns a Link that sends on wire, and passes to unsolicited what belongs to no request.
func NewLink(wire Wire, unsolicited Caller, log *slog.Logger) *Link {
	l := &Link{
		wire: wire, unsolicited: unsolicited, log: log,
		open: map[int64]*Exchange{}, byToken: map[framing.JSON]*Exchange{},
	}
	l.life, l.end = context.WithCancelCause(context.Background())
	return l
}

// End fails the open calls, and all later ones, with cause.
func (l *Link) End(cause error) { l.end(cause) }

// Life returns a context that ends with the Link.
func (l *Link) Life() context.Context { return l.life }

// Done is closed when the Link has ended.
func (l *Link) Done() <-chan struct{} { return l.life.Done() }

// Notify implements Peer.
func (l *Link) Notify(ctx context.Context, n framing.Message) error {
	if l.life.Err() != nil {
		return framing.NotSent(context.Cause(l.life))
	}
	return l.wire.Send(ctx, n)
}

// Call implements Peer.
func (l *Link) Call(ctx context.Context, req framing.Message, caller Caller) (framing.Message, error) {
	if ctx.Err() != nil {
		return framing.Message{}, framing.NotSent(context.Cause(ctx))
	}
	if l.life.Err() != nil {
		return framing.Message{}, framing.NotSent(context.Cause(l.life))
	}
	x := l.begin(req, caller)
	if err := l.wire.Request(ctx, x); err != nil && ctx.Err() == nil {
		l.settle(x, framing.Message{}, err)
	}
	caller.Reached(Sent)
	select {
	case <-x.done:
	case <-ctx.Done():
		l.abandon(x, context.Cause(ctx))
	case <-l.life.Done():
		l.abandon(x, context.Cause(l.life))
	}
	<-x.done
	return x.response, x.err
}

func (l *Link) begin(req framing.Message, caller Caller) *Exchange {
	x := &Exchange{id: req.ID(), token: req.Meta(framing.MetaProgress), caller: caller, Began: time.Now(), done: make(chan struct{})}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lastID++
	x.number = l.lastID
	x.Request = req.WithID(framing.Int(x.number))
	l.open[x.number] = x
	if !x.token.IsSet() {
		return x
	}
	// A legacy token stays as it is where it can: a task goes on using it after the response.
	x.serverToken = x.token.Canonical()
	if req.IsModern() || l.byToken[x.serverToken] != nil {
		x.serverToken = `"` + ownTokenPrefix + x.Request.ID() + `"`
		x.Request = x.Request.WithMeta(framing.MetaProgress, x.serverToken)
	}
	l.byToken[x.serverToken] = x
	return x
}

// abandon ends a request that has no response yet, and tells the server.
func (l *Link) abandon(x *Exchange, cause error) {
	if !l.take(x) {
		return
	}
	defer close(x.done)
	x.err = cause
	if x.Request.Method() == framing.Initialize { // which MCP forbids cancelling
		return
	}
	cancelled := cancellation(x.Request.ID(), cause)
	if !x.Request.IsModern() {
		cancelled = cancelled.WithoutModernMeta() // it may come from a modern client
	}
	number := x.number // so that the timer does not keep the request in memory
	l.cancelled.Store(number, x.caller)
	time.AfterFunc(LateAnswers, func() { l.cancelled.Delete(number) })
	if !l.wire.Abandon(x, cancelled) {
		x.err = framing.NotSent(cause)
	}
}

// take removes x from the open exchanges, and reports whether it was there. If so, the caller must
// settle it.
func (l *Link) take(x *Exchange) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open[x.number] == nil {
		return false
	}
	delete(l.open, x.number)
	delete(l.byToken, x.serverToken)
	return true
}

func (l *Link) settle(x *Exchange, resp framing.Message, err error) {
	if !l.take(x) {
		return
	}
	if err == nil {
		x.caller.Reached(Answered)
		if !x.Request.IsListen() && !resp.NeedsInput() {
			x.caller.Reached(Completed)
		}
		resp = resp.WithID(x.id)
	}
	if x.Request.IsListen() && resp.Meta(framing.MetaSubscription) != "" {
		resp = resp.WithMeta(framing.MetaSubscription, x.id)
	}
	x.response, x.err = resp, err
	close(x.done)
}

// numberOf returns the number in a response's id. It accepts 7 also as "7" or 7.0, as servers in some
// languages return it.
func numberOf(id framing.JSON) int64 {
	return framing.JSON(strings.TrimSuffix(strings.Trim(string(id), `"`), ".0")).Int()
}

func (l *Link) find(id framing.JSON) *Exchange {
	number := numberOf(id)
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.open[number]
}

// Awaits reports whether a call is open that the server knows by id.
func (l *Link) Awaits(id framing.JSON) bool { return l.find(id) != nil }
