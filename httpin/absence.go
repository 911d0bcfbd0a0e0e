package httpin

import (
	"time"

	"mcp-bridge/framing"
)

var errClientGone = framing.Errorf(framing.CodeUnavailable, "the client has gone, so it cannot answer")

// watchAbsence schedules checkAbsence, unless that is scheduled already. The caller holds the lock.
func (s *session) watchAbsence() {
	if s.absence == nil && s.life.Err() == nil {
		s.absence = time.AfterFunc(s.endpoint.AbandonedAfter, s.checkAbsence)
	}
}

// checkAbsence fails the open questions and drops the queued notifications of a client that has been
// away too long. A question would keep its process running for ever, and notifications would fill the
// memory. The session itself stays.
func (s *session) checkAbsence() {
	isConnected := s.isConnected()
	s.mu.Lock()
	limit := s.endpoint.SessionIdle
	if s.listened {
		limit = s.endpoint.AbandonedAfter
	}
	isAway := !isConnected && time.Since(s.lastActive) >= limit
	s.absence = nil
	if !isAway || s.busy > 0 || s.conn.IsRunning() {
		s.watchAbsence()
	}
	s.mu.Unlock()
	if isAway {
		s.client.FailQuestions(errClientGone)
		s.empty()
	}
}
