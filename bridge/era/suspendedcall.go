package era

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

var errWithdrawn = framing.Errorf(framing.CodeInvalidParams,
	"the requestState has expired: the server withdrew its question, so the call was cancelled; make the call again")

// A suspendedCall is one call on a legacy server that stays open across the requests of a
// modern caller: each question ends one with input_required, and the retry resumes the call.
// It is that call's bridge.Caller.
type suspendedCall struct {
	currentRequest
	face    *modernFace
	carries unownedQuestions
	request framing.Message // the first, as the caller sent it
	life    context.Context // the call's own, which outlasts each request's
	cancel  context.CancelCauseFunc
	start   sync.Once
	asked   chan struct{} // wakes the current request

	done     chan struct{} // closed once the two below are set
	response framing.Message
	err      error

	questionsMu sync.Mutex
	questions   []*question // that have no answer yet
	lastKey     int
}

func (f *modernFace) newSuspendedCall(ctx context.Context, req framing.Message) *suspendedCall {
	c := &suspendedCall{face: f, carries: f.carriedBy(ctx), request: req, asked: make(chan struct{}, 1), done: make(chan struct{})}
	c.life, c.cancel = context.WithCancelCause(context.WithoutCancel(ctx)) // closing the conversation ends the call too
	return c
}

// serve handles one request of the caller: the first, or a retry.
func (c *suspendedCall) serve(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	c.attach(req, caller)
	defer c.detach()
	resumed := c.passOnAnswers(req.Get("inputResponses"))
	if resumed {
		caller.Reached(bridge.Sent)
	}
	for !wait.IsClosed(c.done) {
		// Questions that are already waiting go first: the server may need its roots to run the call.
		c.carryWaiting()
		if inputs := c.inputRequests(); inputs != "" {
			return c.suspend(ctx, req, inputs)
		}
		c.start.Do(func() { c.face.workers.Go(c.run) })
		select {
		case <-c.done:
		case <-c.asked:
		case q := <-c.carries:
			c.add(q)
		case <-ctx.Done():
			c.abort(context.Cause(ctx))
		}
	}
	c.releaseQuestions()
	return c.response, c.err
}

// run makes the call on the server, in a goroutine of its own. The caller's last request waits for it
// to end, or else abort does, or it ends with the conversation.
func (c *suspendedCall) run() {
	defer close(c.done)
	defer c.cancel(nil)
	c.response, c.err = c.face.turns.Call(c.life, c.request, c)
}

func (c *suspendedCall) suspend(ctx context.Context, req framing.Message, inputs framing.JSON) (framing.Message, error) {
	state, err := c.face.suspended.put(ctx, c)
	if err != nil {
		c.abort(err)
		return framing.Message{}, err
	}
	return framing.InputRequired(req, inputs, framing.Quote(state)), nil
}

// abort cancels the call at the server, and waits until that is on its way.
func (c *suspendedCall) abort(cause error) {
	c.cancel(cause)
	c.start.Do(func() {
		c.err = framing.NotSent(cause)
		close(c.done)
	})
	<-c.done
	c.releaseQuestions()
}

// Ask implements bridge.Caller.
func (c *suspendedCall) Ask(ctx context.Context, request framing.Message) bridge.Wait {
	if !framing.CanAnswer(c.request.Meta(framing.MetaCapabilities), request) {
		return bridge.Refuse(framing.Undeclared(request))
	}
	q := newQuestion(ctx, request)
	c.add(q)
	return q.wait
}

func (c *suspendedCall) add(q *question) {
	c.questionsMu.Lock()
	defer c.questionsMu.Unlock()
	c.questions = append(c.questions, q)
	wait.Wake(c.asked)
}

func (c *suspendedCall) carryWaiting() {
	for len(c.carries) > 0 {
		select {
		case q := <-c.carries:
			c.add(q)
		default:
		}
	}
}

// passOnAnswers gives the server a retry's answers, and reports whether there were any. A question that
// is left is asked again.
func (c *suspendedCall) passOnAnswers(answers framing.JSON) bool {
	c.questionsMu.Lock()
	defer c.questionsMu.Unlock()
	var left []*question
	for _, q := range c.questions {
		if answer := answers.Get(q.key); q.key != "" && answer.IsObject() {
			q.answer(answer)
		} else {
			left = append(left, q)
		}
	}
	answered := len(left) < len(c.questions)
	c.questions = left
	return answered
}

// inputRequests returns the open questions for the caller, or nothing.
func (c *suspendedCall) inputRequests() framing.JSON {
	c.questionsMu.Lock()
	defer c.questionsMu.Unlock()
	c.questions = slices.DeleteFunc(c.questions, (*question).isWithdrawn)
	var pairs []framing.JSON
	for _, q := range c.questions {
		if q.key == "" {
			c.show(q)
		}
		pairs = append(pairs, framing.JSON(q.key), asInput(q.request.Method(), q.request.Get()))
	}
	if pairs == nil {
		return ""
	}
	return framing.Object(pairs...)
}

// show gives a question its key in inputRequests. If the server later withdraws a question of this
// call's own, the call is cancelled, since it would go on with no client attending to it.
func (c *suspendedCall) show(q *question) {
	c.lastKey++
	q.key = "q" + strconv.Itoa(c.lastKey)
	if q.carried {
		return
	}
	context.AfterFunc(q.live, func() {
		c.questionsMu.Lock()
		unanswered := slices.Contains(c.questions, q)
		c.questionsMu.Unlock()
		if unanswered && errors.Is(context.Cause(q.live), bridge.ErrCancelled) {
			c.cancel(errWithdrawn)
		}
	})
}

// releaseQuestions lets go of the questions that are left when the call is over.
func (c *suspendedCall) releaseQuestions() {
	c.questionsMu.Lock()
	defer c.questionsMu.Unlock()
	for _, q := range c.questions {
		switch {
		case q.carried:
			c.carries.keep(q)
		case c.err == nil: // a call that finished without the answer did not own the question
			c.face.unowned.keep(q)
		default:
			q.refuse(c.err)
		}
	}
	c.questions = nil
}
