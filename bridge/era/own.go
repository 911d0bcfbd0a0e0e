package era

import (
	"context"
	"sync/atomic"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

var errOtherEra = framing.Errorf(framing.CodeUnavailable, "the server's era keeps changing").WithOutcome(framing.NotRun)

// An ownConversation is one legacy client's. Its initialize goes to the server as it is,
// and only a refusal puts a translator in between.
type ownConversation struct {
	bridge.Conn // a Redialer; with Options.Shared, a legacyFace on the Router
	router      *Router
	memory      memory
	wrapped     wrappedTools
	greeted     atomic.Bool // a handshake has succeeded
	translated  atomic.Bool // the server refused this client's handshake, and is modern
}

func (r *Router) openOwn(ctx context.Context, unsolicited bridge.Caller) (bridge.Conn, error) {
	c := &ownConversation{router: r}
	if r.Shared {
		c.Conn = newLegacyFace(ctx, r, unsolicited, &c.wrapped)
	} else {
		c.Conn = bridge.Redial(ctx, bridge.Redialing{Dial: c.dial, Unsolicited: unsolicited, Recovery: c.recovery, Reloads: r.Reloads})
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopAdvice()
	r.own[c] = true
	return c, nil
}

func (c *ownConversation) Call(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	if !wait.IsClosed(c.Done()) {
		return c.Conn.Call(withMemory(ctx, &c.memory), req, caller)
	}
	if believed := c.memory.Load(); req.Method() == framing.CallTool && believed.matters() {
		return framing.Message{}, c.memory.tell(ctx, believed, caller)
	}
	return framing.Message{}, framing.NotSent(errSessionClosed)
}

func (c *ownConversation) Close() {
	c.Conn.Close()
	c.router.mu.Lock()
	defer c.router.mu.Unlock()
	delete(c.router.own, c)
}

// recovery keeps a client on stdio connected, and one whose server is being edited. Otherwise a
// session ends with its process, and its client starts a new one. But hosts do that in silence, so the
// session goes on if its client has yet to learn of lost state.
func (c *ownConversation) recovery() bridge.Recovery {
	switch {
	case !c.greeted.Load():
		return bridge.OnNextCall
	case c.router.OneClient || c.router.Reloads != nil || c.memory.isUntold():
		return bridge.AtOnce
	}
	return bridge.Never
}

// dial opens a conversation in the era that the server is believed to have.
func (c *ownConversation) dial(ctx context.Context, unsolicited bridge.Caller) (bridge.Conn, error) {
	r := c.router
	if !r.Remote {
		if err := r.awaitProbe(ctx); err != nil {
			return nil, err
		}
	}
	translated := c.translated.Load() || r.knownEra() == modernOnly
	conn, err := r.dial(ctx, unsolicited, translated)
	if err != nil {
		return nil, err
	}
	switch {
	case !translated:
		conn = r.stateful(conn)
	case r.Remote:
		conn = stateless(newLegacyFace(ctx, conn, unsolicited, &c.wrapped).owning(conn))
	default: // a process of its own may well keep state, whatever its era
		conn = r.stateful(newLegacyFace(ctx, mendListens(conn), unsolicited, &c.wrapped).owning(conn))
	}
	return &eraWatch{conn, c, translated}, nil
}

// An eraWatch is a conversation that ends if it was opened in the wrong era. The
// Redialer then opens one in the other.
type eraWatch struct {
	bridge.Conn
	owner      *ownConversation
	translated bool
}

func (w *eraWatch) Call(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	resp, err := w.Conn.Call(ctx, req, caller)
	if req.Method() == framing.Initialize {
		return w.checkHandshake(ctx, req, resp, err)
	}
	if w.translated && w.owner.router.Remote && wantsSession(resp, err) && w.isOtherEra(ctx, req) {
		w.changeEra() // for the next call: this one may have run
	}
	return resp, err
}

func (w *eraWatch) checkHandshake(ctx context.Context, req, resp framing.Message, err error) (framing.Message, error) {
	r, version := w.owner.router, resp.Get("protocolVersion").Text()
	refused := isRefusal(resp, err) || framing.IsModernVersion(version)
	if w.translated {
		refused = err != nil && !framing.DidNotRun(err)
	}
	// A remote on the Go SDK that is only modern accepts initialize, as 2025-11-25 whatever the
	// client asked for, and refuses all that follows.
	tooLate := !w.translated && r.Remote && version > req.Get("protocolVersion").Text()
	if refused && !r.NoTranslate {
		w.Close() // the probe may need its place, its port or its lock
	}
	if (refused || tooLate) && w.isOtherEra(ctx, req) {
		w.changeEra()
		return framing.Message{}, errOtherEra
	}
	if err == nil && !refused {
		w.owner.greeted.Store(true)
		r.note(tookHandshake)
	}
	return resp, err
}

func (w *eraWatch) Notify(ctx context.Context, n framing.Message) error {
	err := w.Conn.Notify(ctx, n)
	refused := n.Method() == framing.Initialized && !w.translated && isRefusal(framing.Message{}, err)
	if refused && w.owner.router.Remote && w.isOtherEra(ctx, n) {
		w.changeEra()
		return errOtherEra
	}
	return err
}

// isOtherEra probes the server, unless the verdict already says so.
func (w *eraWatch) isOtherEra(ctx context.Context, m framing.Message) bool {
	r := w.owner.router
	if r.NoTranslate || ctx.Err() != nil {
		return false
	}
	found := r.knownEra()
	if w.translated || !found.speaksModern() {
		found, _ = r.findEra(ctx, m) // the client gets the first failure, which says more
	}
	return found != unknown && found.speaksModern() != w.translated
}

// changeEra ends the conversation, so that the next is opened in the other era.
func (w *eraWatch) changeEra() {
	if !w.translated {
		w.owner.router.note(refusedHandshake)
	}
	w.owner.translated.Store(!w.translated)
	w.Close()
}
