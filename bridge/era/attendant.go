package era

import (
	"context"
	"slices"
	"sync"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
)

var logLevels = []string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}

// severity is a log level's place in logLevels, or -1.
func severity(level framing.JSON) int { return slices.Index(logLevels, level.Text()) }

func badLevel(level framing.JSON) error {
	return framing.Errorf(framing.CodeInvalidParams, "%.40s is not a log level; use one of %v", level, logLevels)
}

// An attendant is the modern request that now waits on a legacy call. Each retry brings
// its own stream, progress token and log level.
type attendant struct {
	lock   sync.Mutex
	caller bridge.Caller // nil between requests
	token  framing.JSON
	level  int
}

func (a *attendant) attach(req framing.Message, caller bridge.Caller) {
	a.lock.Lock()
	defer a.lock.Unlock()
	a.caller, a.token, a.level = caller, req.Meta(framing.MetaProgress), severity(req.Meta(framing.MetaLogLevel))
}

func (a *attendant) detach() {
	a.lock.Lock()
	defer a.lock.Unlock()
	a.caller = nil
}

func (a *attendant) tell(n framing.Message) {
	a.lock.Lock()
	defer a.lock.Unlock()
	switch {
	case a.caller == nil:
	case n.Method() == framing.Progress:
		if a.token.IsSet() {
			a.caller.Tell(n.With(framing.MetaProgress, a.token))
		}
	case n.Method() == framing.Log:
		if a.level >= 0 && severity(n.Get("level")) >= a.level {
			a.caller.Tell(n)
		}
	default:
		a.caller.Tell(n)
	}
}

// A plainCall is the Caller of a call that cannot lead to a question for its caller.
type plainCall struct {
	attendant
	server *legacyServer
}

func (c *plainCall) Tell(n framing.Message) { c.server.tellCall(&c.attendant, n) }

func (c *plainCall) Ask(ctx context.Context, request framing.Message) bridge.Wait {
	return c.server.take(ctx, request, c.server.orphan)
}
