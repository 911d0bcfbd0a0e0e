package share

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/bridge/era"
	"mcp-bridge/bridge/keep"
	"mcp-bridge/framing"
)

// A handler returns the response to a request, or the zero Message to leave it open.
type handler func(req framing.Message) framing.Message

func result(body framing.JSON) handler {
	return func(req framing.Message) framing.Message { return framing.NewResult(req.ID(), body) }
}

func failure(body framing.JSON) handler {
	return func(req framing.Message) framing.Message {
		return framing.NewError(req.ID(), errors.New("failed")).With("code", body.Get("code"), "message", body.Get("message"), "data", body.Get("data"))
	}
}

func silence(framing.Message) framing.Message { return framing.Message{} }

var unknownMethod = failure(`{"code":-32601,"message":"unknown method"}`)

// A script has a handler for each method that a server knows.
type script map[string]handler

func (s script) with(method string, handle handler) script {
	changed := maps.Clone(s)
	changed[method] = handle
	return changed
}

// legacyScript and modernScript leave tool calls open, for the test to finish.
func legacyScript(capabilities framing.JSON) script {
	return script{
		framing.Initialize: result(framing.Object("protocolVersion", `"2025-11-25"`, "capabilities", capabilities, "serverInfo", `{"name":"s"}`)),
		framing.CallTool:   silence,
	}
}

func modernScript(capabilities framing.JSON) script {
	return script{
		framing.Discover: result(framing.Object("supportedVersions", `["2026-07-28"]`, "capabilities", capabilities)),
		framing.CallTool: silence,
		framing.Listen:   silence,
	}
}

// A scripted is a server on stdio that follows a script, and otherwise says what its test tells it to.
type scripted struct {
	mu       sync.Mutex
	script   script
	received []framing.Message
	child    *scriptedChild // the latest
}

type scriptedChild struct {
	*bridge.Link
	server *scripted
}

func (s *scripted) dial(_ context.Context, home bridge.Caller) (bridge.Conn, error) {
	c := &scriptedChild{server: s}
	c.Link = bridge.NewLink(c, home, quietLog)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.child = c
	return c, nil
}

func (s *scripted) follow(next script) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.script = next
}

func (s *scripted) latest() *scriptedChild {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.child
}

// receive notes m, and returns its handler.
func (s *scripted) receive(m framing.Message) handler {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.received = append(s.received, m)
	if s.script[m.Method()] == nil {
		return unknownMethod
	}
	return s.script[m.Method()]
}

// got returns the messages of a method that have reached the server. Answers have the method "".
func (s *scripted) got(method string) []framing.Message {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.received), func(m framing.Message) bool { return m.Method() != method })
}

// last returns the latest of them, or the zero Message.
func (s *scripted) last(method string) framing.Message {
	got := s.got(method)
	if len(got) == 0 {
		return framing.Message{}
	}
	return got[len(got)-1]
}

// say sends messages back to back, and waits until the bridge has dealt with them.
func (s *scripted) say(messages ...framing.Message) {
	for _, m := range messages {
		s.latest().Deliver(m, nil)
	}
	synctest.Wait()
}

func (c *scriptedChild) Close() { c.End(errors.New("the child died")) }

func (c *scriptedChild) Request(_ context.Context, x *bridge.Exchange) error {
	handle := c.server.receive(x.Request)
	resp := handle(x.Request)
	if resp.IsResponse() {
		c.Deliver(resp, nil)
	}
	return nil
}

func (c *scriptedChild) Abandon(_ *bridge.Exchange, cancelled framing.Message) bool {
	c.server.receive(cancelled)
	return true
}

func (c *scriptedChild) Send(_ context.Context, m framing.Message) error {
	c.server.receive(m)
	return nil
}

// A scene is a Router in front of a scripted server, on a fake clock.
type scene struct {
	*testing.T
	router *Router
	server *scripted
}

func play(t *testing.T, options Options, first script, test func(s scene)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		server := &scripted{script: first}
		options.Dial, options.Log, options.Translate = server.dial, quietLog, true
		router := New(options)
		options.Code.OnChange(router.Forget)
		t.Cleanup(func() {
			router.Close()
			time.Sleep(time.Second) // for the spare workers to go
		})
		test(scene{t, router, server})
	})
}

// oneClient is how connect sets up its Router.
var oneClient = Options{Options: keep.Options{OneClient: true}}

// equal compares values as they print, so that a JSON equals its text.
func (s scene) equal(what string, got, want any) {
	s.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		s.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// An inbox is a client that keeps the notifications it gets.
type inbox struct {
	mu   sync.Mutex
	told []framing.Message
}

func (in *inbox) caller() bridge.Caller {
	return bridge.OnTell(bridge.Nobody, func(n framing.Message) {
		in.mu.Lock()
		defer in.mu.Unlock()
		in.told = append(in.told, n)
	})
}

// heard returns, as an array, the value at path in each notification of a method.
func (in *inbox) heard(method string, path ...string) framing.JSON {
	synctest.Wait()
	in.mu.Lock()
	defer in.mu.Unlock()
	var values []framing.JSON
	for _, n := range in.told {
		if n.Method() == method {
			values = append(values, n.Get(path...).Or("{}"))
		}
	}
	return framing.Array(values...)
}

// A sentRequest is a request that may still be open.
type sentRequest struct {
	inbox
	cancel   context.CancelFunc
	response chan framing.Message
}

// start sends req, and returns when it has got as far as it can with no time passing.
func (s scene) start(to bridge.Peer, req framing.Message) *sentRequest {
	ctx, cancel := context.WithCancel(s.Context())
	sent := &sentRequest{cancel: cancel, response: make(chan framing.Message, 1)}
	go func() {
		resp, err := to.Call(ctx, req, sent.caller())
		sent.response <- bridge.Respond(ctx, req, resp, err)
	}()
	synctest.Wait()
	return sent
}

// call returns the response to req as a client sees it.
func (s scene) call(to bridge.Peer, req framing.Message) framing.Message {
	return <-s.start(to, req).response
}

func (s scene) notify(to bridge.Peer, n framing.Message) {
	s.Helper()
	s.equal("the error of "+n.Method(), to.Notify(s.Context(), n), nil)
}

// A session is a legacy client's conversation, with what it is told outside calls.
type session struct {
	bridge.Session
	inbox
	hello framing.Message
}

func (s scene) openSession() *session {
	s.Helper()
	c := new(session)
	c.Session = s.router.Server().Legacy(s.Context(), c.caller())
	s.Cleanup(c.Close)
	c.hello = s.call(c, framing.NewInitialize(era.Anonymous, "{}"))
	if c.hello.IsError() {
		s.Fatalf("the handshake got %s", c.hello)
	}
	s.notify(c, framing.NewNotification(framing.Initialized, ""))
	return c
}

// modernRequest returns a request of a client that declares no capabilities.
func modernRequest(method string, params framing.JSON) framing.Message {
	return framing.NewRequest(method, params).With("_meta", framing.ModernMeta(era.Anonymous, "{}"))
}

// modernCall returns a tool call of a client with these capabilities.
func modernCall(tool string, capabilities framing.JSON) framing.Message {
	return modernRequest(framing.CallTool, framing.Object("name", framing.Quote(tool))).WithMeta(framing.MetaCapabilities, capabilities)
}
