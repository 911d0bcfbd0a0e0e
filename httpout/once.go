package httpout

import (
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync"
	"time"

	"mcp-bridge/framing"
)

const maxTurnedAway = 5

// RoundTrip sends req through net/http, without the resends that could run a call twice.
//
// net/http resends a body that it can rewind in two cases where work may have been done: after a
// PROTOCOL_ERROR over HTTP/2, and when a reused connection fails under a request with an idempotency
// key. So the body is made single-use, and resent here: if its connection was closed before it was
// written, and after REFUSED_STREAM and GOAWAY, which promise that no work was done (RFC 9113, section 8.7).
func (c *connections) RoundTrip(req *http.Request) (*http.Response, error) {
	body := req.Body
	for turnedAway := 0; ; {
		a := &attempt{connections: c, pool: c.transportFor(req.Context())}
		single := req.WithContext(httptrace.WithClientTrace(req.Context(), a.trace()))
		single.Body, single.GetBody = body, nil
		resp, err := a.pool.RoundTrip(single)
		got := a.progress()
		switch {
		case err == nil:
			c.noteReply(resp, time.Since(got.connectedAt))
			return resp, nil
		case wasTurnedAway(err):
			turnedAway++
		case got.mayBeOut:
			if got.socket.isClosed() && req.Context().Err() == nil {
				c.noteDead()
			}
			return nil, err
		case !got.reused || !got.socket.isClosed():
			return nil, unreached(err)
		}
		if turnedAway > maxTurnedAway || body != nil && req.GetBody == nil {
			return nil, unreached(err)
		}
		if body != nil {
			body, err = req.GetBody()
			if err != nil {
				return nil, err
			}
		}
	}
}

// wasTurnedAway reports whether err shows that the server did not take the request. Only the text of
// net/http's error says so. Should that text change, nothing is resent.
func wasTurnedAway(err error) bool {
	// With a single-use body, net/http tries to rewind only if its connection closed before it wrote.
	if strings.Contains(err.Error(), "cannot rewind body") {
		return true
	}
	_, cause, _ := strings.Cut(err.Error(), "cannot retry err [")
	return strings.Contains(cause, "REFUSED_STREAM") || strings.Contains(cause, "graceful shutdown GOAWAY")
}

// An attempt follows one request through net/http, whose hooks run on several goroutines.
type attempt struct {
	connections *connections
	pool        *http.Transport

	mu  sync.Mutex
	got progress
}

// progress is how far an attempt has got.
type progress struct {
	socket      *socket // nil until there is a connection
	use         int     // which use of the socket this is, as take counts them
	reused      bool
	connectedAt time.Time
	mayBeOut    bool // the server may have the whole request
}

func (a *attempt) progress() progress {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.got
}

func (a *attempt) trace() *httptrace.ClientTrace {
	return &httptrace.ClientTrace{GotConn: a.gotConn, WroteHeaders: a.wroteHeaders, WroteRequest: a.wroteRequest, PutIdleConn: a.putIdleConn}
}

func (a *attempt) gotConn(picked httptrace.GotConnInfo) {
	s := socketUnder(picked.Conn)
	use, fit := a.connections.take(s, picked)
	if !fit {
		s.abort() // the only way to refuse a connection: the request fails unwritten, and is tried again
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.got = progress{socket: s, use: use, reused: picked.Reused, connectedAt: time.Now()}
}

// wroteHeaders is called before the body is written.
func (a *attempt) wroteHeaders() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.got.mayBeOut = !a.got.socket.isClosed()
}

func (a *attempt) wroteRequest(wrote httptrace.WroteRequestInfo) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.got.mayBeOut = a.got.mayBeOut && wrote.Err == nil
}

func (a *attempt) putIdleConn(err error) {
	if got := a.progress(); err == nil {
		a.connections.release(got.socket, got.use, a.pool)
	}
}

func unreached(err error) error {
	if framing.DidNotRun(err) {
		return err // a proxy has refused, and would again
	}
	return framing.Wrap(err).WithOutcome(framing.Unreached)
}
