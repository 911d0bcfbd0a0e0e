package bridge

import (
	"context"
	"sync/atomic"

	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

// KeepListening returns next with each subscriptions/listen outlasting a lost connection or a
// restart. To listen again does no harm, so this is the one request that may be sent twice.
// reloads is as for a Redialer.
func KeepListening(next Peer, reloads *wait.Signal) Peer { return keptListens{next, reloads} }

type keptListens struct {
	Peer
	reloads *wait.Signal
}

func (k keptListens) Call(ctx context.Context, req framing.Message, caller Caller) (resp framing.Message, err error) {
	if req.Method() != framing.Listen {
		return k.Peer.Call(ctx, req, caller)
	}
	var acknowledged atomic.Bool
	listener := OnTell(caller, func(n framing.Message) {
		if n.Method() != framing.Acknowledged || acknowledged.CompareAndSwap(false, true) {
			caller.Tell(n)
			return
		}
		// The client missed the gap, in which any list may have changed.
		for _, list := range framing.ParseFilter(n.Get("notifications")).Lists {
			caller.Tell(framing.ListChanged(list).WithMeta(framing.MetaSubscription, req.ID()))
		}
	})
	wait.Persist(ctx, k.reloads, func() (done bool) {
		refusedBefore := resp.IsError()
		resp, err = k.Peer.Call(ctx, req, listener)
		// A first refusal may come from a server that has changed its era, and is now known to have.
		goOn := err != nil || resp.IsError() && !refusedBefore
		return !goOn || !acknowledged.Load() || ctx.Err() != nil
	})
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return resp, err
}
