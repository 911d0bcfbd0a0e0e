// Package httpin offers a bridge.Server over Streamable HTTP, to clients of both eras.
//
// A request passes [Gate] and [Require] on its way to [Endpoint], where to start reading.
// modern.go serves stateless requests, and legacy.go and session.go serve sessions.
package httpin

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
)

// Config configures an Endpoint.
type Config struct {
	Server     bridge.Server
	MaxRequest int    // bytes in a request body
	LimitFlag  string // the flag that raises MaxRequest
	Load       *bridge.Load
	Log        *slog.Logger

	SessionIdle    time.Duration // how long a client with no stream may be idle before it counts as away
	AbandonedAfter time.Duration // the same, for a client that has closed its listening stream
}

// An Endpoint is the handler of one MCP URL.
type Endpoint struct {
	Config
	params        framing.ParamIndex
	listing       singleflight.Group // shares the listing of tools that fills params
	listed        atomic.Bool        // the tools have been listed, or that was tried
	listening     context.Context    // ends all listening streams
	stopListening context.CancelCauseFunc
	responses     dueResponses // to modern requests

	mu       sync.Mutex
	sessions map[string]*session
}

// New returns an Endpoint.
func New(config Config) *Endpoint {
	e := &Endpoint{Config: config, sessions: map[string]*session{}}
	e.listening, e.stopListening = context.WithCancelCause(context.Background())
	return e
}

// NewServer returns an HTTP server with timeouts that suit long calls and streams.
// Cancelling calls ends the modern requests that are open, with its cause as their error.
func NewServer(calls context.Context, handler http.Handler, log *slog.Logger) *http.Server {
	calls = withRefusalLog(calls, log)
	return &http.Server{
		Handler:     handler,
		BaseContext: func(net.Listener) context.Context { return calls },
		ReadTimeout: stallLimit, // net/http lifts it once the body is read
		// This is longer than any client's idle timeout, so that the client closes first. A client
		// that reuses a connection just as we close it cannot know whether its call ran.
		IdleTimeout: 15 * time.Minute,
		ErrorLog:    slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
}

// EndListens ends the streams that only listen, as the first step of a shutdown.
func (e *Endpoint) EndListens() { e.stopListening(bridge.ErrShutdown) }

// Close ends every session.
func (e *Endpoint) Close() {
	e.EndListens()
	for _, s := range e.allSessions() {
		s.close(bridge.ErrShutdown)
	}
}

func (e *Endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.Method == http.MethodPost:
		e.post(w, r)
	case (r.Method == http.MethodGet || r.Method == http.MethodDelete) && !saysModern(r):
		e.serveSession(e.newStream(w, r), r, framing.Message{}, "")
	default:
		w.Header().Set("Allow", "POST")
		http.Error(w, "mcp-bridge: use POST; only a legacy session has GET and DELETE", http.StatusMethodNotAllowed)
	}
}

// saysModern reports whether the headers choose the modern path. A request with a session id never
// does: in a session, a version other than the agreed one is an error.
func saysModern(r *http.Request) bool {
	return r.Header.Get(framing.HeaderSession) == "" && framing.IsModernVersion(r.Header.Get(framing.HeaderVersion))
}

func (e *Endpoint) post(w http.ResponseWriter, r *http.Request) {
	reply := e.newStream(w, r)
	if reply.accepts == (accepted{}) {
		http.Error(w, "mcp-bridge: the Accept header must allow application/json or text/event-stream", http.StatusNotAcceptable)
		return
	}
	body, free, err := e.readBody(w, r)
	if err != nil {
		e.refuse(w, r, err)
		return
	}
	defer free()
	if framing.IsBatch(body) {
		reply.isBatch = true
		e.serveSession(reply, r, framing.Message{}, body)
		return
	}
	m, err := framing.Parse(body)
	switch {
	case err != nil:
		e.refuse(w, r, err)
	case m.IsModern() || saysModern(r):
		e.postModern(reply, r, framing.TraceToMeta(m, r.Header))
	case m.IsRequest() && m.Method() == framing.Initialize:
		e.initialize(reply, r, m)
	default:
		e.serveSession(reply, r, m, "")
	}
}

// refuse answers a request whose body is no message.
func (e *Endpoint) refuse(w http.ResponseWriter, r *http.Request, err error) {
	bad, isBad := errors.AsType[*framing.BadMessage](err)
	switch {
	case framing.CodeOf(err) == framing.CodeOverloaded:
		overloaded(w, err)
	case !isBad:
		writeError(w, http.StatusRequestTimeout, "", framing.Errorf(framing.CodeInvalidRequest, "the request body did not arrive whole within %v", stallLimit))
	default:
		client := new(bridge.ClientEnd)
		if s := e.find(r); s != nil {
			client = &s.client // so that a bad answer fails its question
		}
		status, response := http.StatusBadRequest, client.Reject(bad)
		if response.Code() == framing.CodeTooLarge {
			status = http.StatusRequestEntityTooLarge
		}
		writeJSON(w, status, response, response.Len())
	}
}

func overloaded(w http.ResponseWriter, err error) {
	w.Header().Set("Retry-After", "1")
	writeError(w, http.StatusServiceUnavailable, "", err)
}

// acknowledge replies to a message that has no response.
func acknowledge(w http.ResponseWriter, err error) {
	switch {
	case err == nil:
		w.WriteHeader(http.StatusAccepted)
	case framing.CodeOf(err) == framing.CodeOverloaded:
		overloaded(w, err)
	default:
		writeError(w, http.StatusBadGateway, "", err)
	}
}

// call makes a request that no ClientEnd tracks, within the limits on what is in flight. It returns
// what the client gets, and the error if that is the bridge's own.
func (e *Endpoint) call(ctx context.Context, server bridge.Peer, req framing.Message, caller bridge.Caller) (resp framing.Message, err error) {
	leave, err := e.Load.Admit(req.IsListen())
	if err == nil {
		defer leave()
		resp, err = server.Call(bridge.WithArrival(ctx, req), req, caller)
	}
	return bridge.Respond(ctx, req, resp, err), err
}

// listenOn returns a context that ends when the stream's client falls behind, or the
// bridge shuts down.
func (e *Endpoint) listenOn(reply *stream) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancelCause(reply.request)
	stop := context.AfterFunc(e.listening, func() { cancel(bridge.ErrShutdown) })
	reply.overflow = cancel
	return ctx, func() { stop(); cancel(nil) }
}
