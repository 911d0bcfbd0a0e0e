package keep

// A new process may have other lists than the last. Hosts ignore word of that from a server that has
// not promised it, so where such changes are to be expected, the bridge makes the promise itself.

import (
	"cmp"
	"context"
	"sync/atomic"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

var errListenEnded = framing.Errorf(framing.CodeUnavailable, "the server ended the listen")

// announcingChanges returns the response to an opening request, with each list promising to announce its changes.
func announcingChanges(req, resp framing.Message) framing.Message {
	isOpening := req.Method() == framing.Initialize || req.Method() == framing.Discover
	if !isOpening || !resp.IsResponse() || resp.IsError() {
		return resp
	}
	return resp.With("capabilities", framing.WithChangingLists(resp.Get("capabilities")))
}

// withoutCaching keeps a modern client from using a result after the code has changed.
func withoutCaching(req, resp framing.Message) framing.Message {
	if framing.IsCacheable(req.Method()) && resp.Get("ttlMs").IsSet() {
		return resp.With("ttlMs", "0")
	}
	return resp
}

// A listListen is a modern listen in which the bridge agrees to all the lists that were asked for.
// It is the Caller that the server gets.
type listListen struct {
	bridge.Caller
	req             framing.Message
	lists           []string
	acknowledged    atomic.Bool
	serverAnnounces atomic.Bool // it has agreed to something itself
}

func (l *listListen) acknowledge(agreed framing.Filter) {
	agreed.Lists = l.lists
	if l.acknowledged.CompareAndSwap(false, true) {
		l.Caller.Tell(framing.Acknowledgement(l.req.ID(), agreed))
	}
}

func (l *listListen) Tell(n framing.Message) {
	if n.Method() != framing.Acknowledged {
		l.Caller.Tell(n)
		return
	}
	agreed := framing.ParseFilter(n.Get("notifications"))
	l.serverAnnounces.Store(len(agreed.Lists) > 0 || len(agreed.URIs) > 0)
	l.acknowledge(agreed)
}

// listenForLists keeps the promise to a modern client. The listen lasts as long as the process, even if
// the server announces nothing. Its end is an error, so it is opened again, and that announces every list.
func (c *Conversation) listenForLists(ctx context.Context, req framing.Message, caller bridge.Caller) (resp framing.Message, err error) {
	l := &listListen{Caller: caller, req: req, lists: framing.ParseFilter(req.Get("notifications")).Lists}
	if len(l.lists) == 0 {
		return c.call(ctx, req, caller)
	}
	err = c.use(ctx, req, func(p *process) error {
		resp, err = l.run(ctx, p)
		return err
	})
	return resp, err
}

func (l *listListen) run(ctx context.Context, p *process) (framing.Message, error) {
	resp, err := p.Call(ctx, l.req, l)
	if err != nil || resp.IsError() && resp.Code() != framing.CodeMethodNotFound {
		return resp, err
	}
	if l.serverAnnounces.Load() { // to hold it now would lose the server's own changes
		return framing.Message{}, errListenEnded
	}
	l.acknowledge(framing.Filter{})
	return framing.Message{}, cmp.Or[error](wait.For(ctx, p.Done()), errListenEnded)
}
