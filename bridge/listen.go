package bridge

import (
	"context"
	"sync/atomic"

	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

// A LastingListen is a subscriptions/listen that is opened again when it ends, so that its caller sees
// one unbroken stream. Unlike a call, a listen is safe to send twice.
type LastingListen struct {
	Request framing.Message
	Send    func(ctx context.Context, req framing.Message, caller Caller) (framing.Message, error)

	// IsFinal decides whether an attempt with this outcome is the last. acknowledged says
	// whether the server has agreed to any attempt so far.
	IsFinal func(resp framing.Message, err error, acknowledged bool) bool

	// Retry, if set, fires when the pause before the next attempt should end.
	Retry *wait.Signal
}

// Run listens until ctx ends or an attempt is final, and returns that attempt's outcome.
func (l LastingListen) Run(ctx context.Context, caller Caller) (resp framing.Message, err error) {
	var acknowledged atomic.Bool
	listener := OnTell(caller, func(n framing.Message) {
		repeated := n.Method() == framing.Acknowledged && acknowledged.Swap(true)
		if !repeated {
			caller.Tell(n)
			return
		}
		// Any list may have changed between the two attempts.
		for _, list := range framing.ParseFilter(n.Get("notifications")).Lists {
			caller.Tell(framing.ListChanged(list).WithMeta(framing.MetaSubscription, l.Request.ID()))
		}
	})
	wait.Persist(ctx, l.Retry, func() (done bool) {
		resp, err = l.Send(ctx, l.Request, listener)
		return l.IsFinal(resp, err, acknowledged.Load()) || ctx.Err() != nil
	})
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return resp, err
}
