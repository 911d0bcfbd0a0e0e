package httpout

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
)

// A rig is a conversation with a scripted server, on synctest's clock.
type rig struct {
	bridge.Conn
	t     *testing.T
	began time.Time

	mu   sync.Mutex
	seen []seenRequest
}

// A seenRequest is what the server got.
type seenRequest struct {
	*http.Request
	message framing.Message
	name    string        // the message's method, or else that of HTTP
	at      time.Duration // since the test began
}

// A script answers a request. With nil and no error it leaves that to a plain legacy server.
type script func(r seenRequest) (*http.Response, error)

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// inRig runs test. Nothing that the conversation started may outlast its Close.
func inRig(t *testing.T, test func(t *testing.T, start func(script) *rig)) {
	synctest.Test(t, func(t *testing.T) {
		test(t, func(answer script) *rig {
			r := &rig{t: t, began: time.Now()}
			target, _ := url.Parse("https://mcp.test/mcp")
			transport := roundTripFunc(func(req *http.Request) (*http.Response, error) { return r.serve(req, answer) })
			remote := New(Config{URL: target, Transport: transport, MaxMessage: 1 << 20, Load: bridge.NewLoad(0), Log: slog.New(slog.DiscardHandler)})
			r.Conn, _ = remote.Dial(t.Context(), bridge.Nobody)
			t.Cleanup(r.Close)
			return r
		})
	})
}

func (r *rig) serve(req *http.Request, answer script) (*http.Response, error) {
	seen := seenRequest{Request: req, name: req.Method, at: r.elapsed()}
	if req.Body != nil {
		body, _ := io.ReadAll(req.Body)
		seen.message, _ = framing.Parse(string(body))
		seen.name = seen.message.Method()
	}
	r.mu.Lock()
	r.seen = append(r.seen, seen)
	r.mu.Unlock()
	resp, err := answer(seen)
	switch {
	case err != nil:
		return nil, err
	case resp != nil:
	case req.Method == http.MethodGet:
		resp = reply(http.StatusMethodNotAllowed, "")
	case seen.message.IsRequest():
		resp = reply(http.StatusOK, seen.response(), framing.HeaderSession, "s1")
	default:
		resp = reply(http.StatusAccepted, "")
	}
	resp.Request = req
	return resp, nil
}

func (s seenRequest) response() string {
	return `{"jsonrpc":"2.0","id":` + string(s.message.ID()) + `,"result":{"protocolVersion":"2025-11-25"}}`
}

// stream opens a reply's events. It ends with the request, or when its writer is closed.
func (s seenRequest) stream() (*http.Response, *io.PipeWriter) {
	body, events := io.Pipe()
	context.AfterFunc(s.Context(), func() { events.CloseWithError(s.Context().Err()) })
	resp := reply(http.StatusOK, "", "Content-Type", "text/event-stream")
	resp.Body = body
	return resp, events
}

// hang is a server that answers nothing until we hang up.
func (s seenRequest) hang() (*http.Response, error) {
	<-s.Context().Done()
	return nil, s.Context().Err()
}

func reply(status int, body string, header ...string) *http.Response {
	resp := &http.Response{StatusCode: status, Header: http.Header{}, ContentLength: -1, Body: io.NopCloser(strings.NewReader(body))}
	for i := 0; i < len(header); i += 2 {
		resp.Header.Set(header[i], header[i+1])
	}
	return resp
}

// on is a script for the requests of one name.
func on(name string, answer script) script {
	return func(r seenRequest) (*http.Response, error) {
		if r.name != name {
			return nil, nil
		}
		return answer(r)
	}
}

func (r *rig) elapsed() time.Duration { return time.Since(r.began) }

func (r *rig) requests(name string) (found []seenRequest) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, seen := range r.seen {
		if seen.name == name {
			found = append(found, seen)
		}
	}
	return found
}

func (r *rig) request(ctx context.Context, method string) error {
	_, err := framing.Result(r.Call(ctx, framing.NewRequest(method, "{}").WithID("1"), bridge.Nobody))
	return err
}

func (r *rig) callTool() error { return r.request(r.t.Context(), framing.CallTool) }

// open does the legacy handshake.
func (r *rig) open() *rig {
	r.t.Helper()
	initialized, _ := framing.Parse(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	succeeded(r.t, r.request(r.t.Context(), framing.Initialize))
	succeeded(r.t, r.Notify(r.t.Context(), initialized))
	synctest.Wait() // for the GET stream
	return r
}

func succeeded(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(framing.Describe(err))
	}
}

func failed(t *testing.T, err error, outcome framing.Outcome, words ...string) {
	t.Helper()
	if err == nil {
		t.Fatal("it succeeded")
	}
	equal(t, "the outcome of "+err.Error(), framing.OutcomeOf(err), outcome)
	for _, word := range words {
		if !strings.Contains(framing.Describe(err), word) {
			t.Errorf("%q is missing from %q", word, framing.Describe(err))
		}
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// send writes an event. The reader may have gone.
func send(events io.Writer, data string) { _, _ = io.WriteString(events, "data: "+data+"\n\n") }

var errRefusedDial = framing.Failf("connection refused").WithOutcome(framing.Unreached)
