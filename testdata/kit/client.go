package kit

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// The newest revision of each era.
const (
	LegacyRevision = "2025-11-25"
	ModernRevision = "2026-07-28"
)

// Meta starts the names of the protocol's own keys in _meta.
const Meta = "io.modelcontextprotocol/"

// A Client speaks raw JSON-RPC in one era, through either command. Set its fields before use; its
// methods may then run concurrently.
type Client struct {
	Era          Era
	Revision     string
	Name         string
	Capabilities string // by default, all three kinds of question
	// Answer gives the result for a question ({"method":…,"params":…}), in either era. The default
	// is Accept. If it is nil, questions are left to the test.
	Answer func(question JSON) string
	Forget bool // keep no record for Received, in long runs

	Header  http.Header // with serve: sent with each request
	Session string      // with serve: the legacy session's id
	Process *Process    // with connect
	Hello   JSON        // the response to initialize

	t    testing.TB
	ctx  context.Context
	send func(ctx context.Context, message string)

	mu       sync.Mutex
	lastID   int
	pending  map[JSON]*Call
	received []JSON
}

func newClient(t testing.TB, era Era) *Client {
	return &Client{
		Era: era, Revision: map[Era]string{Legacy: LegacyRevision, Modern: ModernRevision}[era],
		Name: "kit", Capabilities: `{"elicitation":{"form":{},"url":{}},"sampling":{},"roots":{}}`, Answer: Accept,
		t: t, ctx: t.Context(), pending: map[JSON]*Call{},
	}
}

// Accept answers any question. An elicitation gets its own message back, as the field "answer".
func Accept(question JSON) string {
	switch question.Method() {
	case "elicitation/create":
		return `{"action":"accept","content":{"answer":` + string(question.Get("params", "message")) + `}}`
	case "sampling/createMessage":
		return `{"role":"assistant","model":"kit","content":{"type":"text","text":"sampled"}}`
	case "roots/list":
		return `{"roots":[{"uri":"file:///kit"}]}`
	}
	return "{}"
}

// Open does the legacy handshake. A modern client has none.
func (c *Client) Open() *Client {
	c.t.Helper()
	if c.Era == Legacy {
		if c.Hello = c.Call("initialize", c.InitializeParams()); c.Hello.Get("result") == "" {
			c.t.Fatalf("initialize: %v", c.Hello)
		}
		c.Send(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	}
	return c
}

// InitializeParams returns what Open sends.
func (c *Client) InitializeParams() string {
	return fmt.Sprintf(`{"protocolVersion":%q,"capabilities":%s,"clientInfo":{"name":%q,"version":"1"}}`, c.Revision, c.Capabilities, c.Name)
}

// Request returns the text of a request. For a modern client it adds the required fields to the
// first _meta in params, so put the request's own before any that the arguments hold.
func (c *Client) Request(id, method, params string) string {
	if c.Era == Modern {
		required := fmt.Sprintf(`"%[1]sprotocolVersion":%[2]q,"%[1]sclientCapabilities":%[3]s,"%[1]sclientInfo":{"name":%[4]q,"version":"1"}`,
			Meta, c.Revision, c.Capabilities, c.Name)
		if before, meta, found := strings.Cut(params, `"_meta":`); found {
			params = before + `"_meta":` + With(meta, required)
		} else {
			params = With(params, `"_meta":{`+required+`}`)
		}
	}
	return `{"jsonrpc":"2.0","id":` + id + `,"method":"` + method + `","params":` + params + `}`
}

// With puts fields at the start of an object.
func With(object, fields string) string {
	if strings.HasPrefix(object, "{}") {
		return "{" + fields + object[1:]
	}
	return "{" + fields + "," + object[1:]
}

// ToolParams returns the params of a tools/call.
func ToolParams(name, arguments string) string {
	return `{"name":` + Quote(name) + `,"arguments":` + arguments + `}`
}

// Tool calls a tool and returns the final response.
func (c *Client) Tool(name, arguments string) JSON {
	c.t.Helper()
	return c.StartTool(name, arguments).Wait()
}

// StartTool calls a tool without waiting.
func (c *Client) StartTool(name, arguments string) *Call {
	return c.Start("tools/call", ToolParams(name, arguments))
}

// Call sends a request and returns the final response.
func (c *Client) Call(method, params string) JSON {
	c.t.Helper()
	return c.Start(method, params).Wait()
}

// Start sends a request with a fresh id.
func (c *Client) Start(method, params string) *Call {
	c.mu.Lock()
	c.lastID++
	id := fmt.Sprint(c.lastID)
	c.mu.Unlock()
	return c.StartID(id, method, params)
}

// StartID sends a request whose id is this JSON text.
func (c *Client) StartID(id, method, params string) *Call {
	ctx, hangUp := context.WithCancel(c.ctx)
	call := &Call{ID: JSON(id), client: c, method: method, params: params, hangUp: hangUp, response: make(chan JSON, 1)}
	c.mu.Lock()
	c.pending[call.ID] = call
	c.mu.Unlock()
	c.send(ctx, c.Request(id, method, params))
	return call
}

// Send sends any text as one message. What comes back shows in Received.
func (c *Client) Send(message string) { c.send(c.ctx, message) }

// Received returns all messages so far, in order.
func (c *Client) Received() []JSON {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.received)
}

// Seen returns the messages so far that have this method; "" gives the responses.
func (c *Client) Seen(method string) []JSON {
	return slices.DeleteFunc(c.Received(), func(m JSON) bool { return m.Method() != method })
}

// Await waits until n messages with this method have come, and returns them.
func (c *Client) Await(n int, method string) (seen []JSON) {
	c.t.Helper()
	Eventually(c.t, fmt.Sprintf("%d of %q", n, method), func() bool {
		seen = c.Seen(method)
		return len(seen) >= n
	})
	return seen
}

func (c *Client) receive(m JSON) {
	head := decode[struct{ ID, Method JSON }](m)
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.Forget {
		c.received = append(c.received, m)
	}
	if call, ok := c.pending[head.ID]; ok && head.Method == "" {
		delete(c.pending, head.ID)
		call.response <- m
	}
	if head.ID != "" && head.Method != "" && c.Answer != nil && c.Era == Legacy {
		go func() { c.Send(`{"jsonrpc":"2.0","id":` + string(head.ID) + `,"result":` + c.Answer(m) + `}`) }()
	}
}

// A Call is a request that was sent.
type Call struct {
	ID JSON

	client         *Client
	method, params string
	hangUp         func()
	response       chan JSON
}

// Within returns the response if it comes in time, and otherwise "".
func (c *Call) Within(limit time.Duration) JSON {
	select {
	case response := <-c.response:
		return response
	case <-time.After(limit):
		return ""
	}
}

// Response waits for the response, which may be input_required. If none comes it marks the test
// as failed and returns "", so any goroutine may call it.
func (c *Call) Response() JSON {
	c.client.t.Helper()
	var exited <-chan struct{}
	if c.client.Process != nil {
		exited = c.client.Process.exited
	}
	why := "in time"
	select {
	case response := <-c.response:
		return response
	case <-exited: // by then its output has been read
		if len(c.response) > 0 {
			return <-c.response
		}
		why = "before connect ended with " + c.client.Process.ProcessState.String()
	case <-time.After(Patience):
	}
	c.client.t.Errorf("no response %s to %s %v", why, c.method, JSON(c.params))
	return ""
}

// Wait returns the final response, after answering each input_required.
func (c *Call) Wait() JSON {
	c.client.t.Helper()
	response := c.Response()
	for c.client.Era == Modern && c.client.Answer != nil && NeedsInput(response) {
		response = c.client.Start(c.method, Retry(c.params, response, c.client.Answer)).Response()
	}
	return response
}

// NeedsInput reports whether a response is input_required.
func NeedsInput(response JSON) bool {
	return strings.Contains(string(response), "input_required") && response.Get("result", "resultType").Str() == "input_required"
}

// Retry returns params with the answers to an input_required response, and its requestState.
func Retry(params string, response JSON, answer func(JSON) string) string {
	var answers []string
	for key, question := range response.Get("result", "inputRequests").Fields() {
		answers = append(answers, Quote(key)+":"+answer(question))
	}
	if state := response.Get("result", "requestState"); state != "" {
		params = With(params, `"requestState":`+string(state))
	}
	return With(params, `"inputResponses":{`+strings.Join(answers, ",")+`}`)
}

// Cancel cancels the request in the manner of the client's era and transport.
func (c *Call) Cancel() {
	if c.client.Era == Modern && c.client.Process == nil {
		c.HangUp()
		return
	}
	c.client.Send(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":` + string(c.ID) + `,"reason":"changed my mind"}}`)
}

// HangUp closes the request's HTTP connection.
func (c *Call) HangUp() { c.hangUp() }
