package era

import (
	"sync"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
)

func badLevel(level framing.JSON) error {
	return framing.Errorf(framing.CodeInvalidParams, "%.40s is not a log level; use one of %v", level, framing.LogLevels)
}

// A currentRequest is the modern request that now waits on a legacy call. Each retry brings
// its own stream, progress token and log level.
type currentRequest struct {
	mu     sync.Mutex
	caller bridge.Caller // nil between requests
	token  framing.JSON
	level  int // the least severity that it wants; -1 for no logs
}

func (c *currentRequest) attach(req framing.Message, caller bridge.Caller) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.caller, c.token, c.level = caller, req.Meta(framing.MetaProgress), framing.Severity(req.Meta(framing.MetaLogLevel))
}

func (c *currentRequest) detach() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.caller = nil
}

// Tell implements bridge.Caller.
func (c *currentRequest) Tell(n framing.Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.caller == nil:
	case n.Method() == framing.Progress:
		if c.token.IsSet() {
			c.caller.Tell(n.With(framing.MetaProgress, c.token))
		}
	case n.Method() == framing.Log:
		if c.level >= 0 && framing.Severity(n.Get("level")) >= c.level {
			c.caller.Tell(n)
		}
	default:
		c.caller.Tell(n)
	}
}

// Reached implements bridge.Caller.
func (c *currentRequest) Reached(stage bridge.Stage) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.caller != nil {
		c.caller.Reached(stage)
	}
}
