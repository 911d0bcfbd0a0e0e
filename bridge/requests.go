package bridge

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"mcp-bridge/framing"
)

// ErrCancelled is inside the cause of a request that its sender took back. Such a request
// gets no answer.
var ErrCancelled = errors.New("cancelled by the caller")

// openRequests holds the requests that one side has open, so that a later message can end one by its id.
type openRequests struct {
	mu   sync.Mutex
	byID map[framing.JSON][]*openRequest // some clients reuse one that is still open
	size int                             // of all the lists in byID
}

type openRequest struct {
	cancel   context.CancelCauseFunc
	isListen bool
}

// begin returns the context of a request. Its end must be called.
func (o *openRequests) begin(ctx context.Context, req framing.Message) (_ context.Context, end func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	id, self := req.ID().Canonical(), &openRequest{cancel, req.IsListen()}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.byID == nil {
		o.byID = map[framing.JSON][]*openRequest{}
	}
	o.byID[id] = append(o.byID[id], self)
	o.size++
	return ctx, func() {
		cancel(nil)
		o.mu.Lock()
		defer o.mu.Unlock()
		o.size--
		if same := o.byID[id]; len(same) == 1 {
			delete(o.byID, id)
		} else {
			o.byID[id] = slices.DeleteFunc(same, func(other *openRequest) bool { return other == self })
		}
	}
}

func (o *openRequests) count() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.size
}

// cancel acts on notifications/cancelled, and reports whether it named an open request.
func (o *openRequests) cancel(n framing.Message) bool {
	return o.end(n.Get("requestId"), cancelledBy{n})
}

// end leaves alone an id that fits several requests.
func (o *openRequests) end(id framing.JSON, cause error) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	same := o.byID[id.Canonical()]
	if len(same) == 1 {
		same[0].cancel(cause)
	}
	return len(same) > 0
}

func (o *openRequests) all() []*openRequest {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Concat(slices.Collect(maps.Values(o.byID))...)
}

// cancelledBy keeps the notification, so that its reason and any other fields cross.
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
	case framing.CodeOf(err) == framing.CodeStateLost:
		return framing.ToolError(req, err)
	}
	return framing.NewError(req.ID(), err)
}
