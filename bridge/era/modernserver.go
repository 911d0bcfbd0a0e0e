package era

import (
	"context"
	"log/slog"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
)

func (r *Router) newModernServer(ctx context.Context) bridge.Conn {
	home := new(bridge.Relay)
	return r.modernServerOn(bridge.Redial(ctx, r.Dial, home, func() bool { return false }), home)
}

// modernServerOn returns the conversation of modern clients with a modern server. It
// translates nothing.
func (r *Router) modernServerOn(conn bridge.Conn, home *bridge.Relay) bridge.Conn {
	if r.OneClient {
		home.Attach(bridge.Nobody) // over HTTP, all that the server says has an owner
		return bridge.WrapConn(conn, bridge.KeepListening(conn))
	}
	child := &modernChild{Peer: conn, owners: newOwners()}
	home.Attach(bridge.OnTell(bridge.Nobody, func(n framing.Message) { tellOwner(child.owners, n, r.Log) }))
	return bridge.WrapConn(conn, bridge.KeepListening(mendListens(child)))
}

// A modernChild notes which calls are open, since over stdio a log message names none.
type modernChild struct {
	bridge.Peer
	owners *owners
}

func (c *modernChild) Call(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	if req.Method() == framing.Listen {
		return c.Peer.Call(ctx, req, caller)
	}
	self := &suspect{mute: true, silent: !req.Meta(framing.MetaLogLevel).IsSet(), tell: caller.Tell}
	c.owners.join(self)
	defer c.owners.leaveAfter(ctx, self)
	return c.Peer.Call(ctx, req, caller)
}

// tellOwner passes a notification to the one call that can have caused it. A log message
// with no single owner goes to the bridge's own log.
func tellOwner(owners *owners, n framing.Message, log *slog.Logger) {
	isLog := n.Method() == framing.Log
	if n.Method() == framing.Progress || owners.tellSole(n, isLog) || !isLog {
		return
	}
	data := string(n.Get("data"))
	log.Info("server log", "severity", n.Get("level").Text(), "logger", n.Get("logger").Text(), "data", data[:min(len(data), 4096)])
}

// leaveAfter takes a call off the list, but one that was cancelled only after a while.
func (o *owners) leaveAfter(ctx context.Context, s *suspect) {
	if ctx.Err() == nil {
		o.leave(s, true)
		return
	}
	o.cancel(s)
	time.AfterFunc(afterCancel, func() { o.leave(s, false) })
}
