package era

import (
	"context"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
)

// Anonymous stands in for a client or server that gave no name, where the other era needs one.
const Anonymous = `{"name":"mcp-bridge","version":"1"}`

// A greeting is what a legacy server said to the bridge's initialize.
type greeting struct {
	version, capabilities, instructions framing.JSON
	meta                                framing.JSON // the _meta to add to each result, with the server's name
}

// greet shakes hands with a server that is believed to be legacy, and notes what that shows.
func (o *Opener) greet(ctx context.Context, conn bridge.Conn, hello framing.Message, caller bridge.Caller) (*greeting, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, handshakeWithin, errNoHandshake)
	defer cancel()
	resp, err := conn.Call(ctx, hello, caller)
	if offered := legacyVersionIn(resp); resp.IsError() && offered != "" {
		// A server should answer with its own version, but some refuse and list theirs.
		resp, err = conn.Call(ctx, hello.With("protocolVersion", framing.Quote(offered)), caller)
	}
	if err == nil && !resp.IsError() {
		err = conn.Notify(ctx, framing.NewNotification(framing.Initialized, ""))
	}
	// A process that exits does not count as refusing. It may just be broken, and probing it at each
	// call would be a crash loop.
	refused := resp.IsError() || o.Remote && isRefusal(resp, err)
	if refused {
		o.note(refusedHandshake)
	}
	_, err = framing.Result(resp, err)
	switch {
	case err == nil:
	case refused || o.knownEra() == maybeLegacy:
		return nil, framing.Errorf(framing.CodeUnavailable, "the server took neither server/discover nor initialize: %w", err)
	default:
		return nil, err
	}
	o.note(tookHandshake)
	return &greeting{
		version: resp.Get("protocolVersion"), capabilities: framing.WithoutTasks(resp.Get("capabilities").Or("{}")), instructions: resp.Get("instructions"),
		meta: framing.Object(framing.MetaServer, resp.Get("serverInfo").Or(Anonymous)),
	}, nil
}
