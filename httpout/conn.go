package httpout

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"sync"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/trace"
	"mcp-bridge/internal/wait"
)

var (
	headerJSON   = []string{"application/json"}
	headerBoth   = []string{"application/json, text/event-stream"}
	headerEvents = []string{"text/event-stream"}
)

// A conn is one conversation: a bridge.Conn to its callers, and a bridge.Wire to its link.
type conn struct {
	remote *Remote
	link   *bridge.Link
	trace  *trace.Conversation // nil without --trace

	// usable ends when the session is lost or closed. Calls in flight at that time still get their own
	// answer, which says whether they may be sent again.
	usable  context.Context
	disable context.CancelFunc

	readers   *wait.Group // the goroutines that read streams which outlast a call
	listening sync.Once
	closing   sync.Once

	mu    sync.Mutex
	state legacyState

	cancelsOver chan struct{} // closed when all cancellations so far have been sent; Close waits for it
}

// legacyState is what a legacy handshake has set up.
type legacyState struct {
	begun            bool     // the server has accepted initialize
	session, version string   // as they go into headers
	endpoint         *url.URL // where HTTP+SSE takes its POSTs

	streamReady <-chan struct{} // closed once requests may stop waiting for the first GET stream; nil until listening starts
	streamEnded <-chan struct{} // closed when the current GET stream ends; nil if none is open or being opened
}

func (c *conn) legacy() legacyState {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state
}

func (c *conn) update(change func(*legacyState)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.state)
}

// header returns the headers of a request in this conversation.
func (c *conn) header(state legacyState, accept []string) http.Header {
	h := make(http.Header, len(c.remote.Header)+7)
	maps.Copy(h, c.remote.Header)
	h["Accept"] = accept
	if h.Get("Accept-Encoding") != "identity" {
		delete(h, "Accept-Encoding") // net/http unpacks only what it has asked for itself
	}
	if state.session != "" {
		h[framing.HeaderSession] = []string{state.session}
	}
	if state.version != "" {
		h[framing.HeaderVersion] = []string{state.version}
	}
	return h
}

func (c *conn) traced(ctx context.Context) context.Context {
	return c.trace.Mark(ctx, c.remote.secrets)
}

func (c *conn) post(ctx context.Context, m framing.Message) (*http.Response, error) {
	state := c.legacy()
	h := c.header(state, headerBoth)
	h["Content-Type"] = headerJSON
	if m.IsModern() || m.IsNotification() && !state.begun {
		framing.Mirror(h, m, &c.remote.params)
	} else if m.Method() == framing.Initialize {
		h[framing.HeaderMethod] = []string{framing.Initialize} // for a server that turns out to be modern
	}
	if !m.IsResponse() {
		framing.TraceToHeaders(h, m)
	}
	target := c.remote.URL
	if state.endpoint != nil {
		target = state.endpoint
	}
	if m.IsListen() {
		ctx = inLane(ctx, listeningLane)
	}
	return c.remote.send(c.traced(ctx), http.MethodPost, target, h, m.String())
}

// Request implements bridge.Wire.
func (c *conn) Request(ctx context.Context, x *bridge.Exchange) error {
	if c.usable.Err() != nil {
		return errSessionLost
	}
	err := c.awaitListening(ctx, x.Request)
	switch {
	case err != nil:
	case x.Request.Method() == framing.Listen:
		err = c.request(ctx, x) // a stream that lasts for days says nothing of the server's health
	default:
		err = c.remote.breaker.guard(ctx, func() error { return c.request(ctx, x) })
	}
	x.Ticket = err // for Abandon
	return err
}

// request gets the response to x, or returns why it could not. A handshake that fails is also tried
// over HTTP+SSE.
func (c *conn) request(ctx context.Context, x *bridge.Exchange) error {
	err := c.exchange(ctx, x)
	if x.Request.Method() == framing.Initialize && c.legacy().endpoint == nil && suggestsSSE(err) {
		opened, failure := c.openSSE(ctx)
		if failure != nil {
			return failure
		}
		if opened {
			err = c.exchange(ctx, x)
		}
	}
	if r, refused := errors.AsType[refusal](err); refused {
		return c.takeRefusal(x, r)
	}
	return err
}

// exchange posts x.Request, and reads the reply. An error status comes back as a refusal.
func (c *conn) exchange(call context.Context, x *bridge.Exchange) error {
	// The end of the call hangs up only while the reply is being read. What is left of a stream after
	// the response is drained later.
	ctx, hangUp := context.WithCancel(bridge.OnBehalfOf(call, c.link.Life()))
	defer context.AfterFunc(call, hangUp)()
	open := c.remote.open.Add(1)
	defer c.remote.open.Add(-1)
	if open > crowdedAt {
		ctx = inLane(ctx, crowdedLane)
	}
	resp, err := c.post(ctx, x.Request)
	if err != nil {
		hangUp()
		return err
	}
	if x.Request.Method() == framing.Initialize && resp.StatusCode < 300 {
		c.update(func(s *legacyState) { s.begun, s.session = true, resp.Header.Get(framing.HeaderSession) })
	}
	rest, err := c.readReply(ctx, x, resp)
	if rest == nil {
		hangUp()
	} else {
		c.startReader(func() { drain(rest, hangUp) })
	}
	return err
}

// Send implements bridge.Wire.
func (c *conn) Send(ctx context.Context, m framing.Message) error {
	// Cancellations go first: a cancelled tool might carry on if it first learnt that its question was
	// refused.
	if m.IsError() {
		c.awaitCancellations()
	}
	ctx, release := wait.Either(ctx, c.link.Life())
	defer release()
	resp, err := c.post(ctx, m)
	if err != nil {
		return err
	}
	if resp.StatusCode >= 300 {
		return c.failure(c.readRefusal(resp))
	}
	discard(resp)
	return nil
}
