// Package call is the client behind "mcp-bridge call": one request, for a person or a script.
//
// Start with [Client.Run]. arguments.go types NAME=VALUE by a tool's schema (schema.go), and
// output.go prints what comes back. forms.go and person.go answer the server's forms.
package call

import (
	"cmp"
	"context"
	"strings"
	"sync"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
)

// A Request is what the command line asks for. With neither Tool nor Method, that is the list of tools.
type Request struct {
	Tool, Method string
	Values       []string     // each NAME=VALUE
	Arguments    framing.JSON // an object, or empty
}

// A Client makes one Request.
//
// It speaks the legacy era, so that a legacy server needs no probe. A modern server is reached through
// a translator, but what the Client prints is the server's own response, taken before the translator
// changes it.
type Client struct {
	Version string // ours
	Output  *Output

	conn     bridge.Session
	verbatim sync.Map // method to framing.Message: the server's own last response
}

// Watch wraps dial so that c sees the server's own responses, before any translation.
func (c *Client) Watch(dial bridge.Dial) bridge.Dial {
	return func(ctx context.Context, unsolicited bridge.Caller) (bridge.Conn, error) {
		conn, err := dial(ctx, unsolicited)
		if err != nil {
			return nil, err
		}
		return bridge.WrapConn(conn, watchedPeer{conn, &c.verbatim}), nil
	}
}

type watchedPeer struct {
	bridge.Peer
	verbatim *sync.Map
}

func (p watchedPeer) Call(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	resp, err := p.Peer.Call(ctx, req, caller)
	if err == nil {
		p.verbatim.Store(req.Method(), resp)
	}
	return resp, err
}

// Run makes the request, and prints its result. server must dial through Watch.
func (c *Client) Run(ctx context.Context, server bridge.Server, r Request) error {
	info := framing.Object("name", `"mcp-bridge"`, "version", framing.Quote(c.Version))
	if r.Method == framing.Discover { // server/discover is modern, so it is sent outside a session
		return c.Output.response(c.send(ctx, server.Modern, framing.NewDiscover(info, "{}")))
	}
	c.conn = server.Legacy(ctx, c.Output)
	defer c.conn.Close()
	hello, err := c.send(ctx, c.conn, framing.NewInitialize(info, c.Output.capabilities()))
	if err != nil || hello.IsError() || r.Method == framing.Initialize {
		return c.Output.response(hello, err)
	}
	if err := c.conn.Notify(ctx, framing.NewNotification(framing.Initialized, "{}")); err != nil {
		return err
	}
	if r.Tool != "" || r.Method != "" {
		c.askForLogs(ctx, hello)
	}
	switch {
	case r.Method != "":
		return c.callMethod(ctx, r)
	case r.Tool != "":
		return c.callTool(ctx, r)
	case c.Output.JSON:
		return c.callMethod(ctx, Request{Method: framing.ListTools})
	}
	tools, err := c.listTools(ctx)
	if err != nil {
		return err
	}
	return c.Output.print(describeTools(tools))
}

// askForLogs sets the log level, because many servers, and all modern ones, send no log messages unasked.
func (c *Client) askForLogs(ctx context.Context, hello framing.Message) {
	if hello.Get("capabilities", "logging").IsSet() {
		_, _ = c.conn.Call(ctx, framing.NewRequest(framing.SetLevel, `{"level":"debug"}`), c.Output) // the call can do without them
	}
}

// send returns the response as the server gave it, if the server was asked at all.
func (c *Client) send(ctx context.Context, server bridge.Peer, req framing.Message) (framing.Message, error) {
	c.verbatim.Delete(req.Method())
	resp, err := server.Call(ctx, req, c.Output)
	c.Output.endProgress()
	if own, asked := c.verbatim.Load(req.Method()); asked && own.(framing.Message).IsError() == resp.IsError() {
		resp = own.(framing.Message)
	}
	return resp, err
}

func (c *Client) listTools(ctx context.Context) ([]framing.JSON, error) {
	return framing.Tools.ListAll(framing.Message{}, func(list framing.Message) (framing.Message, error) { return c.send(ctx, c.conn, list) })
}

func (c *Client) callTool(ctx context.Context, r Request) error {
	tools, err := c.listTools(ctx)
	if err != nil {
		return err
	}
	tool, err := findTool(tools, r.Tool)
	if err != nil {
		return err
	}
	arguments, err := r.merge(newSchema(tool.Get("inputSchema")).value)
	if err != nil {
		return err
	}
	return c.callOnce(ctx, framing.CallTool, framing.Object("name", framing.Quote(r.Tool), "arguments", arguments))
}

// callMethod sends the request of --method. Values are sent as strings, as MCP's own params are.
func (c *Client) callMethod(ctx context.Context, r Request) error {
	params, err := r.merge(func(_, text string) (framing.JSON, error) { return framing.Quote(text), nil })
	if err != nil {
		return err
	}
	kind, isList := strings.CutSuffix(r.Method, "/list")
	if !isList || params != "{}" {
		return c.callOnce(ctx, r.Method, params)
	}
	var failure error // the error as Output reports it
	_, err = framing.Catalogue(kind).ListAll(framing.Message{}, func(list framing.Message) (framing.Message, error) {
		page, err := c.send(ctx, c.conn, list)
		failure = c.Output.response(page, err)
		return page, failure
	})
	return cmp.Or(failure, err)
}

// callOnce sends one request and prints its response. It asks for progress even where none is shown,
// since progress holds off the timeout.
func (c *Client) callOnce(ctx context.Context, method string, params framing.JSON) error {
	req := framing.NewRequest(method, params)
	err := c.Output.response(c.send(ctx, c.conn, req.WithMeta(framing.MetaProgress, req.Meta(framing.MetaProgress).Or("1"))))
	return cmp.Or(c.Output.formFailure(), err)
}
