package bridge

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"mcp-bridge/framing"
)

// Logged wraps server to log a debug line, with no payload, for each message. If log does not take
// debug lines, it returns server itself.
func Logged(server Server, log *slog.Logger) Server {
	if !log.Enabled(context.Background(), slog.LevelDebug) {
		return server
	}
	return server.Behind(func(unsolicited Caller) (Caller, func(Peer) Peer) {
		return loggedCaller{unsolicited, log}, func(next Peer) Peer { return loggedPeer{next, log} }
	})
}

type loggedPeer struct {
	next Peer
	log  *slog.Logger
}

func (p loggedPeer) Call(ctx context.Context, req framing.Message, caller Caller) (framing.Message, error) {
	return logRequest(p.log, "client", "server", req)(p.next.Call(ctx, req, loggedCaller{caller, p.log}))
}

func (p loggedPeer) Notify(ctx context.Context, n framing.Message) error {
	p.log.Debug("notification", "from", "client", "method", n.Method(), "size", n.Len())
	return p.next.Notify(ctx, n)
}

type loggedCaller struct {
	Caller
	log *slog.Logger
}

func (c loggedCaller) Tell(n framing.Message) {
	c.log.Debug("notification", "from", "server", "method", n.Method(), "size", n.Len())
	c.Caller.Tell(n)
}

func (c loggedCaller) Ask(ctx context.Context, question framing.Message) Wait {
	logResponse, wait := logRequest(c.log, "server", "client", question), c.Caller.Ask(ctx, question)
	return func() (framing.Message, error) { return logResponse(wait()) }
}

// logRequest logs req, and returns a function that logs its outcome and passes that on.
func logRequest(log *slog.Logger, from, to string, req framing.Message) func(framing.Message, error) (framing.Message, error) {
	start := time.Now()
	log = log.With("method", req.Method(), "id", string(req.ID()))
	if req.Method() == framing.CallTool {
		log = log.With("tool", fmt.Sprintf("%.128s", req.Get("name").Text())) // 128 is the longest name that MCP recommends
	}
	log.Debug("request", "from", from, "size", req.Len())
	return func(resp framing.Message, err error) (framing.Message, error) {
		switch took := time.Since(start); {
		case err != nil:
			log.Debug("no response", "code", framing.CodeOf(err), "took", took) // the error's text is left out, since it can quote a payload
		case resp.IsError():
			log.Debug("response", "from", to, "size", resp.Len(), "code", resp.Code(), "took", took)
		default:
			log.Debug("response", "from", to, "size", resp.Len(), "took", took)
		}
		return resp, err
	}
}
