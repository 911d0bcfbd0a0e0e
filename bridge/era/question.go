package era

import (
	"context"
	"sync"

	"mcp-bridge/framing"
)

// A question is a legacy server's request that waits for a modern caller's answer.
type question struct {
	request  framing.Message
	key      string // in inputRequests, once the caller has seen it
	answered chan outcome
	live     context.Context // ends when the server withdraws it, or has its answer
	once     sync.Once
}

func newQuestion(ctx context.Context, request framing.Message) *question {
	return &question{request: request, answered: make(chan outcome, 1), live: ctx}
}

func (q *question) settle(got outcome) { q.once.Do(func() { q.answered <- got }) }

func (q *question) refuse(err error) { q.settle(outcome{err: err}) }

// answerFrom takes the answer out of a retry.
func (q *question) answerFrom(retry framing.Message) {
	if answer := retry.Get("inputResponses", q.key); answer.IsObject() {
		q.settle(outcome{resp: framing.NewResult(q.request.ID(), answer)})
	} else {
		q.refuse(framing.Errorf(framing.CodeRefused, "the client did not answer"))
	}
}

func (q *question) wait() (framing.Message, error) {
	select {
	case got := <-q.answered:
		return got.resp, got.err
	case <-q.live.Done():
		return framing.Message{}, context.Cause(q.live)
	}
}

// asInput returns a question as a value of inputRequests.
func asInput(method string, params framing.JSON) framing.JSON {
	return framing.Object("method", framing.Quote(method), "params", params.With("elicitationId", "").With("task", ""))
}

// canAnswer reports whether a client with these capabilities may be asked this.
func canAnswer(capabilities framing.JSON, question framing.Message) bool {
	switch question.Method() {
	case framing.ListRoots:
		return capabilities.Get("roots").IsSet()
	case framing.Sample:
		return capabilities.Get("sampling").IsSet()
	case framing.Elicit:
		modes := capabilities.Get("elicitation")
		if question.Get("mode").Text() == "url" {
			return modes.Get("url").IsSet()
		}
		return modes.Get("form").IsSet() || modes.IsSet() && !modes.Get("url").IsSet() // {} means forms
	}
	return false
}

func cannotAnswer(question framing.Message) error {
	return framing.Errorf(framing.CodeMethodNotFound, "the client has not declared the capability to answer %q", question.Method())
}
