package guard

import (
	"context"

	"mcp-bridge/framing"
)

// lookup finds a call's tool for the guards after it. It lets a call through only if the call names a
// listed tool exactly, so that no other spelling gets round a rule.
type lookup struct {
	always bool // look up every call, not only those with an idempotency key
	keys   bool // --dedupe is on
}

func (l lookup) step() step { return step{before: l.identify, after: noteChanges} }

func (l lookup) identify(ctx context.Context, c *call) (err error) {
	c.caller = c.pipeline.tools.watch(c.caller)
	if c.req.Method() != framing.CallTool {
		return nil
	}
	args := arguments(c.req)
	if l.keys {
		c.key = args.Get(keyArgument)
	}
	if !l.always && c.key == "" {
		return nil
	}
	c.tool, err = c.pipeline.tools.find(ctx, c)
	if err != nil {
		return err
	}
	if err := unambiguous(args, 0); err != nil {
		return advise("the arguments cannot be checked: %w", err)
	}
	c.serverArguments = args
	if c.key != "" && c.tool.definition.Get("inputSchema", "properties", keyArgument) == "" {
		c.serverArguments = args.With(keyArgument, "")
	}
	return nil
}

func noteChanges(_ context.Context, c *call) {
	switch method := c.req.Method(); {
	case method == framing.ListTools, c.foundToolChanged(): // calls must not be judged by an older list than the client's
		c.pipeline.tools.changes.Add(1)
	case method == framing.Initialize:
		c.pipeline.tools.announces.Store(c.resp.Get("capabilities", "tools", "listChanged") == "true")
	}
}
