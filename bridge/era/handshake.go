package era

import (
	"context"
	"sync/atomic"

	"mcp-bridge/bridge"
	"mcp-bridge/bridge/keep"
	"mcp-bridge/framing"
)

// A legacyClient opens the processes of one legacy client. Its initialize goes to the server as
// it is, and only a refusal puts a translator in between.
type legacyClient struct {
	*Opener
	wrapped    wrappedTools
	translated atomic.Bool // the server refused this client's handshake, and is modern
}

// Legacy returns the Open for one legacy client, which has processes of its own.
func (o *Opener) Legacy() keep.Open {
	o.stopAdvice()
	c := &legacyClient{Opener: o}
	return c.open
}

// LegacyOver returns the Open for one legacy client of a modern server that other clients use too.
func LegacyOver(server bridge.Peer) keep.Open {
	wrapped := new(wrappedTools)
	return func(ctx context.Context, unsolicited bridge.Caller, _ keep.Gate) (bridge.Conn, error) {
		return keep.Stateless(newLegacyFace(ctx, server, unsolicited, wrapped)), nil
	}
}

// open opens a process, with a translator in front if the server is believed to be only modern.
func (c *legacyClient) open(ctx context.Context, unsolicited bridge.Caller, gate keep.Gate) (bridge.Conn, error) {
	if !c.Remote {
		if err := c.awaitProbe(ctx); err != nil {
			return nil, err
		}
	}
	translated := c.translated.Load() || c.knownEra() == modernOnly
	conn, err := gate(c.dialAs(translated))(ctx, unsolicited)
	switch {
	case err != nil:
		return nil, err
	case !translated:
		return &eraWatch{conn, c, false}, nil
	case c.Remote:
		return keep.Stateless(&eraWatch{newLegacyFace(ctx, conn, unsolicited, &c.wrapped).owning(conn), c, true}), nil
	}
	return &eraWatch{newLegacyFace(ctx, mendListens(conn), unsolicited, &c.wrapped).owning(conn), c, true}, nil
}

// An eraWatch wraps a process, and ends it if it turns out to have been opened in the wrong era. Its
// conversation then opens one in the other era.
type eraWatch struct {
	bridge.Conn
	owner      *legacyClient
	translated bool
}

func (w *eraWatch) Call(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	resp, err := w.Conn.Call(ctx, req, caller)
	if req.Method() == framing.Initialize {
		return w.checkHandshake(ctx, req, resp, err)
	}
	if w.translated && w.owner.Remote && wantsSession(resp, err) && w.isOtherEra(ctx, req) {
		w.changeEra() // for the next call: this one may have run
	}
	return resp, err
}

func (w *eraWatch) checkHandshake(ctx context.Context, req, resp framing.Message, err error) (framing.Message, error) {
	o, version := w.owner, resp.Get("protocolVersion").Text()
	refused := isRefusal(resp, err) || framing.IsModernVersion(version)
	if w.translated {
		refused = err != nil && !framing.DidNotRun(err)
	}
	// A remote on the Go SDK that is only modern accepts initialize, as 2025-11-25 whatever the
	// client asked for, and refuses all that follows.
	tooLate := !w.translated && o.Remote && version > req.Get("protocolVersion").Text()
	if refused && !o.NoTranslate {
		w.Close() // the probe's process may need this one's place, port or lock
	}
	if (refused || tooLate) && w.isOtherEra(ctx, req) {
		w.changeEra()
		return framing.Message{}, ErrOtherEra
	}
	if err == nil && !refused {
		o.note(tookHandshake)
		o.noteFallBack()
	}
	return resp, err
}

func (w *eraWatch) Notify(ctx context.Context, n framing.Message) error {
	err := w.Conn.Notify(ctx, n)
	refused := n.Method() == framing.Initialized && !w.translated && isRefusal(framing.Message{}, err)
	if refused && w.owner.Remote && w.isOtherEra(ctx, n) {
		w.changeEra()
		return ErrOtherEra
	}
	return err
}

// isOtherEra reports whether the server is of another era than this process was opened in. It probes
// the server, unless the verdict already says so.
func (w *eraWatch) isOtherEra(ctx context.Context, m framing.Message) bool {
	o := w.owner
	if o.NoTranslate || ctx.Err() != nil {
		return false
	}
	found := o.knownEra()
	if w.translated || !found.speaksModern() {
		found, _ = o.findEra(ctx, probeFor(m), false) // the client gets the first failure, which says more
	}
	return found != unknown && found.speaksModern() != w.translated
}

// changeEra ends the process, so that the next is opened in the other era.
func (w *eraWatch) changeEra() {
	if !w.translated {
		w.owner.note(refusedHandshake)
	}
	w.owner.translated.Store(!w.translated)
	w.Close()
}
