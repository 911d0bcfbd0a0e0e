package httpin

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

// maxSessions matters where sessions have no process of their own.
const maxSessions = 4096

var errSessionEnded = framing.Errorf(framing.CodeUnavailable, "the session has ended; the call may have run")

// errKnownEnd reads the same, but is an end that the client knows of: a DELETE, or a failed handshake.
var errKnownEnd = framing.Wrap(errSessionEnded)

// A session is one legacy client's conversation. It is that conversation's unsolicited Caller.
type session struct {
	endpoint     *Endpoint
	id, identity string
	conn         bridge.Conn
	client       bridge.ClientEnd
	listened     atomic.Bool // its client has opened a GET stream
	mailbox

	// life ends when we end the session, but not when conn does. Calls run under it, and not under
	// their request's context: a legacy client that hangs up has not cancelled.
	life context.Context
	end  context.CancelCauseFunc // needs mu

	mu         sync.Mutex
	version    string // as the handshake agreed it
	busy       int    // open HTTP requests
	lastActive time.Time
	tasks      tasks
}

// openSession returns a session that has been entered.
func (e *Endpoint) openSession(ctx context.Context) (*session, error) {
	e.mu.Lock()
	full := len(e.sessions) >= maxSessions
	e.mu.Unlock()
	if full {
		madeRoom := e.Reclaim()
		if !madeRoom {
			return nil, framing.Overloaded("%d sessions are in use; try again later", maxSessions)
		}
	}
	s := &session{endpoint: e, id: rand.Text(), identity: bridge.Identity(ctx), busy: 1, tasks: tasks{}}
	s.client.Load, s.client.Log = e.Load, e.Log
	conn, err := e.Server.Legacy(ctx, s)
	if err != nil {
		return nil, err
	}
	s.conn = conn
	s.life, s.end = context.WithCancelCause(bridge.WithIdentity(context.Background(), s.identity))
	e.mu.Lock()
	defer e.mu.Unlock()
	e.sessions[s.id] = s
	return s, nil
}

// find returns the request's session, which may have ended. It does not show that another identity's exists.
func (e *Endpoint) find(r *http.Request) *session {
	id := r.Header.Get(framing.HeaderSession)
	e.mu.Lock()
	defer e.mu.Unlock()
	s, found := e.sessions[id]
	if !found {
		s, found = e.ended.Get(id)
	}
	if !found || s.identity != bridge.Identity(r.Context()) {
		return nil
	}
	return s
}

func (e *Endpoint) allSessions() []*session {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Collect(maps.Values(e.sessions))
}

// begin is for a session whose handshake has succeeded.
func (s *session) begin(version string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.version = version
	if s.life.Err() == nil { // so Endpoint.Close has yet to wait
		s.endpoint.watching.Go(s.watch)
	}
}

// watch ends the session when its conversation has ended, or its client has gone.
func (s *session) watch() {
	for !s.ended() {
		select {
		case <-time.After(s.expire()):
		case <-s.conn.Done():
		case <-s.life.Done():
		}
	}
	s.retire() // and not s.close: the open calls have their own error, with the exit status
}

func (s *session) agreedVersion() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.version
}

func (s *session) ended() bool { return s.life.Err() != nil || wait.IsClosed(s.conn.Done()) }

func (s *session) enter() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended() {
		return false
	}
	s.busy++
	s.lastActive = time.Now()
	return true
}

func (s *session) leave() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.busy--
	s.lastActive = time.Now()
}

func (s *session) close(cause error) {
	s.mu.Lock()
	s.end(cause)
	s.mu.Unlock()
	s.retire()
}

// retire releases what an ended session holds.
func (s *session) retire() {
	s.client.Leave(errSessionEnded)
	s.empty()
	e := s.endpoint
	e.mu.Lock()
	if e.sessions[s.id] == s && !errors.Is(context.Cause(s.life), errKnownEnd) {
		e.ended.Put(s.id, s, 0)
	}
	delete(e.sessions, s.id)
	e.mu.Unlock()
	s.conn.Close()
}

// Tell implements bridge.Caller.
func (s *session) Tell(n framing.Message) {
	s.followTask(n, n)
	s.post(n)
}

// Ask implements bridge.Caller.
func (s *session) Ask(ctx context.Context, question framing.Message) bridge.Wait {
	return s.client.Ask(ctx, question, s.post)
}

// Reached implements bridge.Caller.
func (s *session) Reached(bridge.Stage) {}
