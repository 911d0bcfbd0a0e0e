package guard

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"sync/atomic"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
)

const (
	approvalTime     = 10 * time.Minute
	maxApprovalBytes = 16 << 20
	approvalInput    = "mcp-bridge/confirm" // our key in inputRequests
)

// confirm is --confirm. A legacy client is asked while its call waits. A modern client gets
// input_required, with a requestState that is a single-use handle to an approval.
type confirm struct {
	bridge.Peer
	globs     Globs
	server    string
	approvals *store[approval]
	canAsk    atomic.Bool // as a legacy client's initialize declared
}

// An approval is a call that waits for its client's retry.
type approval struct {
	call        key          // the tool and its arguments
	granted     bool         // the person said yes, and now the server has a question
	serverState framing.JSON // the requestState of that question
}

func (c *confirm) Call(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	if req.Method() == framing.Initialize {
		c.canAsk.Store(showsForms(req.Get("capabilities")))
	}
	if req.Method() != framing.CallTool || !c.globs.matchAnyCase(toolName(req)) {
		return c.Peer.Call(ctx, req, caller)
	}
	switch modern := req.IsModern(); {
	case modern && req.Get("requestState").IsSet():
		return c.resume(ctx, req, caller)
	case modern && showsForms(req.Meta(framing.MetaCapabilities)):
		question := framing.Object("method", framing.Quote(framing.Elicit), "params", c.question(req))
		result := framing.Object("resultType", `"input_required"`, "inputRequests", framing.Object(approvalInput, question))
		return c.suspend(ctx, framing.NewResult(req.ID(), result), approval{call: callKey(req)}), nil
	case !modern && c.canAsk.Load():
		if err := c.ask(ctx, req, caller); err != nil {
			return framing.Message{}, err
		}
		return c.Peer.Call(ctx, req, caller)
	}
	return framing.Message{}, refusal("the tool %.200q needs a person's approval (--confirm), and this client "+
		"does not declare form elicitation; use a client that does", toolName(req))
}

func showsForms(capabilities framing.JSON) bool {
	modes := capabilities.Get("elicitation")
	return modes.IsObject() && (modes.Get("form").IsSet() || !modes.Get("url").IsSet())
}

// callKey is equal for calls of one tool with equal arguments.
func callKey(req framing.Message) key {
	return keyOf(toolName(req), string(arguments(req).Canonical()))
}

// question shows the arguments whole, and as JSON, so that none can pass for the bridge's words.
func (c *confirm) question(req framing.Message) framing.JSON {
	var args bytes.Buffer
	_ = json.Indent(&args, []byte(arguments(req).Canonical()), "", "  ") // it is valid
	subject := string(framing.Quote(toolName(req)))
	if c.server != "" {
		subject += " of " + string(framing.Quote(c.server))
	}
	message := showHidden(fmt.Sprintf("Allow this call to the tool %s?\n\n%s", subject, &args))
	return framing.Object("message", framing.Quote(message), "requestedSchema", `{"type":"object","properties":{}}`)
}

func (c *confirm) ask(ctx context.Context, req framing.Message, caller bridge.Caller) error {
	ctx, cancel := context.WithTimeoutCause(ctx, approvalTime, fmt.Errorf("no answer came in %v", approvalTime))
	defer cancel()
	answer, err := caller.Ask(ctx, framing.NewRequest(framing.Elicit, c.question(req)))()
	if err != nil {
		return refusal("the call to %.200q was not approved: %w", toolName(req), err)
	}
	if answer.IsError() {
		return refusal("the call to %.200q was not approved: the client answered %.200q", toolName(req), answer.Get("message").Text())
	}
	return verdict(req, answer.Get())
}

func verdict(req framing.Message, answer framing.JSON) error {
	if answer.Get("action").Text() != "accept" {
		return advise("the user did not approve the call to %.200q, so it did not run", toolName(req))
	}
	return nil
}

func (c *confirm) suspend(ctx context.Context, resp framing.Message, a approval) framing.Message {
	handle := rand.Text()
	c.approvals.put(keyOf(c.server, bridge.Identity(ctx), handle), a, len(a.serverState))
	return resp.With("requestState", framing.Quote(handle))
}

func (c *confirm) resume(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	a, ok := c.approvals.take(keyOf(c.server, bridge.Identity(ctx), req.Get("requestState").Text()))
	if !ok || a.call != callKey(req) {
		return framing.Message{}, refusal("the approval is unknown, used, expired or for another call; call again without requestState")
	}
	if !a.granted {
		if err := verdict(req, req.Get("inputResponses", approvalInput)); err != nil {
			return framing.Message{}, err
		}
		req = req.With("inputResponses", "")
	}
	resp, err := c.Peer.Call(ctx, req.With("requestState", a.serverState), caller)
	if err == nil && needsInput(resp) {
		resp = c.suspend(ctx, resp, approval{call: a.call, granted: true, serverState: resp.Get("requestState").Clone()})
	}
	return resp, err
}
