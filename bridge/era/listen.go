package era

import (
	"context"
	"sync/atomic"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

// keepListening makes a subscriptions/listen outlast a lost connection, a restart or a change of
// era. To listen again does no harm, so it may be sent twice.
func (r *Router) keepListening(ctx context.Context, req framing.Message, caller bridge.Caller) (resp framing.Message, err error) {
	var acknowledged atomic.Bool
	listener := bridge.OnTell(caller, func(n framing.Message) {
		repeated := n.Method() == framing.Acknowledged && acknowledged.Swap(true)
		if !repeated {
			caller.Tell(n)
			return
		}
		// The client missed the gap, in which any list may have changed.
		for _, list := range framing.ParseFilter(n.Get("notifications")).Lists {
			caller.Tell(framing.ListChanged(list).WithMeta(framing.MetaSubscription, req.ID()))
		}
	})
	wait.Persist(ctx, r.Reloads, func() (done bool) {
		refusedBefore := resp.IsError()
		resp, err = r.callOnce(ctx, req, listener)
		// A first refusal may come from a server that has changed its era, and is now known to have.
		goOn := err != nil || resp.IsError() && !refusedBefore
		return !goOn || !acknowledged.Load() || ctx.Err() != nil
	})
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return resp, err
}
