package httpout

import (
	"context"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync"
	"time"
)

// No system tells us when the machine sleeps, and their monotonic clocks differ on whether that time
// counts. So while there may be idle connections, a timer reads the wall clock, and a gap between two
// readings means that the machine slept.
const (
	clockCheck    = 2 * time.Second
	shortestSleep = 2 * clockCheck
)

// NewTransport returns the http.Transport that a Network is built on. Requests that need nothing else
// of a Network can use it directly.
func NewTransport() *http.Transport {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         dial,
		TLSHandshakeTimeout: 10 * time.Second,
		ForceAttemptHTTP2:   true,
		MaxIdleConnsPerHost: 1024,
		IdleConnTimeout:     earliestClose,
		// HTTP/2 pings check the connection beyond a proxy, which TCP's keep-alive probes do not.
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: deadAfter, PingTimeout: 10 * time.Second},
		OnProxyConnectResponse: checkTunnel,
	}
}

// A lane is a kind of request that may need a pool of its own.
type lane int

const (
	usualLane lane = iota

	// listeningLane is for listening streams. On HTTP/1.1 such a stream occupies its connection, so it
	// must not take an open one that calls could use.
	listeningLane

	// crowdedLane is for requests made while more than crowdedAt are open. On HTTP/2 net/http buffers
	// one flow-control window of each reply that we are not reading yet. A large window is what makes
	// a distant server fast, so only these requests get a small one.
	crowdedLane
)

const (
	crowdedAt     = 32 // open requests
	usualWindow   = 2 << 20
	crowdedWindow = 64 << 10
)

type laneKey struct{}

func inLane(ctx context.Context, l lane) context.Context { return context.WithValue(ctx, laneKey{}, l) }

// connections manages the connections to one origin. net/http pools them. This type watches the pool
// through httptrace, and keeps requests off the connections that may be dead or about to close.
type connections struct {
	create func() *http.Transport

	mu    sync.Mutex
	pools map[lane]*http.Transport // each is made when it is first needed
	http1 bool                     // the last reply came by HTTP/1.1

	keepAlive keepAlive
	idleSince map[*socket]time.Time // the idle HTTP/1.1 connections that have carried a request
	lastIdle  time.Time             // when a connection of the usual lane last became idle

	usedAt  time.Time
	awakeAt time.Time   // the last reading of the wall clock
	clock   *time.Timer // runs checkClock; nil while nothing is in use
}

func newConnections(create func() *http.Transport) *connections {
	return &connections{create: create, pools: map[lane]*http.Transport{}, idleSince: map[*socket]time.Time{}}
}

// transportFor returns the pool that a request with this context is to use.
func (c *connections) transportFor(ctx context.Context) *http.Transport {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.noticeSleep()
	c.usedAt = time.Now()
	if c.clock == nil {
		c.clock = time.AfterFunc(clockCheck, c.checkClock)
	}
	l, _ := ctx.Value(laneKey{}).(lane)
	if l == listeningLane && !c.http1 || l == crowdedLane && c.http1 {
		l = usualLane
	}
	if l == usualLane && c.sparesIdle() {
		delete(c.pools, l)
		c.lastIdle = time.Time{}
	}
	if c.pools[l] == nil {
		c.pools[l] = c.newTransport(l)
	}
	return c.pools[l]
}

// sparesIdle reports whether the idle connections should be left open but unused. That is so when only our
// guess at the server's timeout forbids their use: how long they then stay open shows the real timeout.
func (c *connections) sparesIdle() bool {
	return !c.lastIdle.IsZero() && !c.allows(time.Since(c.lastIdle)) && c.keepAlive.isGuess()
}

// allows reports whether a connection that has been idle for so long may be used. It first tells
// keepAlive how long the connections that are still open have lasted.
func (c *connections) allows(idle time.Duration) bool {
	if idle >= earliestClose {
		for s, since := range c.idleSince {
			if lasted := time.Since(since); lasted > c.keepAlive.survived && s.isQuiet() {
				c.keepAlive.noteOpen(lasted)
			}
		}
	}
	return c.keepAlive.allows(idle)
}

func (c *connections) newTransport(l lane) *http.Transport {
	t := c.create()
	t.IdleConnTimeout = maxIdle
	t.HTTP2.MaxReceiveBufferPerStream = usualWindow
	if l == crowdedLane {
		t.HTTP2.MaxReceiveBufferPerStream = crowdedWindow
	}
	open := t.DialContext
	t.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := open(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &socket{Conn: conn, onClose: c.noteClosed, closed: make(chan struct{})}, nil
	}
	return t
}

// take reports whether s may carry the request that net/http has picked it for. The caller later
// passes use to release.
func (c *connections) take(s *socket, picked httptrace.GotConnInfo) (use int, fit bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	fit = true
	if since, isIdle := c.idleSince[s]; isIdle {
		fit = c.allows(time.Since(since)) && s.isQuiet()
	} else if s.uses == 0 { // a server has a separate timeout for a connection's first request
		fit = picked.IdleTime < earliestClose
	}
	delete(c.idleSince, s)
	s.uses++
	return s.uses, fit
}

// release notes that s is idle in pool again. net/http reports that late, when the next request may
// already have taken s; use tells whether one has.
func (c *connections) release(s *socket, use int, pool *http.Transport) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.uses != use || s.isClosed() {
		return
	}
	c.idleSince[s] = time.Now()
	if pool == c.pools[usualLane] {
		c.lastIdle = time.Now()
	}
}

func (c *connections) noteReply(resp *http.Response, waited time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.http1 = resp.ProtoMajor == 1
	c.keepAlive.noteReply(resp.Header, waited)
}

func (c *connections) noteClosed(s *socket) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.noticeSleep()
	since, wasIdle := c.idleSince[s]
	delete(c.idleSince, s)
	if s.broken.Load() {
		c.dropIdle()
	} else if wasIdle {
		c.keepAlive.noteClosed(time.Since(since))
	}
}

// noteDead drops the idle connections after a connection has failed during a request. What killed that
// one may have killed the others.
func (c *connections) noteDead() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropIdle()
}

func (c *connections) checkClock() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.noticeSleep()
	if time.Since(c.usedAt) < maxIdle {
		c.clock.Reset(clockCheck)
	} else {
		c.clock = nil // so the next request finds a gap too
	}
}

func (c *connections) noticeSleep() {
	now := time.Now().Round(0) // Round(0) strips the monotonic reading
	if now.Sub(c.awakeAt).Abs() > shortestSleep {
		c.dropIdle()
	}
	c.awakeAt = now
}

// dropIdle closes the idle connections, so that later requests dial. It also replaces the pools,
// because net/http never counts an HTTP/2 connection as idle while it carries a listening stream. Open
// requests go on.
func (c *connections) dropIdle() {
	for s := range c.idleSince {
		s.abort()
	}
	clear(c.idleSince)
	for _, pool := range c.pools {
		go pool.CloseIdleConnections() // not under our lock, which noteClosed takes
	}
	clear(c.pools)
	c.lastIdle = time.Time{}
}
