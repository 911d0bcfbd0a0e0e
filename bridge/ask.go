package bridge

import (
	"context"
	"errors"

	"mcp-bridge/framing"
)

// An answer is the cause that ends a question from the client's side. Any other cause is the
// asker's, and the client has to be told of it.
type answer struct {
	response framing.Message
	err      error // in place of a response
}

func (answer) Error() string { return "the question is settled" }

// Ask is Caller.Ask, through send, which must not block.
func (c *ClientEnd) Ask(ctx context.Context, question framing.Message, send func(framing.Message)) Wait {
	id := framing.Int(c.lastID.Add(1))
	ctx, end := c.questions.begin(ctx, question.WithID(id))
	if cause := c.left.Load(); cause != nil { // only after begin, or a Leave in between would miss it
		end()
		return Refuse(*cause)
	}
	send(question.WithID(id))
	return func() (framing.Message, error) {
		defer end()
		<-ctx.Done()
		got, settled := errors.AsType[answer](context.Cause(ctx))
		if !settled {
			send(cancellation(id, context.Cause(ctx)))
			return framing.Message{}, context.Cause(ctx)
		}
		if got.err != nil {
			return framing.Message{}, got.err
		}
		return got.response.WithID(question.ID()), nil
	}
}

// FailQuestions fails the open questions with cause.
func (c *ClientEnd) FailQuestions(cause error) {
	for _, question := range c.questions.all() {
		question.cancel(answer{err: cause})
	}
}
