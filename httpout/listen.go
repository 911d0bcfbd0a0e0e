package httpout

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

const (
	// listenWithin is how long after the handshake a request may wait for the GET stream. A server
	// drops the messages that it sends before the stream is open. The wait is limited because some
	// servers send no headers until their first message.
	listenWithin = 250 * time.Millisecond

	// shortestPause is the least time before a stream is opened again, whatever the server asks for.
	shortestPause = 50 * time.Millisecond
)

// startListening opens a legacy session's GET stream, and keeps it open. initialized is closed
// when the server has answered the last message of the handshake.
func (c *conn) startListening(ctx context.Context, initialized <-chan struct{}) {
	if c.legacy().endpoint != nil {
		return
	}
	c.listening.Do(func() {
		ready := make(chan struct{})
		l := &listener{conn: c, life: bridge.OnBehalfOf(ctx, c.usable), initialized: initialized, answered: sync.OnceFunc(func() { close(ready) })}
		c.update(func(s *legacyState) { s.streamReady = ready })
		time.AfterFunc(listenWithin, l.answered)
		c.startReader(func() { wait.Persist(c.usable, nil, l.attempt) })
	})
}

// awaitListening delays a request until the GET stream is open, since the request may make the server send
// on that stream. A list request does not wait: it causes no such message, and a person is waiting for it.
func (c *conn) awaitListening(ctx context.Context, req framing.Message) error {
	ready := c.legacy().streamReady
	if ready == nil || strings.HasSuffix(req.Method(), "/list") {
		return nil
	}
	if err := wait.For(ctx, ready); err != nil {
		return framing.NotSent(err)
	}
	return nil
}

// A listener reads a session's GET stream, across the requests that carry it.
type listener struct {
	*conn
	life        context.Context // of its requests
	initialized <-chan struct{}
	answered    func() // lets waiting requests go on
	at          cursor
	worked      bool // the server has given such a stream before
}

// attempt listens until the stream breaks, and reports whether to give up.
func (l *listener) attempt() (done bool) {
	ended := make(chan struct{})
	defer close(ended)
	l.update(func(s *legacyState) { s.streamEnded = ended })
	defer l.update(func(s *legacyState) { s.streamEnded = nil })
	for {
		resp, err := l.open()
		l.answered()
		if err != nil {
			return false
		}
		if resp.StatusCode != http.StatusOK {
			return l.refused(l.readRefusal(resp))
		}
		if !isEventStream(resp) {
			_ = resp.Body.Close()
			return true
		}
		l.worked = true
		err = l.readEvents(resp, nil, &l.at)
		_ = resp.Body.Close()
		if l.at.retry == 0 {
			return false
		}
		// A server that closes the stream and names a time wants to be polled.
		if wait.Sleep(l.usable, max(l.at.retry, shortestPause)) != nil || !errors.Is(err, errStreamEnded) {
			return false
		}
	}
}

// open requests the GET stream. A server may refuse a GET that arrives before the end of the
// handshake, so such a GET is repeated after the handshake.
func (l *listener) open() (*http.Response, error) {
	ctx := inLane(l.life, listeningLane)
	early := !wait.IsClosed(l.initialized)
	resp, err := l.get(ctx, l.at)
	if err != nil || !early || resp.StatusCode == http.StatusOK || resp.StatusCode == http.StatusMethodNotAllowed {
		return resp, err
	}
	discard(resp)
	if err := wait.For(ctx, l.initialized); err != nil {
		return nil, err
	}
	return l.get(ctx, l.at)
}

func (l *listener) refused(r refusal) (done bool) {
	switch {
	case l.worked && r.lostSession(l.legacy()): // at first, a 404 may only mean that there is no GET
		l.disable()
		return true
	case r.aboutMessage() && l.at.lastID != "":
		l.at.lastID = "" // the server no longer has that event
		return false
	}
	// 409 is a server that has yet to notice the end of our last stream.
	return r.aboutMessage() && r.StatusCode != http.StatusConflict || r.StatusCode == http.StatusNotImplemented
}

// awaitOnStream waits for a response that is to come on the GET stream. It fails if the stream ends
// first, since the response may have been lost with it.
func (c *conn) awaitOnStream(ctx context.Context, x *bridge.Exchange, streamEnded <-chan struct{}) error {
	select {
	case <-x.Done():
		return nil
	case <-streamEnded:
	case <-ctx.Done():
	}
	return c.remote.broken(errStreamEnded)
}
