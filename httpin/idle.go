package httpin

import (
	"time"

	"mcp-bridge/framing"
)

// giveWayAfter is how long a session must have been idle before a newcomer may take its place.
const giveWayAfter = time.Minute

var errClientGone = framing.Errorf(framing.CodeUnavailable, "the client has gone, so it cannot answer")

// idleFor is zero while a call, a stream or a task is open. It needs the lock.
func (s *session) idleFor() time.Duration {
	s.tasks.dropExpired()
	if s.busy > 0 || len(s.tasks) > 0 || s.life.Err() != nil {
		return 0
	}
	return time.Since(s.lastActive)
}

// expire ends a session that has been idle too long, and otherwise says when to look again.
// Hosts exit with no DELETE, so a listening stream that has closed is the only sign of that.
func (s *session) expire() (lookAgain time.Duration) {
	e := s.endpoint
	connected := s.isConnected()
	s.mu.Lock()
	limit := e.SessionIdle
	if s.listened.Load() {
		limit = e.AbandonedAfter
	}
	left := limit - s.idleFor()
	if left <= 0 {
		s.end(errSessionEnded)
	}
	gone := !connected && time.Since(s.lastActive) >= limit
	s.mu.Unlock()
	if gone { // or a call that waits for its answer would keep the session for ever
		s.client.FailQuestions(errClientGone)
	}
	return min(left, e.AbandonedAfter)
}

// Reclaim ends the session that has been idle longest, and reports whether it found one.
// A working client is never ended for a newcomer.
func (e *Endpoint) Reclaim() bool {
	var oldest *session
	longest := giveWayAfter
	for _, s := range e.allSessions() {
		s.mu.Lock()
		if idle := s.idleFor(); idle >= longest {
			oldest, longest = s, idle
		}
		s.mu.Unlock()
	}
	if oldest == nil {
		return false
	}
	oldest.mu.Lock()
	stillIdle := oldest.idleFor() >= giveWayAfter
	if stillIdle {
		oldest.end(errSessionEnded)
	}
	oldest.mu.Unlock()
	if stillIdle {
		e.Log.Info("ended an idle session to make room for a new client", "idle", longest.Round(time.Second))
		oldest.retire()
	}
	return true
}
