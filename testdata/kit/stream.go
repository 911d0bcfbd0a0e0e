package kit

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"time"
)

// HoldStream is Stream for a client that will go away. The function that it returns hangs up, and
// waits until the bridge has noticed.
func (s *Server) HoldStream(c *Client) (hangUp func()) {
	s.t.Helper()
	req := s.NewRequest(c, http.MethodGet, "")
	conn, err := net.Dial("tcp", req.URL.Host)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { conn.Close() })
	if err := req.Write(conn); err != nil {
		s.t.Fatal(err)
	}
	resp, err := http.ReadResponse(bufio.NewReader(conn), req)
	if err != nil || resp.StatusCode != http.StatusOK {
		s.t.Fatalf("GET: %v, %v", resp, err)
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		defer resp.Body.Close()
		ReadMessages(resp, c.receive)
		_, _ = io.Copy(io.Discard, conn) // It ends when the bridge closes its side.
	}()
	return func() {
		s.t.Helper()
		_ = conn.(*net.TCPConn).CloseWrite() // It fails only if the stream has ended already.
		select {
		case <-ended:
		case <-time.After(Patience):
			s.t.Error("the bridge kept a stream whose client had hung up")
		}
		conn.Close()
	}
}
