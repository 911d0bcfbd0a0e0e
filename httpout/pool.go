package httpout

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/net/http/httpguts"
)

// A pool reaches one origin by plain HTTP with no proxy: as a rule the server's own process, which
// closes idle connections soon and is restarted often. It asks the system whether a connection is
// still open just before it uses it, where net/http relies on a goroutine that may not have run yet.
// It also saves the hand-overs to that goroutine and back, since the caller writes and reads.
type pool struct {
	socket string // a unix socket to dial in place of the origin; optional

	mu       sync.Mutex
	idle     []*pooledConn // the most recently used is last
	sweeping bool          // a timer will run sweep
}

type pooledConn struct {
	net.Conn
	limit io.LimitedReader // on the headers of a response
	in    *bufio.Reader
	out   *bufio.Writer

	staleAt time.Time // by the wall clock, which alone counts the time that the machine slept
}

func (p *pool) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx := req.Context()
	c, err := p.take(req)
	if err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, unreached(err)
	}
	detach := context.AfterFunc(ctx, func() { _ = c.Close() })
	resp, err := c.roundTrip(req)
	if err != nil {
		detach()
		_ = c.Close()
		return nil, err
	}
	body := &pooledBody{content: resp.Body, pool: p, conn: c, keep: keepFor(resp), detach: detach}
	if resp.Body == http.NoBody {
		body.finish()
	} else {
		resp.Body = body
	}
	return resp, nil
}

// take returns an idle connection that is fit for use, or else a new one.
func (p *pool) take(req *http.Request) (*pooledConn, error) {
	if err := req.Context().Err(); err != nil {
		return nil, err
	}
	for c := p.pop(); c != nil; c = p.pop() {
		if time.Now().Before(c.staleAt) && c.isQuiet() {
			return c, nil
		}
		_ = c.Close()
	}
	address, err := httpguts.PunycodeHostPort(net.JoinHostPort(req.URL.Hostname(), cmp.Or(req.URL.Port(), "80")))
	if err != nil {
		return nil, err
	}
	network := "tcp"
	if p.socket != "" {
		network, address = "unix", p.socket
	}
	conn, err := dial(req.Context(), network, address)
	if err != nil {
		return nil, err
	}
	c := &pooledConn{Conn: conn, limit: io.LimitedReader{R: conn}, out: bufio.NewWriter(conn)}
	c.in = bufio.NewReader(&c.limit)
	return c, nil
}

func (p *pool) pop() *pooledConn {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.idle) - 1
	if last < 0 {
		return nil
	}
	c := p.idle[last]
	p.idle = slices.Delete(p.idle, last, last+1)
	return c
}

func (p *pool) put(c *pooledConn, keep time.Duration) {
	c.staleAt = time.Now().Round(0).Add(keep)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, c)
	if !p.sweeping {
		p.sweeping = true
		time.AfterFunc(keep, p.sweep)
	}
}

// sweep closes the connections that take would no longer use.
func (p *pool) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	var fresh []*pooledConn
	for _, c := range p.idle {
		if time.Now().Before(c.staleAt) {
			fresh = append(fresh, c)
		} else {
			_ = c.Close()
		}
	}
	p.idle, p.sweeping = fresh, fresh != nil
	if p.sweeping {
		time.AfterFunc(time.Until(fresh[0].staleAt), p.sweep)
	}
}

// keepFor returns how long the connection may be idle after resp.
func keepFor(resp *http.Response) time.Duration {
	if resp.Close {
		return 0
	}
	_, timeout, _ := strings.Cut(resp.Header.Get("Keep-Alive"), "timeout=")
	timeout, _, _ = strings.Cut(timeout, ",")
	if seconds, err := strconv.ParseUint(timeout, 10, 16); err == nil {
		return min(idleHTTP1, time.Duration(seconds)*time.Second/2)
	}
	return idleHTTP1
}

// isQuiet reports whether the server has neither closed the connection nor said anything unasked.
func (c *pooledConn) isQuiet() (quiet bool) {
	socket, err := c.Conn.(syscall.Conn).SyscallConn()
	if err == nil && c.in.Buffered() == 0 {
		_ = socket.Control(func(fd uintptr) { quiet = hasNothingToRead(fd) })
	}
	return quiet
}

func (c *pooledConn) roundTrip(req *http.Request) (*http.Response, error) {
	writeErr := req.Write(c.out)
	if writeErr == nil {
		writeErr = c.out.Flush()
	}
	if writeErr != nil {
		_ = c.SetReadDeadline(time.Now().Add(time.Second)) // the server may be waiting for the rest
	}
	// A server may refuse a large body and hang up before the end of it, so the reply is read even then.
	c.limit.N = http.DefaultMaxHeaderBytes
	resp, err := http.ReadResponse(c.in, req)
	for err == nil && resp.StatusCode < http.StatusOK {
		resp, err = http.ReadResponse(c.in, req)
	}
	switch {
	case err != nil && writeErr != nil:
		return nil, unreached(writeErr)
	case err != nil:
		return nil, cmp.Or(req.Context().Err(), err)
	}
	c.limit.N = math.MaxInt64
	resp.Close = resp.Close || writeErr != nil
	return resp, nil
}

// A pooledBody gives its connection back when it has been read to its end, and otherwise closes it.
type pooledBody struct {
	content io.Reader
	pool    *pool
	conn    *pooledConn
	keep    time.Duration
	detach  func() bool // from the request's context; true for the one caller that then owns conn
}

func (b *pooledBody) Read(p []byte) (int, error) {
	n, err := b.content.Read(p)
	if errors.Is(err, io.EOF) {
		b.finish()
	}
	return n, err
}

func (b *pooledBody) finish() {
	if b.keep == 0 {
		_ = b.Close()
	} else if b.detach() {
		b.pool.put(b.conn, b.keep)
	}
}

func (b *pooledBody) Close() error {
	if b.detach() {
		return b.conn.Close()
	}
	return nil
}
