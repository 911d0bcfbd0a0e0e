package httpout

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/internal/wait"
)

const (
	// listenWithin is how long the handshake waits for the GET stream. A server drops what it
	// has to say before that is open, but some send no headers until they say something.
	listenWithin = 250 * time.Millisecond

	// shortestPause is before a stream is opened again, whatever the server asks for.
	shortestPause = 50 * time.Millisecond
)

// startListening opens a legacy session's GET stream, and keeps it open.
func (c *conn) startListening() {
	if c.legacy().endpoint != nil {
		return
	}
	c.listening.Do(func() {
		answered := make(chan struct{})
		l := &listener{conn: c, answered: sync.OnceFunc(func() { close(answered) })}
		c.startReader(func() { wait.Persist(c.usable, nil, l.attempt) })
		wait.ClosedWithin(answered, listenWithin)
	})
}

// A listener reads a session's GET stream, across the requests that carry it.
type listener struct {
	*conn
	answered func() // lets the handshake go on
	at       cursor
	worked   bool // the server has given such a stream before
}

// attempt listens until the stream breaks, and reports whether to give up.
func (l *listener) attempt() (done bool) {
	ended := make(chan struct{})
	defer close(ended)
	l.update(func(s *legacyState) { s.streamEnded = ended })
	defer l.update(func(s *legacyState) { s.streamEnded = nil })
	for {
		resp, err := l.get(l.usable, l.at)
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

// awaitOnStream waits for a response that is to come on the GET stream. It may be lost with that.
func (c *conn) awaitOnStream(ctx context.Context, x *bridge.Exchange, streamEnded <-chan struct{}) error {
	select {
	case <-x.Done():
		return nil
	case <-streamEnded:
	case <-ctx.Done():
	}
	return c.remote.broken(errStreamEnded)
}
