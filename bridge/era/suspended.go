package era

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
)

var (
	errBadState = framing.Errorf(framing.CodeInvalidParams,
		"the requestState is unknown, used, expired or from another request; make the call again without it")
	errExpired = framing.Errorf(framing.CodeTimeout, "the client did not answer in time")
	errTooMany = framing.Errorf(framing.CodeOverloaded, "overloaded: too many calls are waiting for an answer, so this one was cancelled")
)

// suspended holds one conversation's calls that wait for a retry, by their requestState. A requestState is a
// random, single-use handle, good only for the same request in the same conversation.
type suspended struct {
	load *bridge.Load

	mu    sync.Mutex
	calls map[string]suspension
}

type suspension struct {
	call    *suspendedCall
	release func() // stops its expiry, and frees its room in the load
}

// put keeps c until its retry comes, and returns its requestState. With no retry, c is cancelled after
// bridge.RetryWithin, or at ctx's deadline if that is sooner.
func (s *suspended) put(ctx context.Context, c *suspendedCall) (state string, err error) {
	leave, err := s.load.Admit(false)
	if err != nil {
		return "", errTooMany
	}
	free, err := s.load.Reserve(c.request.Len())
	if err != nil {
		leave()
		return "", errTooMany
	}
	limit := bridge.RetryWithin
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, time.Until(deadline))
	}
	state = rand.Text()
	s.mu.Lock()
	defer s.mu.Unlock()
	expiry := time.AfterFunc(limit, func() { s.expire(state) })
	s.calls[state] = suspension{c, func() {
		expiry.Stop()
		free()
		leave()
	}}
	return state, nil
}

// resume returns the call that a retry continues, and uses up its requestState. It returns nil if that
// is unknown, or is for another request.
func (s *suspended) resume(retry framing.Message) *suspendedCall {
	state := retry.Get("requestState").Text()
	s.mu.Lock()
	c := s.calls[state].call
	s.mu.Unlock()
	if c == nil || c.request.Fingerprint() != retry.Fingerprint() {
		return nil
	}
	return s.take(state)
}

func (s *suspended) take(state string) *suspendedCall {
	s.mu.Lock()
	defer s.mu.Unlock()
	found, ok := s.calls[state]
	if ok {
		delete(s.calls, state)
		found.release()
	}
	return found.call
}

func (s *suspended) expire(state string) {
	if c := s.take(state); c != nil {
		c.abort(errExpired)
	}
}

// clear forgets all calls. It is called when the conversation has ended, and its calls with it.
func (s *suspended) clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, found := range s.calls {
		found.release()
	}
	clear(s.calls)
}
