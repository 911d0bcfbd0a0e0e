package bridge

import (
	"context"
	"sync"

	"mcp-bridge/framing"
)

// outbound holds the questions that a client has yet to answer.
type outbound struct {
	mu     sync.Mutex
	lastID int64
	open   map[int64]chan<- answer // whoever takes a question out settles it
	closed error                   // why the client can answer no more
}

type answer struct {
	response framing.Message
	err      error
}

// Ask is Caller.Ask, through send, which must not block.
func (c *ClientEnd) Ask(ctx context.Context, question framing.Message, send func(framing.Message)) Wait {
	answered := make(chan answer, 1)
	number, err := c.questions.expect(answered)
	if err != nil {
		return Refuse(err)
	}
	send(question.WithID(framing.Int(number)))
	return func() (framing.Message, error) {
		stop := context.AfterFunc(ctx, func() {
			if c.questions.settle(number, answer{err: context.Cause(ctx)}) {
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
func (c *ClientEnd) FailQuestions(cause error) { c.questions.fail(cause) }

func (o *outbound) expect(answered chan<- answer) (number int64, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed != nil {
		return 0, o.closed
	}
	if o.open == nil {
		o.open = map[int64]chan<- answer{}
	}
	o.lastID++
	o.open[o.lastID] = answered
	return o.lastID, nil
}

// settle reports whether the question was still open.
func (o *outbound) settle(number int64, got answer) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	answered, open := o.open[number]
	if open {
		delete(o.open, number)
		answered <- got
	}
	return open
}

func (o *outbound) fail(cause error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, answered := range o.open {
		answered <- answer{err: cause}
	}
	clear(o.open)
}

func (o *outbound) close(cause error) {
	o.mu.Lock()
	o.closed = cause
	o.mu.Unlock()
	o.fail(cause)
}
