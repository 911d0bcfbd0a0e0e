package era

import (
	"context"
	"strconv"
	"sync/atomic"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
)

// A legacyEnd is the part of a modernFace that is next to the server. It removes from each request
// what only the modern era has, and handles the server's messages that go to no call.
type legacyEnd struct {
	bridge.Peer
	listens      *clientListens
	capabilities framing.JSON // the client's capabilities, as the server was told them
	lastToken    atomic.Int64
}

func (e *legacyEnd) Call(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	return e.Peer.Call(ctx, e.toLegacy(req), e.screen(caller))
}

func (e *legacyEnd) Notify(ctx context.Context, n framing.Message) error {
	return e.Peer.Notify(ctx, e.toLegacy(n))
}

// toLegacy removes the modern era's fields from req. It also replaces the progress token with one that
// no other caller has had.
func (e *legacyEnd) toLegacy(req framing.Message) framing.Message {
	if req.Meta(framing.MetaProgress).IsSet() {
		req = req.WithMeta(framing.MetaProgress, framing.Quote("call-"+strconv.FormatInt(e.lastToken.Add(1), 10)))
	}
	if req.MayAsk() {
		req = req.With("inputResponses", "", "requestState", "", "task", "")
	}
	return req.WithoutModernMeta()
}

func (e *legacyEnd) screen(caller bridge.Caller) bridge.Caller { return screened{caller, e} }

type screened struct {
	bridge.Caller
	end *legacyEnd
}

func (s screened) Tell(n framing.Message) {
	switch {
	case n.Method() == framing.ResourceUpdated || framing.ChangedList(n) != "":
		s.end.listens.tell(n)
	case n.Method() == "notifications/elicitation/complete" || n.Method() == "notifications/tasks/status":
		// The modern era has neither.
	default:
		s.Caller.Tell(n)
	}
}

func (s screened) Ask(ctx context.Context, request framing.Message) bridge.Wait {
	switch {
	case request.Method() == framing.Ping:
		return func() (framing.Message, error) { return framing.NewResult(request.ID(), "{}"), nil }
	case !framing.CanAnswer(s.end.capabilities, request):
		return bridge.Refuse(framing.Undeclared(request))
	}
	return s.Caller.Ask(ctx, request)
}
