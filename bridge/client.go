package bridge

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"mcp-bridge/framing"
)

// A ClientEnd is our end of a conversation with a client that cancels by notification and
// may be asked questions: one on stdio, or in a legacy HTTP session. This file takes what
// the client sends, and ask.go puts questions to it.
type ClientEnd struct {
	Load *Load
	Log  *slog.Logger

	calls        inbound
	questions    sync.Map              // number → chan answer; whoever takes a question out settles it
	lastQuestion atomic.Int64          // the number of the latest question
	left         atomic.Pointer[error] // why the client can answer no more; nil while it can
}

// A Route picks the Peer for a request or a notification, or refuses it. It does not block.
type Route func(m framing.Message) (Peer, error)

// A Job is the part of a message's handling that may block. It must be called, once. It
// returns the response, which is the zero Message if there is none to send, and the error
// that kept the message from the server or its response from us.
type Job func() (framing.Message, error)

// Accept does the part of a message's handling that must happen in the order of arrival, and returns
// the rest as a Job. For an answer or a cancellation nothing is left, and it returns nil.
func (c *ClientEnd) Accept(ctx context.Context, m framing.Message, route Route, caller Caller) Job {
	switch {
	case m.IsResponse():
		c.settle(m.ID().Int(), answer{response: m})
		return nil
	case m.IsNotification() && m.Method() == framing.Cancelled:
		c.calls.cancel(m)
		return nil
	}
	leave, err := c.Load.Admit(m.IsListen())
	if err != nil {
		return c.refuse(m, err)
	}
	server, err := route(m)
	if err != nil {
		leave()
		return c.refuse(m, err)
	}
	if m.IsNotification() {
		return func() (framing.Message, error) {
			defer leave()
			err := server.Notify(ctx, m)
			if err != nil && ctx.Err() == nil {
				c.Log.Warn("could not deliver a notification", "method", m.Method(), "cause", err)
			}
			return framing.Message{}, err
		}
	}
	ctx, end := c.calls.begin(WithArrival(ctx, m), m)
	return func() (framing.Message, error) {
		// The request's place in the Load and its id are freed before the client gets the response.
		defer leave()
		defer end()
		resp, err := server.Call(ctx, m, caller)
		if err != nil && ctx.Err() == nil && framing.CodeOf(err) == framing.CodeUnavailable {
			// Log the cause, since many clients show only that the server failed. One line is enough:
			// any later lines quote what is on stderr already.
			cause, _, _ := strings.Cut(err.Error(), "\n")
			c.Log.Warn("a request failed", "method", m.Method(), "cause", cause)
		}
		return Respond(ctx, m, resp, err), err
	}
}

func (c *ClientEnd) refuse(m framing.Message, err error) Job {
	var resp framing.Message
	if m.IsRequest() {
		resp = framing.NewError(m.ID(), err)
	} else {
		c.Log.Warn("dropped a notification", "method", m.Method(), "cause", err)
	}
	return func() (framing.Message, error) { return resp, err }
}

// AcceptBatch is like Accept, for a JSON-RPC batch. The function that it returns runs the jobs, and
// gives the array of responses, or "" if there are none.
func (c *ClientEnd) AcceptBatch(ctx context.Context, batch string, route Route, caller Caller) func() framing.JSON {
	var responses []framing.JSON
	var jobs []Job
	for m, err := range framing.ParseAll(batch) {
		if bad, ok := errors.AsType[*framing.BadMessage](err); ok {
			responses = append(responses, framing.JSON(c.Reject(bad).String()))
		} else if job := c.Accept(ctx, m, route, caller); job != nil {
			jobs = append(jobs, job)
		}
	}
	return func() framing.JSON {
		responses = append(responses, runAll(jobs)...)
		if len(responses) == 0 {
			return ""
		}
		return framing.Array(responses...)
	}
}

// runAll runs jobs side by side, and returns the responses of those that have one.
func runAll(jobs []Job) []framing.JSON {
	responses := make([]framing.JSON, len(jobs))
	var running sync.WaitGroup
	for i, job := range jobs {
		running.Go(func() {
			resp, _ := job()
			responses[i] = framing.JSON(resp.String())
		})
	}
	running.Wait()
	return slices.DeleteFunc(responses, func(resp framing.JSON) bool { return resp == "" })
}

// Reject returns the error response for a bad message. If the message was an answer, its question fails. The
// error then has no id, since the client would take it for the response to one of its own calls.
func (c *ClientEnd) Reject(bad *framing.BadMessage) framing.Message {
	if !bad.Response {
		return framing.NewError(bad.ID, bad)
	}
	c.settle(bad.ID.Int(), answer{err: bad})
	return framing.NewError("", bad)
}

// End ends the client's open request id with cause.
func (c *ClientEnd) End(id framing.JSON, cause error) { c.calls.end(id, cause) }

// Leave notes that the client will send nothing more. It ends the listens, and fails the open
// questions and all later ones with cause. Other calls may still finish.
func (c *ClientEnd) Leave(cause error) {
	c.calls.endListens(ErrShutdown)
	c.left.Store(&cause)
	c.FailQuestions(cause)
}
