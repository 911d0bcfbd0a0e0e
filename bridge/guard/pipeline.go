package guard

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
)

// A step is one thing that a guard does. A request meets the steps in order until one of them
// answers it, or else the server does. The answer goes back through the steps that it passed.
type step struct {
	method string                             // the requests that it sees; "" is all
	before func(context.Context, *call) error // may edit the request, or answer: with an error, or in resp
	after  func(context.Context, *call)       // may edit the answer
}

func (s step) sees(c *call) bool { return s.method == "" || s.method == c.req.Method() }

// A call is one request in the pipeline, with what steps have found out about it.
type call struct {
	pipeline *pipeline
	req      framing.Message
	caller   bridge.Caller
	resp     framing.Message // the answer, with err
	err      error

	// From the lookup, for the steps after it.
	tool            *tool
	key             framing.JSON // the idempotency key, under --dedupe
	serverArguments framing.JSON // without that key, unless the tool declares it

	approved bool         // a person allowed it in an earlier round
	repeat   bool         // --dedupe answered from another call
	auditID  framing.JSON // pairs the call's two audit records
	began    time.Time    // for the audit
}

func (c *call) answered() bool  { return c.err != nil || c.resp.IsResponse() }
func (c *call) succeeded() bool { return c.err == nil && !c.resp.IsError() }

func (c *call) foundToolChanged() bool {
	return c.err != nil && framing.CodeOf(c.err) == framing.CodeToolChanged
}

// withhold replaces the answer with an error.
func (c *call) withhold(err error) { c.resp, c.err = framing.Message{}, err }

// A pipeline is the guards in front of the modern side, or of one legacy conversation.
type pipeline struct {
	steps    []step
	server   bridge.Peer
	tools    *catalogue
	log      *slog.Logger
	declared atomic.Value // the capabilities in a legacy client's initialize, as framing.JSON
}

func (p *pipeline) Call(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	if method := guardedMethod(req); method != "" && method != req.Method() {
		return framing.Message{}, framing.Errorf(framing.CodeMethodNotFound, "the method must be spelled %q", method)
	}
	if req.Method() == framing.Initialize {
		p.declared.Store(req.Get("capabilities").Clone())
	}
	resp, err := p.run(ctx, p.steps, req, caller)
	if _, ok := errors.AsType[advice](err); ok {
		return framing.ToolError(req, err), nil
	}
	return resp, err
}

// run takes req through steps to the server, and its answer back.
func (p *pipeline) run(ctx context.Context, steps []step, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	c := &call{pipeline: p, req: req, caller: caller}
	for i, s := range steps {
		if s.before != nil && s.sees(c) {
			c.err = s.before(ctx, c)
		}
		if c.answered() {
			steps = steps[:i] // the steps that the request passed
			break
		}
	}
	if !c.answered() {
		c.resp, c.err = p.server.Call(ctx, c.req, c.caller)
	}
	for _, s := range slices.Backward(steps) {
		if s.after != nil && s.sees(c) {
			s.after(ctx, c)
		}
	}
	return c.resp, c.err
}

// Notify drops a guarded request that has no id. A server might run it, and the guards would have no
// way to send a refusal.
func (p *pipeline) Notify(ctx context.Context, n framing.Message) error {
	if method := guardedMethod(n); method != "" {
		p.log.Warn("dropped a request that has no id", "method", method)
		return refusal("%s needs an id", method)
	}
	return p.server.Notify(ctx, n)
}

// guardedMethod returns the guarded method that a lenient server could take m for, or "".
func guardedMethod(m framing.Message) string {
	for _, method := range []string{framing.CallTool, framing.ListTools, framing.ReadResource, framing.PollEvents, framing.SubscribeEvents} {
		if strings.EqualFold(strings.TrimSpace(m.Method()), method) {
			return method
		}
	}
	return ""
}

// capabilities returns the capabilities of the client that made c.
func (c *call) capabilities() framing.JSON {
	if c.req.IsModern() {
		return c.req.Meta(framing.MetaCapabilities)
	}
	declared, _ := c.pipeline.declared.Load().(framing.JSON)
	return declared
}

// editList is the step that edits each item of an array in a method's result, or leaves it out
// where edit returns "".
func editList(method, key string, edit func(item framing.JSON) framing.JSON) step {
	return step{method: method, after: func(_ context.Context, c *call) {
		if c.succeeded() {
			c.resp = c.resp.With(key, c.resp.Get(key).MapItems(edit))
		}
	}}
}

// editTools is editList for each definition of a tool that a client gets: in a list, or in the refusal
// of a call whose tool has changed.
func editTools(edit func(definition framing.JSON) framing.JSON) step {
	inList := editList(framing.ListTools, "tools", edit)
	return step{after: func(ctx context.Context, c *call) {
		if inList.sees(c) {
			inList.after(ctx, c)
		}
		if c.foundToolChanged() && framing.Wrap(c.err).Data != "" {
			refusal := framing.Wrap(c.err)
			refusal.Data = edit(refusal.Data)
			c.err = refusal
		}
	}}
}

// restrict hides the tools that objection has an error for, and refuses calls to them.
func restrict(objection func(*tool) error) []step {
	hide := editTools(func(definition framing.JSON) framing.JSON {
		if objection(newTool(definition)) != nil {
			return ""
		}
		return definition
	})
	refuse := func(_ context.Context, c *call) error { return objection(c.tool) }
	return []step{hide, {method: framing.CallTool, before: refuse}}
}
