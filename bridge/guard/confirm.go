package guard

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/bounded"
)

const (
	approvalTime     = 10 * time.Minute
	maxApprovalBytes = 16 << 20
	approvalInput    = "mcp-bridge/confirm" // our key in inputRequests
)

// confirm implements --confirm. A legacy client is asked while its call waits. A modern client gets
// input_required, with a requestState that is a single-use handle to an approval.
type confirm struct {
	globs     Globs  // the tools that need approval
	server    string // the server's name, if there are several
	approvals *bounded.Map[bounded.Key, approval]
}

// An approval is a call that waits for its client's retry.
type approval struct {
	call        [sha256.Size]byte // the tool and its arguments
	arrived     bridge.Moment     // of the call's first request
	granted     bool              // the person said yes, and now the server has a question
	serverState framing.JSON      // the requestState of that question
}

func (g confirm) step() step {
	return step{method: framing.CallTool, before: g.require, after: g.extend}
}

func (g confirm) require(ctx context.Context, c *call) error {
	switch {
	case !g.globs.matchAnyCase(c.tool.name):
		return nil
	case c.req.IsModern() && c.req.Get("requestState").IsSet():
		return g.resume(ctx, c)
	case !framing.CanAnswer(c.capabilities(), framing.NewRequest(framing.Elicit, "")):
		return refusal("the tool %.200q needs a person's approval (--confirm), and this client "+
			"does not declare form elicitation; use a client that does", c.tool.name)
	case !c.req.IsModern():
		return g.ask(ctx, c)
	}
	question := framing.Object("method", framing.Quote(framing.Elicit), "params", g.question(c.req))
	c.resp = g.suspend(ctx, framing.InputRequired(c.req, framing.Object(approvalInput, question), ""), approval{call: c.req.Fingerprint()})
	return nil
}

// extend keeps the approval for another round when the server answers an approved call with a question
// of its own.
func (g confirm) extend(ctx context.Context, c *call) {
	if c.approved && c.err == nil && c.resp.NeedsInput() {
		c.resp = g.suspend(ctx, c.resp, approval{call: c.req.Fingerprint(), granted: true, serverState: c.resp.Get("requestState").Clone()})
	}
}

// question returns the request for approval. It shows the arguments in full and as JSON, so that no
// argument can pass for the bridge's own words.
func (g confirm) question(req framing.Message) framing.JSON {
	var args bytes.Buffer
	_ = json.Indent(&args, []byte(arguments(req).Canonical()), "", "  ") // it is valid
	subject := string(framing.Quote(toolName(req)))
	if g.server != "" {
		subject += " of " + string(framing.Quote(g.server))
	}
	message := showHidden(fmt.Sprintf("Allow this call to the tool %s?\n\n%s", subject, &args))
	return framing.Object("message", framing.Quote(message), "requestedSchema", `{"type":"object","properties":{}}`)
}

func (g confirm) ask(ctx context.Context, c *call) error {
	ctx, cancel := context.WithTimeoutCause(ctx, approvalTime, fmt.Errorf("no answer came in %v", approvalTime))
	defer cancel()
	answer, err := c.caller.Ask(ctx, framing.NewRequest(framing.Elicit, g.question(c.req)))()
	if err != nil {
		return refusal("the call to %.200q was not approved: %w", c.tool.name, err)
	}
	if answer.IsError() {
		return refusal("the call to %.200q was not approved: the client answered %.200q", c.tool.name, answer.Get("message").Text())
	}
	return verdict(c.req, answer.Get())
}

func verdict(req framing.Message, answer framing.JSON) error {
	if answer.Get("action").Text() != "accept" {
		return advise("the user did not approve the call to %.200q, so it did not run", toolName(req))
	}
	return nil
}

// suspend keeps a until the client's retry, and puts its handle in resp.
func (g confirm) suspend(ctx context.Context, resp framing.Message, a approval) framing.Message {
	a.arrived = bridge.ArrivalOf(ctx).At
	handle := rand.Text()
	g.approvals.Put(bounded.KeyOf(g.server, bridge.Identity(ctx), handle), a, len(a.serverState))
	return resp.With("requestState", framing.Quote(handle))
}

// resume handles a retry. It uses up the approval's handle, and restores the server's own requestState.
func (g confirm) resume(ctx context.Context, c *call) error {
	a, ok := g.approvals.Take(bounded.KeyOf(g.server, bridge.Identity(ctx), c.req.Get("requestState").Text()))
	if !ok || a.call != c.req.Fingerprint() {
		return refusal("the approval is unknown, used, expired or for another call; call again without requestState")
	}
	bridge.Backdate(ctx, a.arrived) // the call was made before anything that its client has learnt since
	if !a.granted {
		if err := verdict(c.req, c.req.Get("inputResponses", approvalInput)); err != nil {
			return err
		}
		c.req = c.req.With("inputResponses", "")
	}
	c.req = c.req.With("requestState", a.serverState)
	c.approved = true
	return nil
}
