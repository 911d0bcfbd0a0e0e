package era

import (
	"context"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
)

// A question is a legacy server's request that waits for a modern caller's answer.
type question struct {
	request framing.Message
	live    context.Context // ends when the server withdraws it, or has its answer
	settled chan bridge.Wait

	key     string // in inputRequests, once the caller has seen it
	carried bool   // it belongs to no call; the call that holds it only takes it to the client
}

func newQuestion(ctx context.Context, request framing.Message) *question {
	return &question{request: request, live: ctx, settled: make(chan bridge.Wait, 1)}
}

// answer and refuse settle the question. Whoever holds it calls one of them, once.
func (q *question) answer(result framing.JSON) {
	q.settled <- func() (framing.Message, error) { return framing.NewResult(q.request.ID(), result), nil }
}

func (q *question) refuse(err error) { q.settled <- bridge.Refuse(err) }

func (q *question) isWithdrawn() bool { return q.live.Err() != nil }

// wait is the question's bridge.Wait.
func (q *question) wait() (framing.Message, error) {
	select {
	case outcome := <-q.settled:
		return outcome()
	case <-q.live.Done():
		return framing.Message{}, context.Cause(q.live)
	}
}

// asInput returns a question as a value of inputRequests.
func asInput(method string, params framing.JSON) framing.JSON {
	params = params.Or("{}") // the Go SDK cannot read a question that has none
	return framing.Object("method", framing.Quote(method), "params", params.With("elicitationId", "").With("task", ""))
}
