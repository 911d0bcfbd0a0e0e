package httpout

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"mcp-bridge/framing"
)

// A pipeServer is a real HTTP server whose connections work on synctest's clock.
type pipeServer struct {
	http.Server
	t      *testing.T
	client *connections

	accepting chan net.Conn
	stop      func()
	dialed    atomic.Int32
	runs      atomic.Int32
}

type pipeListener struct{ *pipeServer }

func (l pipeListener) Addr() net.Addr { return &net.TCPAddr{} }
func (l pipeListener) Close() error   { l.stop(); return nil }

func (l pipeListener) Accept() (net.Conn, error) {
	conn, open := <-l.accepting
	if !open {
		return nil, net.ErrClosed
	}
	return conn, nil
}

// serverKind says how a server treats idle connections.
type serverKind struct {
	http2     bool
	timeout   time.Duration
	keepAlive string // the header
}

func startPipeServer(t *testing.T, kind serverKind) *pipeServer {
	s := &pipeServer{t: t, accepting: make(chan net.Conn)}
	s.stop = sync.OnceFunc(func() { close(s.accepting) })
	s.IdleTimeout, s.Protocols = kind.timeout, new(http.Protocols)
	s.Protocols.SetHTTP1(!kind.http2)
	s.Protocols.SetUnencryptedHTTP2(kind.http2)
	s.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		s.runs.Add(1)
		w.Header().Set("Keep-Alive", kind.keepAlive)
		switch r.URL.Path {
		case "/listen":
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		case "/slow":
			time.Sleep(time.Millisecond)
		case "/drop":
			panic(http.ErrAbortHandler)
		}
	})
	s.client = newConnections(func() *http.Transport {
		transport := NewTransport()
		transport.Proxy, transport.DialContext, transport.Protocols = nil, s.dial, s.Protocols
		return transport
	})
	go func() { _ = s.Serve(pipeListener{s}) }()
	t.Cleanup(func() { s.Close() })
	return s
}

func (s *pipeServer) dial(context.Context, string, string) (net.Conn, error) {
	s.dialed.Add(1)
	client, server := net.Pipe()
	s.accepting <- server
	return client, nil
}

func (s *pipeServer) post(ctx context.Context, path string) (*http.Response, error) {
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://mcp.test"+path, strings.NewReader("{}"))
	return s.client.RoundTrip(req)
}

// dialsAfter makes a call after so much idleness, and reports whether that took a new connection.
func (s *pipeServer) dialsAfter(idle time.Duration) bool {
	s.t.Helper()
	time.Sleep(idle)
	dialed, runs := s.dialed.Load(), s.runs.Load()
	resp, err := s.post(s.t.Context(), "/")
	succeeded(s.t, err)
	discard(resp)
	equal(s.t, "runs", s.runs.Load()-runs, 1)
	return s.dialed.Load() > dialed
}

func (s *pipeServer) listen() {
	resp, err := s.post(inLane(s.t.Context(), listeningLane), "/listen")
	succeeded(s.t, err)
	s.t.Cleanup(func() { resp.Body.Close() })
}

// callTogether leaves n idle connections on HTTP/1.1.
func (s *pipeServer) callTogether(n int) {
	var calls sync.WaitGroup
	for range n {
		calls.Go(func() {
			resp, err := s.post(s.t.Context(), "/slow")
			succeeded(s.t, err)
			discard(resp)
		})
	}
	calls.Wait()
}

func TestConnectionIsReusedUnlessTheServerMayBeClosingIt(t *testing.T) {
	type call struct {
		after float64 // seconds
		dials bool
	}
	const cold, warm = true, false
	for name, test := range map[string]struct {
		server serverKind
		calls  []call
	}{
		"HTTP/2":       {serverKind{http2: true}, []call{{2, warm}, {5, warm}, {8, warm}, {45, warm}, {240, warm}, {310, cold}}},
		"keeps them":   {serverKind{}, []call{{0.9, warm}, {8, warm}, {2, warm}, {5, warm}, {45, warm}, {240, warm}, {310, cold}, {2, warm}}},
		"steady calls": {serverKind{}, []call{{3, cold}, {3, cold}, {3, warm}, {3, warm}}},
		"says 60 s":    {serverKind{keepAlive: "max=5, timeout=60"}, []call{{2, warm}, {5, warm}, {58, warm}, {59.5, cold}}},
		"Node":         {serverKind{timeout: 6 * time.Second, keepAlive: "timeout=5"}, []call{{2, warm}, {3.9, warm}, {4.1, cold}, {5.99, cold}, {8, cold}, {4.5, cold}}},
		"uvicorn":      {serverKind{timeout: 5 * time.Second}, []call{{4.99, cold}, {8, cold}, {2, warm}, {3.9, warm}, {4.1, cold}, {4.99, cold}}},
		"gunicorn":     {serverKind{timeout: 2 * time.Second}, []call{{0.9, warm}, {1.99, cold}, {3, cold}, {0.9, warm}, {1.5, cold}}},
		"nginx":        {serverKind{timeout: 75 * time.Second}, []call{{80, cold}, {2, warm}, {73, warm}, {74.5, cold}}},
		"says 1 s":     {serverKind{keepAlive: "timeout=1"}, []call{{0.1, warm}, {0.5, cold}}},
		"says 0 s":     {serverKind{keepAlive: "timeout=0"}, []call{{0.001, cold}}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := startPipeServer(t, test.server)
				s.dialsAfter(0)
				s.listen()
				for i, call := range test.calls {
					if dials := s.dialsAfter(time.Duration(call.after * float64(time.Second))); dials != call.dials {
						t.Errorf("call %d, after %v s: dialled is %v", i, call.after, dials)
					}
				}
			})
		})
	}
}

func TestRoundTripShortensTheTimeToReuse(t *testing.T) {
	var k keepAlive
	k.noteReply(http.Header{"Keep-Alive": {"timeout=5"}}, 600*time.Millisecond)
	k.noteReply(nil, time.Minute) // a slow tool
	equal(t, "reused after 3.3 s", k.allows(3300*time.Millisecond), true)
	equal(t, "reused after 3.5 s", k.allows(3500*time.Millisecond), false)
}

func TestRestartIsNotTakenForTheServersTimeout(t *testing.T) {
	var k keepAlive
	k.noteClosed(20 * time.Second)
	equal(t, "reused after 45 s", k.allows(45*time.Second), false)
	k.noteOpen(45 * time.Second)
	equal(t, "reused once a connection has lasted so long", k.allows(45*time.Second), true)
	k.noteClosed(time.Millisecond)
	equal(t, "reused after a close between two calls", k.allows(2*time.Second), true)
}

func TestOlderConnectionIsNotUsedBehindAFreshOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startPipeServer(t, serverKind{keepAlive: "timeout=5"})
		s.callTogether(10)
		s.dialsAfter(3 * time.Second)
		time.Sleep(2 * time.Second)
		s.callTogether(10)
		equal(t, "connections", s.dialed.Load(), 19)
		equal(t, "runs", s.runs.Load(), 21)
	})
}

func TestSleepDropsIdleConnections(t *testing.T) {
	for _, http2 := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			s := startPipeServer(t, serverKind{http2: http2})
			s.dialsAfter(0)
			s.listen() // which keeps an HTTP/2 connection from being idle
			s.client.mu.Lock()
			s.client.awakeAt = s.client.awakeAt.Add(-10 * time.Second)
			s.client.mu.Unlock()
			equal(t, "dialled after the sleep", s.dialsAfter(0), true)
			equal(t, "dialled again", s.dialsAfter(0), false)
		})
	}
}

func TestDeadConnectionDropsTheIdleOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startPipeServer(t, serverKind{})
		s.callTogether(3)
		_, err := s.post(t.Context(), "/drop")
		failed(t, err, framing.MayHaveRun)
		equal(t, "runs", s.runs.Load(), 4)
		equal(t, "dialled", s.dialsAfter(0), true)
	})
}

func TestCancelledCallLeavesTheIdleConnections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startPipeServer(t, serverKind{})
		s.callTogether(3)
		ctx, cancel := context.WithTimeout(t.Context(), time.Microsecond)
		defer cancel()
		_, err := s.post(ctx, "/slow")
		failed(t, err, framing.MayHaveRun)
		equal(t, "dialled", s.dialsAfter(10*time.Millisecond), false)
	})
}
