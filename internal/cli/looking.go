package cli

import (
	"context"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/cli/watch"
)

// lookingFirst returns server with a look for changes before each request, and after each tool call.
func (m *middle) lookingFirst(server bridge.Server) bridge.Server {
	if m.watcher == nil {
		return server
	}
	return server.Behind(func(unsolicited bridge.Caller) (bridge.Caller, func(bridge.Peer) bridge.Peer) {
		return unsolicited, func(next bridge.Peer) bridge.Peer { return looker{next, m.watcher} }
	})
}

type looker struct {
	bridge.Peer
	watcher *watch.Watcher
}

func (l looker) Call(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	l.watcher.Look()
	if _, err := l.watcher.Version(ctx); err != nil && !req.IsListen() {
		return framing.Message{}, err
	}
	if req.Method() == framing.CallTool {
		defer l.watcher.Look()
	}
	return l.Peer.Call(ctx, req, caller)
}

// afterBuild returns dial, waiting for the build.
func (m *middle) afterBuild(dial bridge.Dial) bridge.Dial {
	if m.watcher == nil {
		return dial
	}
	return func(ctx context.Context, unsolicited bridge.Caller) (bridge.Conn, error) {
		if _, err := m.watcher.Version(ctx); err != nil {
			return nil, err
		}
		return dial(ctx, unsolicited)
	}
}
