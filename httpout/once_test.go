package httpout

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"mcp-bridge/framing"
)

const okReply = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"

// A rawServer answers each request on a real socket, after its headers, as the test says.
type rawServer struct {
	*connections
	t        *testing.T
	url      string
	accepted atomic.Int32
	ended    chan struct{} // gets a value when a connection has been closed
}

func startRawServer(t *testing.T, answer func(conn net.Conn, req *http.Request)) *rawServer {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	succeeded(t, err)
	t.Cleanup(func() { listener.Close() })
	s := &rawServer{connections: newConnections(NewTransport), t: t, url: "http://" + listener.Addr().String(), ended: make(chan struct{}, 100)}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			s.accepted.Add(1)
			go func() {
				in := bufio.NewReader(conn)
				for req, err := http.ReadRequest(in); err == nil; req, err = http.ReadRequest(in) {
					answer(conn, req)
				}
				conn.Close()
				s.ended <- struct{}{}
			}()
		}
	}()
	return s
}

func says(text string) func(net.Conn, *http.Request) {
	return func(conn net.Conn, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body)
		_, _ = io.WriteString(conn, text)
	}
}

func (s *rawServer) post(ctx context.Context, body string) (*http.Response, error) {
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, s.url, strings.NewReader(body))
	return s.RoundTrip(req)
}

func (s *rawServer) call() string {
	s.t.Helper()
	resp, err := s.post(s.t.Context(), "{}")
	succeeded(s.t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	succeeded(s.t, err)
	return string(text)
}

func (s *rawServer) awaitClose() {
	s.t.Helper()
	select {
	case <-s.ended:
	case <-time.After(30 * time.Second):
		s.t.Fatal("the connection stayed open")
	}
}

func TestCallSeesACloseThatCameUnannounced(t *testing.T) {
	t.Parallel()
	s := startRawServer(t, func(conn net.Conn, req *http.Request) {
		says(okReply)(conn, req)
		conn.Close()
	})
	for range 100 {
		equal(t, "reply", s.call(), "ok")
		s.awaitClose()
	}
}

func TestFailureSaysWhetherTheRequestWentOut(t *testing.T) {
	t.Parallel()
	large := strings.Repeat(" ", 64<<20) // more than the system buffers
	hangUp := func(conn net.Conn, _ *http.Request) { conn.Close() }
	_, err := startRawServer(t, hangUp).post(t.Context(), "{}")
	failed(t, err, framing.MayHaveRun)
	_, err = startRawServer(t, hangUp).post(t.Context(), large)
	failed(t, err, framing.Unreached)
}

func TestDialCheckSeesTheResolvedAddress(t *testing.T) {
	t.Parallel()
	s := startRawServer(t, says(okReply))
	ctx := WithDialCheck(t.Context(), func(_, resolved string) error { return framing.Failf("not to %s", resolved) })
	_, err := s.post(ctx, "{}")
	failed(t, err, framing.Unreached, "not to 127.0.0.1:")
	equal(t, "connections", s.accepted.Load(), 0)
}
