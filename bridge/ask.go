package bridge

import (
	"context"

	"mcp-bridge/framing"
)

type answer struct {
	response framing.Message
	err      error
}

// Ask does the work of Caller.Ask. It sends the question through send, which must not block.
func (c *ClientEnd) Ask(ctx context.Context, question framing.Message, send func(framing.Message)) Wait {
	number, answered := c.lastQuestion.Add(1), make(chan answer, 1)
	c.questions.Store(number, answered) // first, so that a Leave after the next line finds it
	if cause := c.left.Load(); cause != nil {
		c.questions.Delete(number)
		return Refuse(*cause)
	}
	send(question.WithID(framing.Int(number)))
	return func() (framing.Message, error) {
		stop := context.AfterFunc(ctx, func() {
			wasOpen := c.settle(number, answer{err: context.Cause(ctx)})
			if wasOpen {
				send(cancellation(framing.Int(number), context.Cause(ctx)))
			}
		})
		defer stop()
		got := <-answered
		if got.err != nil {
			return framing.Message{}, got.err
		}
		return got.response.WithID(question.ID()), nil
	}
}

// FailQuestions fails the open questions with cause.
func (c *ClientEnd) FailQuestions(cause error) {
	for number := range c.questions.Range {
		c.settle(number.(int64), answer{err: cause})
	}
}

func (c *ClientEnd) settle(number int64, got answer) (wasOpen bool) {
	answered, wasOpen := c.questions.LoadAndDelete(number)
	if wasOpen {
		answered.(chan answer) <- got
	}
	return wasOpen
}
