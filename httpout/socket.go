package httpout

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"mcp-bridge/internal/wait"
)

const dialTimeout = 5 * time.Second

// earlyReplyWithin is how long net/http gets to read a reply that has already arrived.
const earlyReplyWithin = 100 * time.Millisecond

// deadAfter is how long the other end may acknowledge nothing. Left alone, Linux waits 15 minutes.
const deadAfter = 30 * time.Second

// A DialCheck may refuse a connection to target, a host and port, once the address is resolved.
type DialCheck func(target, resolved string) error

type dialCheckKey struct{}

// WithDialCheck returns a context whose requests open only the connections that check allows.
func WithDialCheck(ctx context.Context, check DialCheck) context.Context {
	return context.WithValue(ctx, dialCheckKey{}, check)
}

// CheckDial applies the DialCheck of ctx, if it has one.
func CheckDial(ctx context.Context, target, resolved string) error {
	if check, ok := ctx.Value(dialCheckKey{}).(DialCheck); ok {
		return check(target, resolved)
	}
	return nil
}

// dial opens a connection that breaks if it goes dead, as after a change of Wi-Fi.
func dial(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{
		Timeout: dialTimeout,
		ControlContext: func(ctx context.Context, _, resolved string, _ syscall.RawConn) error {
			return CheckDial(ctx, address, resolved)
		},
	}
	conn, err := dialer.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	// A connection within this machine cannot go dead, and a server there may be too busy to read.
	tcp, isTCP := conn.(*net.TCPConn)
	if !isTCP || tcp.RemoteAddr().(*net.TCPAddr).IP.IsLoopback() {
		return conn, nil
	}
	// Keep-alive probes detect a dead connection while we wait for a reply, and limitUnacknowledged
	// does so while we send. Errors are ignored: the connection works on a system that lacks either.
	_ = tcp.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true, Idle: deadAfter / 2, Interval: deadAfter / 6, Count: 3})
	if socket, err := tcp.SyscallConn(); err == nil {
		_ = socket.Control(func(fd uintptr) { _ = limitUnacknowledged(fd, deadAfter) })
	}
	return conn, nil
}

// A socket is a connection in net/http's pool that tells us how it ends.
type socket struct {
	net.Conn
	onClose func(*socket)

	closing sync.Once
	closed  chan struct{}
	broken  atomic.Bool // it was reset or timed out, not closed in an orderly way
	uses    int         // the requests that it was picked for; connections.mu guards it
}

// socketUnder finds the socket below the TLS of a server, and that of a proxy.
func socketUnder(conn net.Conn) *socket {
	if secure, ok := conn.(*tls.Conn); ok {
		return socketUnder(secure.NetConn())
	}
	return conn.(*socket)
}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		s.broken.Store(true)
	}
	return n, err
}

// Write delays the report of a failure. A server may refuse a large request and hang up before reading
// all of it, and net/http drops that reply if it hears of the failed write first.
func (s *socket) Write(p []byte) (int, error) {
	n, err := s.Conn.Write(p)
	if err != nil {
		wait.ClosedWithin(s.closed, earlyReplyWithin)
	}
	return n, err
}

func (s *socket) Close() error {
	if s.markClosed() {
		s.onClose(s)
	}
	return s.Conn.Close()
}

// abort closes the socket without calling onClose, since a close of our own says nothing about the server.
func (s *socket) abort() {
	s.markClosed()
	_ = s.Conn.Close()
}

func (s *socket) markClosed() (first bool) {
	s.closing.Do(func() {
		close(s.closed)
		first = true
	})
	return first
}

func (s *socket) isClosed() bool { return wait.IsClosed(s.closed) }

// isQuiet reports whether the server has neither closed the socket nor said anything. net/http
// learns that from a goroutine, which may not have run yet if this process was stopped or busy.
func (s *socket) isQuiet() bool {
	quiet := true
	if conn, ok := s.Conn.(syscall.Conn); ok {
		if raw, err := conn.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { quiet = hasNothingToRead(fd) })
		}
	}
	return quiet && !s.isClosed()
}
