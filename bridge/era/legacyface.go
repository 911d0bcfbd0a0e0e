package era

import (
	"context"
	"crypto/rand"
	"strings"
	"sync"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

// maxRounds stops a server that never has enough input.
const maxRounds = 64

// RootsInput is the key in inputRequests by which the bridge itself asks for roots, before a call
// goes to the server.
const RootsInput = "mcp-bridge/roots"

var errSessionClosed = framing.Errorf(framing.CodeUnavailable, "the session was closed")

// A legacyFace makes a modern server look like a legacy one, for one client.
type legacyFace struct {
	server      bridge.Peer
	unsolicited bridge.Caller
	life        *wait.Group // of its listens
	listens     upstreamListens
	wrapped     *wrappedTools

	mu    sync.Mutex
	terms terms
}

// terms are what the handshake and logging/setLevel have settled.
type terms struct {
	version            string       // the client's protocol version
	meta               framing.JSON // for every request
	serverCapabilities framing.JSON
}

func newLegacyFace(ctx context.Context, server bridge.Peer, unsolicited bridge.Caller, wrapped *wrappedTools) *legacyFace {
	f := &legacyFace{server: server, unsolicited: unsolicited, wrapped: wrapped}
	f.listens.open = map[string]*upstreamListen{}
	f.life = wait.NewGroup(bridge.WithIdentity(context.Background(), bridge.Identity(ctx)))
	if source, ok := server.(LogSource); ok {
		source.OnLog(f.life, f.tellLog)
	}
	return f
}

// Done implements bridge.Conn.
func (f *legacyFace) Done() <-chan struct{} { return f.life.Done() }

// Close implements bridge.Conn. It leaves the server to its other clients.
func (f *legacyFace) Close() { f.life.Close(errSessionClosed) }

// owning returns the face as a Conn that owns conn: the two end together.
func (f *legacyFace) owning(conn bridge.Conn) bridge.Conn { return ownedFace{f, conn} }

type ownedFace struct {
	*legacyFace
	conn bridge.Conn
}

func (o ownedFace) Done() <-chan struct{} { return o.conn.Done() }

func (o ownedFace) Close() {
	o.conn.Close()
	o.legacyFace.Close()
}

func (f *legacyFace) agreed() terms {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.terms
}

// Call implements bridge.Peer for a legacy request.
func (f *legacyFace) Call(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	var err error
	switch method := req.Method(); {
	case method == framing.Initialize:
		return f.initialize(ctx, req)
	case method == framing.Ping:
	case method == framing.SetLevel:
		err = f.setLevel(req.Get("level"))
	case method == framing.Subscribe:
		err = f.subscribe(ctx, req.Get("uri").Clone().Text())
	case method == framing.Unsubscribe:
		f.unsubscribe(req.Get("uri").Text())
	case method == framing.Discover || method == framing.Listen || strings.HasPrefix(method, "tasks/"):
		err = noSuchMethod(req)
	default:
		return f.forward(ctx, req, caller)
	}
	return framing.NewResult(req.ID(), "{}"), err
}

// Notify implements bridge.Peer.
func (f *legacyFace) Notify(ctx context.Context, n framing.Message) error {
	switch n.Method() {
	case framing.Initialized:
		f.watchLists(ctx)
		return nil
	case framing.RootsChanged, framing.Progress:
		return nil // a modern server asks for roots each time, and has no open question
	}
	return f.server.Notify(ctx, f.agreed().toModern(n))
}

// termsOf returns what a client's initialize asks for.
func termsOf(initialize framing.Message) terms {
	capabilities := framing.WithoutTasks(initialize.Get("capabilities").Or("{}"))
	if roots := capabilities.Get("roots"); roots.IsSet() {
		capabilities = capabilities.With("roots", roots.With("listChanged", ""))
	}
	version := initialize.Get("protocolVersion").Clone().Text()
	if !framing.IsLegacyVersion(version) {
		version = framing.LegacyVersion
	}
	return terms{version: version, meta: framing.ModernMeta(initialize.Get("clientInfo").Or(""), capabilities)}
}

func (t terms) discover() framing.Message {
	return t.toModern(framing.NewRequest(framing.Discover, "{}"))
}

func (f *legacyFace) initialize(ctx context.Context, req framing.Message) (framing.Message, error) {
	t := termsOf(req)
	found, err := f.server.Call(ctx, t.discover(), bridge.Nobody)
	offered := modernVersionIn(found)
	if found.IsError() && offered != "" {
		t.meta = t.meta.With(framing.MetaVersion, framing.Quote(offered))
		found, err = f.server.Call(ctx, t.discover(), bridge.Nobody)
	}
	found, err = framing.Result(found, err)
	if err != nil {
		return found, err
	}
	version := modernVersionIn(found)
	if version == "" {
		return found, framing.Errorf(framing.CodeUnavailable, "the server supports no modern protocol version")
	}
	t.meta = t.meta.With(framing.MetaVersion, framing.Quote(version))
	t.serverCapabilities = framing.WithoutTasks(found.Get("capabilities").Or("{}"))
	f.mu.Lock()
	f.terms = t
	f.mu.Unlock()
	return framing.NewResult(req.ID(), framing.Object(
		"protocolVersion", framing.Quote(t.version), "capabilities", t.serverCapabilities,
		"serverInfo", found.Meta(framing.MetaServer).Or(found.Get("serverInfo")).Or(Anonymous),
		"instructions", found.Get("instructions").Or(""))), nil
}

func (f *legacyFace) setLevel(level framing.JSON) error {
	if framing.Severity(level) < 0 {
		return badLevel(level)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.terms.meta = f.terms.meta.With(framing.MetaLogLevel, level)
	return nil
}

// toModern adds to a request what the handshake said.
func (t terms) toModern(req framing.Message) framing.Message {
	if req.Get("_meta") == "" {
		return req.With("_meta", t.meta)
	}
	for key, value := range t.meta.Members() {
		req = req.WithMeta(key, value)
	}
	return req
}

// forward makes the call, and puts each input_required to the client as requests.
func (f *legacyFace) forward(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	t := f.agreed()
	next := t.toModern(req)
	if req.Method() == framing.CallTool {
		next = next.With("task", "")
	}
	wasSent := false // an earlier round reached the server
	for round := range maxRounds {
		resp, err := f.server.Call(ctx, next, caller)
		if err != nil && wasSent && framing.DidNotRun(err) {
			return resp, framing.Wrap(err).WithOutcome(framing.MayHaveRun)
		} else if err != nil {
			return resp, err
		}
		switch kind := resp.Get("resultType"); {
		case !kind.IsSet() || kind.Text() == "complete":
			return f.toLegacy(t.version, req, resp), nil
		case kind.Text() != "input_required":
			return resp, framing.Errorf(framing.CodeInternal, "the server's result is of type %.40s, which a legacy client cannot take", kind)
		case !resp.Get("requestState").IsSet() && resp.Get("inputRequests").Or("{}").Canonical() == "{}":
			return resp, framing.Errorf(framing.CodeInternal, "the server's input_required has neither inputRequests nor requestState")
		}
		wasSent = wasSent || !resp.Get("inputRequests", RootsInput).IsSet()
		answers, err := t.askClient(ctx, resp.Get("inputRequests"), caller)
		if err == nil && answers == "" {
			// The server only wants to be called again; do not spin.
			err = wait.Sleep(ctx, time.Duration(min(round, 10))*50*time.Millisecond)
		}
		if err != nil {
			return resp, err
		}
		next = next.With("inputResponses", answers).With("requestState", resp.Get("requestState").Or(""))
	}
	return framing.Message{}, framing.Errorf(framing.CodeInternal, "the server still wanted input after %d rounds", maxRounds)
}

// askClient asks all questions at once, and returns the inputResponses.
func (t terms) askClient(ctx context.Context, inputs framing.JSON, caller bridge.Caller) (answers framing.JSON, failure error) {
	ctx, withdraw := context.WithCancelCause(ctx)
	defer withdraw(nil)
	var pairs []framing.JSON
	var waits []bridge.Wait
	for key, input := range inputs.Members() {
		question := t.questionFor(input)
		pairs = append(pairs, framing.JSON(key), "")
		if framing.CanAnswer(t.meta.Get(framing.MetaCapabilities), question) {
			waits = append(waits, caller.Ask(ctx, question))
		} else {
			waits = append(waits, bridge.Refuse(framing.Undeclared(question)))
		}
	}
	for i, await := range waits {
		answer, err := await()
		switch {
		case err != nil || !answer.IsError():
		case pairs[2*i] == RootsInput: // a legacy server would go on without roots
			answer = framing.NewResult(answer.ID(), `{"roots":[]}`)
		default:
			err = framing.Errorf(framing.CodeRefused, "the client did not answer the server's question: %.300q", answer.Get("message").Text())
		}
		pairs[2*i+1] = answer.Get()
		if err != nil && failure == nil {
			failure = err
			withdraw(err)
		}
	}
	if pairs == nil || failure != nil {
		return "", failure
	}
	return framing.Object(pairs...), nil
}

func (t terms) questionFor(input framing.JSON) framing.Message {
	question := framing.NewRequest(input.Get("method").Text(), input.Get("params").Or(""))
	switch {
	case question.Method() == framing.Elicit && question.Get("mode").Text() == "url":
		return question.With("elicitationId", question.Get("elicitationId").Or(framing.Quote(rand.Text())))
	case question.Method() == framing.Sample:
		return question.With("messages", olderMessages(t.version, question.Get("messages")))
	}
	return question
}
