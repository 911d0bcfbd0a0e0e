package httpin

import (
	"context"
	"crypto/rand"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
)

// maxSessions is how many sessions are remembered. Hosts exit without ending theirs.
const maxSessions = 4096

var errSessionEnded = framing.Errorf(framing.CodeUnavailable, "the session has ended; the call may have run")

// A session is one legacy client's conversation, and that conversation's unsolicited Caller. It ends
// at a DELETE, or to make room for another. It does not end when its process does, because a host that
// gets a 404 starts a new session without telling anyone.
type session struct {
	endpoint     *Endpoint
	id, identity string
	conn         bridge.Session
	client       bridge.ClientEnd
	mailbox

	// Calls run under life, and not under their request's context: a legacy client that hangs up
	// has not cancelled.
	life context.Context
	end  context.CancelCauseFunc // needs mu

	mu         sync.Mutex
	version    string // as the handshake agreed it
	busy       int    // open HTTP requests
	listened   bool   // its client has opened a GET stream
	lastActive time.Time
	absence    *time.Timer // nil while nothing can be waiting for the client
}

// openSession returns a new session that counts as busy. The caller must call leave.
func (e *Endpoint) openSession(ctx context.Context) (*session, error) {
	if err := e.makeRoom(); err != nil {
		return nil, err
	}
	s := &session{endpoint: e, id: rand.Text(), identity: bridge.Identity(ctx), busy: 1}
	s.client.Load, s.client.Log = e.Load, e.Log
	s.life, s.end = context.WithCancelCause(bridge.WithIdentity(context.Background(), s.identity))
	s.conn = e.Server.Legacy(ctx, s)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.sessions[s.id] = s
	return s, nil
}

// makeRoom ends the least recently used sessions that have no process or stream, until there is room for one more.
func (e *Endpoint) makeRoom() error {
	for e.isFull() {
		var oldest *session
		var oldestUse time.Time
		for _, s := range e.allSessions() {
			if lastUse, unused := s.unusedSince(); unused && (oldest == nil || lastUse.Before(oldestUse)) {
				oldest, oldestUse = s, lastUse
			}
		}
		if oldest == nil {
			return framing.Overloaded("%d sessions are in use; try again later", maxSessions)
		}
		oldest.close(errSessionEnded)
	}
	return nil
}

func (e *Endpoint) isFull() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.sessions) >= maxSessions
}

func (s *session) unusedSince() (_ time.Time, unused bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lastActive, s.busy == 0 && !s.conn.IsRunning()
}

// find returns the request's session, or nil. A session of another identity is treated as if it did
// not exist.
func (e *Endpoint) find(r *http.Request) *session {
	e.mu.Lock()
	defer e.mu.Unlock()
	s := e.sessions[r.Header.Get(framing.HeaderSession)]
	if s == nil || s.identity != bridge.Identity(r.Context()) {
		return nil
	}
	return s
}

func (e *Endpoint) allSessions() []*session {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Collect(maps.Values(e.sessions))
}

func (s *session) agree(version string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.version = version
}

func (s *session) agreedVersion() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.version
}

// enter counts a request as open until leave is called. It reports false if the session has ended.
func (s *session) enter(isListening bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() != nil {
		return false
	}
	s.busy++
	s.lastActive = time.Now()
	s.listened = s.listened || isListening
	s.watchAbsence()
	return true
}

func (s *session) leave() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.busy--
	s.lastActive = time.Now()
	s.watchAbsence()
}

// close ends the session, and releases what it holds.
func (s *session) close(cause error) {
	s.mu.Lock()
	s.end(cause)
	if s.absence != nil {
		s.absence.Stop()
	}
	s.mu.Unlock()
	s.client.Leave(errSessionEnded)
	s.empty()
	s.endpoint.mu.Lock()
	delete(s.endpoint.sessions, s.id)
	s.endpoint.mu.Unlock()
	s.conn.Close()
}

// Tell implements bridge.Caller.
func (s *session) Tell(n framing.Message) { s.post(n) }

// Ask implements bridge.Caller.
func (s *session) Ask(ctx context.Context, question framing.Message) bridge.Wait {
	return s.client.Ask(ctx, question, s.post)
}

// Reached implements bridge.Caller.
func (s *session) Reached(bridge.Stage) {}
