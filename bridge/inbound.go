package bridge

import (
	"context"
	"errors"
	"slices"
	"sync"

	"mcp-bridge/framing"
)

// ErrCancelled is inside the cause of a request that its sender took back. Such a request
// gets no answer.
var ErrCancelled = errors.New("cancelled by the caller")

// inbound holds the open requests that the other side sent, so that it can cancel them.
type inbound struct {
	mu   sync.Mutex
	open map[framing.JSON][]*inboundRequest // by id; some clients reuse one that is still open
	size int                                // of all the lists in open
}

type inboundRequest struct {
	cancel   context.CancelCauseFunc
	isListen bool
}

// begin registers a request, and returns its context. The caller must call end.
func (in *inbound) begin(ctx context.Context, req framing.Message) (_ context.Context, end func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	id, self := req.ID().Canonical(), &inboundRequest{cancel, req.IsListen()}
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.open == nil {
		in.open = map[framing.JSON][]*inboundRequest{}
	}
	in.open[id] = append(in.open[id], self)
	in.size++
	return ctx, func() {
		cancel(nil)
		in.mu.Lock()
		defer in.mu.Unlock()
		in.size--
		if same := in.open[id]; len(same) == 1 {
			delete(in.open, id)
		} else {
			in.open[id] = slices.DeleteFunc(same, func(other *inboundRequest) bool { return other == self })
		}
	}
}

func (in *inbound) count() int {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.size
}

// cancel acts on notifications/cancelled, and reports whether it named an open request.
func (in *inbound) cancel(n framing.Message) bool {
	return in.end(n.Get("requestId"), cancelledBy{n})
}

// end cancels the open request with this id, and reports whether the id is in use. If several requests
// share the id, it cancels none.
func (in *inbound) end(id framing.JSON, cause error) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	same := in.open[id.Canonical()]
	if len(same) == 1 {
		same[0].cancel(cause)
	}
	return len(same) > 0
}

func (in *inbound) endListens(cause error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, same := range in.open {
		for _, req := range same {
			if req.isListen {
				req.cancel(cause)
			}
		}
	}
}

// cancelledBy is the cause of a cancellation. It keeps the notification, so that its reason and any
// other fields are passed on.
type cancelledBy struct{ notification framing.Message }

func (cancelledBy) Error() string { return ErrCancelled.Error() }
func (cancelledBy) Unwrap() error { return ErrCancelled }

// cancellation returns the notification that cancels request id for the given cause.
func cancellation(id framing.JSON, cause error) framing.Message {
	if by, ok := errors.AsType[cancelledBy](cause); ok {
		return by.notification.With("requestId", id)
	}
	return framing.NewNotification(framing.Cancelled, framing.Object("requestId", id, "reason", framing.Quote(cause.Error())))
}

// Respond returns what the sender of req gets for the outcome of a call made under ctx:
// the response, the bridge's error, or the zero Message if the sender cancelled.
func Respond(ctx context.Context, req, resp framing.Message, err error) framing.Message {
	switch {
	case errors.Is(context.Cause(ctx), ErrCancelled):
		return framing.Message{}
	case err == nil:
		return resp.WithID(req.ID())
	case req.IsListen() && errors.Is(err, ErrShutdown):
		return framing.ListenResult(req.ID())
	case req.Method() == framing.CallTool && (framing.CodeOf(err) == framing.CodeStateLost || framing.CodeOf(err) == framing.CodeToolChanged):
		return framing.ToolError(req, err)
	}
	return framing.NewError(req.ID(), err)
}
