package bridge

import (
	"context"
	"sync/atomic"

	"mcp-bridge/framing"
)

// A Moment is a position in the order of events in this process. Unlike times, no two Moments are equal.
type Moment int64

var lastMoment atomic.Int64

// Now returns a Moment that is later than all before it.
func Now() Moment { return Moment(lastMoment.Add(1)) }

// An Arrival says when a client's request reached the bridge. The request may then wait in a queue, a
// guard or a retry. Whatever the client learns meanwhile cannot have influenced the request.
type Arrival struct {
	At Moment

	// ListsTools says that the client sent tools/list. A guard may also list, under the context of a call.
	ListsTools bool
}

type arrivalKey struct{}

// WithArrival records that req has arrived just now.
func WithArrival(ctx context.Context, req framing.Message) context.Context {
	return context.WithValue(ctx, arrivalKey{}, &Arrival{Now(), req.Method() == framing.ListTools})
}

// Backdate says that the request under ctx only continues one that arrived earlier, as a retry with
// an approval does. Nothing else may use ctx meanwhile.
func Backdate(ctx context.Context, to Moment) {
	if arrival, ok := ctx.Value(arrivalKey{}).(*Arrival); ok {
		arrival.At = to
	}
}

// ArrivalOf returns the arrival of the request that ctx belongs to. A request that the bridge makes
// for itself counts as arriving now.
func ArrivalOf(ctx context.Context) Arrival {
	if arrival, ok := ctx.Value(arrivalKey{}).(*Arrival); ok {
		return *arrival
	}
	return Arrival{At: Now()}
}
