package bridge

import (
	"context"
	"errors"
	"strings"

	"mcp-bridge/framing"
)

// maxQuestions is how many requests a server may have open.
const maxQuestions = 1024

// Receive takes a line or an event from the server. via is the exchange on whose own
// stream it came, or nil. It reports whether text looked like JSON-RPC at all.
func (l *Link) Receive(text string, via *Exchange) (understood bool) {
	for m, err := range framing.ParseAll(text) {
		if bad, ok := errors.AsType[*framing.BadMessage](err); ok {
			understood = l.Reject(bad) || understood
		} else {
			understood = true
			l.Deliver(m, via)
		}
	}
	return understood
}

// Reject fails the call or the question that a bad message belongs to. It reports
// whether the message looked like JSON-RPC.
func (l *Link) Reject(bad *framing.BadMessage) bool {
	if !bad.Request && !bad.Response {
		return false
	}
	l.log.Warn("dropped a bad message from the server", "cause", bad.Err)
	if x := l.find(bad.ID); x != nil && bad.Response {
		l.settle(x, framing.Message{}, framing.BadResponse(bad))
	} else if bad.Request && bad.ID != "" {
		l.answer(framing.NewRequest("", "").WithID(bad.ID), refuseWith(bad))
	}
	return true
}

// Deliver is Receive for a message that is already parsed.
func (l *Link) Deliver(m framing.Message, via *Exchange) {
	caller := l.unsolicited
	if via != nil {
		caller = via.caller
	}
	switch {
	case m.IsRequest():
		l.answer(m, caller.Ask)
	case m.IsNotification():
		l.route(m, caller)
	case m.ID().IsSet():
		l.takeResponse(m)
	case via != nil:
		l.settle(via, m, nil) // an error with no id, but on the request's own stream
	default:
		l.log.Warn("the server reported an error that names no request", "code", m.Code())
	}
}

func (l *Link) takeResponse(resp framing.Message) {
	if x := l.find(resp.ID()); x != nil {
		l.settle(x, resp, nil)
	} else if caller, isLate := l.cancelled.LoadAndDelete(numberOf(resp.ID())); isLate {
		caller.(Caller).Reached(Answered)
	}
}

// An asker is a Caller's Ask.
type asker func(ctx context.Context, question framing.Message) Wait

func refuseWith(err error) asker {
	return func(context.Context, framing.Message) Wait { return Refuse(err) }
}

// answer passes the server's question to ask, and sends the answer or the error back to the server.
func (l *Link) answer(question framing.Message, ask asker) {
	switch open := l.questions.count(); {
	case open >= 2*maxQuestions: // the server is not even reading our refusals
		return
	case open >= maxQuestions:
		ask = refuseWith(framing.Overloaded("%d requests to the client are open", maxQuestions))
	}
	ctx, end := l.questions.begin(l.life, question)
	await := ask(ctx, question)
	// This goroutine ends with the Link, since both of its waits do.
	go func() {
		defer end()
		resp, err := await()
		answer := Respond(ctx, question, resp, err)
		if !answer.IsResponse() || l.life.Err() != nil {
			return
		}
		if err := l.wire.Send(l.life, answer); err != nil && l.life.Err() == nil {
			l.log.Warn("could not deliver an answer to the server", "cause", err)
		}
	}()
}

// route passes a notification to the request that it names, or else to otherwise.
func (l *Link) route(n framing.Message, otherwise Caller) {
	switch subscription := n.Meta(framing.MetaSubscription); {
	case n.Method() == framing.Cancelled:
		if l.questions.cancel(n) {
			return
		}
		if x := l.find(n.Get("requestId")); x != nil && x.Request.IsListen() {
			l.settle(x, framing.ListenResult(x.id), nil)
		}
	case subscription.IsSet():
		if x := l.find(subscription); x != nil {
			x.caller.Tell(n.WithMeta(framing.MetaSubscription, x.id))
		}
	case n.Method() == framing.Progress:
		token := n.Get(framing.MetaProgress)
		l.mu.Lock()
		x := l.byToken[token.Canonical()]
		l.mu.Unlock()
		if x != nil {
			x.caller.Tell(n.With(framing.MetaProgress, x.token))
		} else if !strings.HasPrefix(token.Text(), ownTokenPrefix) {
			otherwise.Tell(n)
		}
	default:
		otherwise.Tell(n)
	}
}
