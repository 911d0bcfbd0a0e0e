package share

import (
	"context"
	"sync"

	"mcp-bridge/bridge"
	"mcp-bridge/bridge/era"
	"mcp-bridge/bridge/keep"
	"mcp-bridge/framing"
)

// A legacyClient is the Router as one legacy session uses it with Options.Shared, through a translator.
type legacyClient struct {
	*Router
	client *keep.Client
	window *window
}

// newLegacyClient returns the legacyClient of a session, given its context and its unsolicited Caller.
func (r *Router) newLegacyClient(ctx context.Context, unsolicited bridge.Caller) legacyClient {
	w := new(window)
	if connection := windowOf(ctx); connection != nil {
		w.life, w.caller = connection.life, unsolicited
	}
	return legacyClient{r, new(keep.Client), w}
}

func (c legacyClient) Call(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	ctx = keep.WithClient(ctx, c.client)
	ctx = context.WithValue(ctx, windowKey{}, c.window)
	return c.Router.Call(era.WithLegacyClient(ctx), req, caller)
}

// OnLog implements era.LogSource.
func (c legacyClient) OnLog(life context.Context, tell func(framing.Message)) {
	c.logReaders.Store(&tell, nil)
	context.AfterFunc(life, func() { c.logReaders.Delete(&tell) })
}

// logReaders are the legacy clients, which get the log messages that belong to no call. Each key of
// the map is a pointer to the function that tells one client.
type logReaders struct{ sync.Map }

// tell passes on a log message that belongs to no call, and reports whether there is any reader.
func (readers *logReaders) tell(n framing.Message) (hasReader bool) {
	for reader := range readers.Range {
		tell := *reader.(*func(framing.Message))
		tell(n)
		hasReader = true
	}
	return hasReader
}
