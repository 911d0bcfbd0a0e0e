package era

import (
	"context"
	"sync"
	"sync/atomic"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

// announcingChanges returns dial with each server claiming to announce changes to its lists.
// A reload may change any of them, and hosts ignore word of that from a server that has not
// said so. The Redialer and keepListening then give that word, once the new code answers.
// New code starts only when the old has gone.
func announcingChanges(dial bridge.Dial) bridge.Dial {
	var started processes
	return func(ctx context.Context, unsolicited bridge.Caller) (bridge.Conn, error) {
		if err := started.awaitEnded(ctx); err != nil {
			return nil, err
		}
		conn, err := dial(ctx, unsolicited)
		if err != nil {
			return nil, err
		}
		if p, ok := conn.(process); ok {
			started.Store(p, nil)
		}
		return announcer{conn}, nil
	}
}

// A process is a conversation that may hold a port or a lock for a while after its end.
type process interface {
	bridge.Conn
	MakeWay(context.Context) error
}

// processes has as its keys those that may not have gone yet.
type processes struct{ sync.Map }

func (ps *processes) awaitEnded(ctx context.Context) error {
	for key := range ps.Range {
		p := key.(process)
		if !wait.IsClosed(p.Done()) {
			continue
		}
		if err := p.MakeWay(ctx); err != nil {
			return err
		}
		ps.Delete(p)
	}
	return nil
}

// confirmModern fails if a process has code that was never probed, and is no longer modern. Such a
// server may well answer a modern request, with no handshake.
func (r *Router) confirmModern(ctx context.Context, conn bridge.Conn) error {
	r.mu.Lock()
	outdated := r.probedCode != nil && r.probedCode.Err() != nil
	r.mu.Unlock()
	if !outdated {
		return nil
	}
	found, _, err := r.probe(ctx, conn, framing.Message{})
	if found == legacy {
		r.note(refusedModernRequest)
		return errOtherEra
	}
	return err
}

type announcer struct{ bridge.Conn }

func (a announcer) Call(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	if req.Method() == framing.Listen {
		return a.listen(ctx, req, caller)
	}
	resp, err := a.Conn.Call(ctx, req, caller)
	if err != nil || resp.IsError() {
		return resp, err
	}
	if req.Method() == framing.Initialize || req.Method() == framing.Discover {
		resp = resp.With("capabilities", framing.WithChangingLists(resp.Get("capabilities")))
	}
	if isCacheable(req.Method()) && resp.Get("ttlMs").IsSet() {
		resp = resp.With("ttlMs", "0")
	}
	return resp, nil
}

// listen agrees to all the lists that were asked for, and stays open even if the server announces nothing.
func (a announcer) listen(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	lists := framing.ParseFilter(req.Get("notifications")).Lists
	if len(lists) == 0 {
		return a.Conn.Call(ctx, req, caller)
	}
	var acknowledged, serverAnnounces atomic.Bool
	acknowledge := func(agreed framing.Filter) {
		agreed.Lists = lists
		if acknowledged.CompareAndSwap(false, true) {
			caller.Tell(framing.Acknowledgement(req.ID(), agreed))
		}
	}
	resp, err := a.Conn.Call(ctx, req, bridge.OnTell(caller, func(n framing.Message) {
		if n.Method() != framing.Acknowledged {
			caller.Tell(n)
			return
		}
		agreed := framing.ParseFilter(n.Get("notifications"))
		serverAnnounces.Store(len(agreed.Lists) > 0 || len(agreed.URIs) > 0)
		acknowledge(agreed)
	}))
	if err != nil || resp.IsError() && resp.Code() != framing.CodeMethodNotFound {
		return resp, err
	}
	if serverAnnounces.Load() {
		return framing.Message{}, errListenLost // so it is opened again, or the server's own changes would be lost
	}
	acknowledge(framing.Filter{})
	return framing.Message{}, holdListen(ctx, a)
}
