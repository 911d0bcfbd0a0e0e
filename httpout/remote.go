// Package httpout talks to a remote MCP server: by Streamable HTTP in both eras, or by
// the HTTP+SSE transport of 2024-11-05.
//
// Start with [Remote], whose Dial opens a conversation. conn.go posts its messages,
// reply.go reads what comes back, and send.go holds the rules for trying again. Below
// them, [Network] sends through net/http. It keeps requests off connections that may be about
// to close (connections.go), and says of each failure whether the request went out (once.go).
package httpout

import (
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/origin"
	"mcp-bridge/internal/trace"
	"mcp-bridge/internal/wait"
)

// Config configures a Remote.
type Config struct {
	URL        *url.URL
	Header     http.Header       // sent with every request; its values are secrets
	Transport  http.RoundTripper // a Network, or a sign-in on top of one: its errors say whether the request went out
	MaxMessage int
	Load       *bridge.Load // paces the reading of large responses
	Log        *slog.Logger
	Trace      *trace.File // optional; the Transport has to be traced too

	// ToolDropped, if set, is told once why a tool was left out of the list, as MCP
	// requires for a bad x-mcp-header. It may be called from several goroutines.
	ToolDropped func(cause error)
}

// A Remote is one server, across all conversations with it.
type Remote struct {
	Config
	origin  string             // the only part of the URL that errors show, since the rest can hold a key
	params  framing.ParamIndex // which arguments go into Mcp-Param headers
	breaker *breaker
	open    atomic.Int32 // requests that await their response
	usesSSE atomic.Bool
	warned  sync.Map // the invalid tools that the log has named
}

// New returns a Remote.
func New(config Config) *Remote {
	return &Remote{Config: config, origin: origin.Of(config.URL), breaker: newBreaker(config.Log)}
}

// Dial is a bridge.Dial. It sends nothing: the first message shows which era is spoken.
func (r *Remote) Dial(_ context.Context, unsolicited bridge.Caller) (bridge.Conn, error) {
	c := &conn{remote: r, trace: r.Trace.Server(""), cancelsOver: make(chan struct{})}
	close(c.cancelsOver)
	c.link = bridge.NewLink(c, unsolicited, r.Log)
	c.readers = wait.NewGroup(c.link.Life())
	c.usable, c.disable = context.WithCancel(c.link.Life())
	return c, nil
}

// UsesSSE reports whether the server has turned out to speak HTTP+SSE.
func (r *Remote) UsesSSE() bool { return r.usesSSE.Load() }

// Call implements bridge.Conn. Beyond the link's Call, it handles what spans several requests: the
// version that the handshake agreed, and the x-mcp-header annotations of tools.
func (c *conn) Call(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	resp, err := c.link.Call(ctx, req, caller)
	switch {
	case req.Method() == framing.Initialize && err == nil:
		version := framing.EncodeHeader(resp.Get("protocolVersion").Clone().Text())
		c.update(func(s *legacyState) { s.begun, s.version = true, version })
	case resp.Code() == framing.CodeHeaderMismatch && req.Catalogue() != "" && req.IsModern():
		// The server refused before doing any work. Its annotations may be new to us, so list them and
		// try again.
		getPage := func(list framing.Message) (framing.Message, error) { return c.Call(ctx, list, bridge.Nobody) }
		if _, err := req.Catalogue().ListAll(req, getPage); err == nil {
			return c.link.Call(ctx, req, caller)
		}
	case req.IsModern():
		resp = c.remote.learn(req, resp)
	}
	return resp, err
}

// Notify implements bridge.Conn.
func (c *conn) Notify(ctx context.Context, n framing.Message) error {
	if n.Method() == framing.Initialized {
		// Open the GET stream early: a server may send a message at once, and the stream may need a
		// new connection.
		initialized := make(chan struct{})
		defer close(initialized)
		c.startListening(ctx, initialized)
	}
	return c.link.Notify(ctx, n)
}

// Done implements bridge.Conn.
func (c *conn) Done() <-chan struct{} { return c.usable.Done() }

// learn records the annotations in a list of tools or event types. It returns the list without those
// that a client may not use over HTTP.
func (r *Remote) learn(req, resp framing.Message) framing.Message {
	valid, faults := r.params.Learn(req, resp)
	for _, fault := range faults {
		_, named := r.warned.LoadOrStore(fault.Error(), true)
		if named {
			continue
		}
		r.Log.Warn("left a tool out of the list, as MCP requires", "cause", fault)
		if r.ToolDropped != nil {
			r.ToolDropped(fault)
		}
	}
	return valid
}
