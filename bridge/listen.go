package bridge

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"

	"mcp-bridge/framing"
)

// ListenResult is the response that ends a listen cleanly.
func ListenResult(id framing.JSON) framing.Message {
	return framing.NewResult(id, framing.Object("resultType", `"complete"`, "_meta", framing.Object(framing.MetaSubscription, id)))
}

// ListChanged returns the notification for one of framing.Lists.
func ListChanged(list string) framing.Message {
	return framing.NewNotification("notifications/"+list+"/list_changed", "")
}

// NewBackOff returns pauses that double with jitter from 100 ms to about longest, without end.
func NewBackOff(longest time.Duration) backoff.BackOff {
	return backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(100*time.Millisecond), backoff.WithMultiplier(2),
		backoff.WithMaxInterval(longest), backoff.WithMaxElapsedTime(0))
}

// Sleep waits for d, or returns the cause that ended ctx.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

const (
	// longestPause is between attempts that no caller waits for.
	longestPause = 15 * time.Second

	// steady is how long something must have lasted for its end not to be part of a loop.
	steady = 10 * time.Second
)

// Persist runs attempt again and again, with growing pauses, until it reports that it is
// done or ctx ends.
func Persist(ctx context.Context, attempt func() (done bool)) {
	pause := NewBackOff(longestPause)
	for start := time.Now(); !attempt(); start = time.Now() {
		if time.Since(start) > steady {
			pause.Reset()
		}
		if Sleep(ctx, pause.NextBackOff()) != nil {
			return
		}
	}
}

// KeepListening returns next with listens that outlast a lost connection or a restart.
// To listen again does no harm, so this is the one request that may be sent twice.
func KeepListening(next Peer) Peer { return keptListens{next} }

type keptListens struct{ Peer }

func (k keptListens) Call(ctx context.Context, req framing.Message, caller Caller) (resp framing.Message, err error) {
	if req.Method() != framing.Listen {
		return k.Peer.Call(ctx, req, caller)
	}
	var acknowledged atomic.Bool
	listener := OnTell(caller, func(n framing.Message) {
		if n.Method() != framing.Acknowledged || !acknowledged.Swap(true) {
			caller.Tell(n)
			return
		}
		// The client missed the gap, in which any list may have changed.
		for _, list := range framing.Lists {
			if n.Get("notifications", list+"ListChanged") == "true" {
				caller.Tell(ListChanged(list).WithMeta(framing.MetaSubscription, req.ID()))
			}
		}
	})
	Persist(ctx, func() bool {
		resp, err = k.Peer.Call(ctx, req, listener)
		return err == nil || !acknowledged.Load() || ctx.Err() != nil
	})
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return resp, err
}
