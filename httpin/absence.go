package httpin

import (
	"time"

	"mcp-bridge/framing"
)

var errClientGone = framing.Errorf(framing.CodeUnavailable, "the client has gone, so it cannot answer")

// watchAbsence makes sure that checkAbsence runs. It needs the lock.
func (s *session) watchAbsence() {
	if s.absence == nil && s.life.Err() == nil {
		s.absence = time.AfterFunc(s.endpoint.AbandonedAfter, s.checkAbsence)
	}
}

// checkAbsence lets go of what waits for a client that has been away for long. A question would
// keep its process running for ever, and notifications would fill the memory. The session stays.
func (s *session) checkAbsence() {
	isConnected := s.isConnected()
	s.mu.Lock()
	limit := s.endpoint.SessionIdle
	if s.listened {
		limit = s.endpoint.AbandonedAfter
	}
	isAway := !isConnected && time.Since(s.lastActive) >= limit
	s.absence = nil
	if !isAway || s.conn.IsRunning() {
		s.watchAbsence()
	}
	s.mu.Unlock()
	if isAway {
		s.client.FailQuestions(errClientGone)
		s.empty()
	}
}
