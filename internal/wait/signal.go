package wait

import (
	"context"
	"sync"
)

// A Signal is an event that can happen repeatedly. Its zero value is ready. A nil Signal never fires.
type Signal struct {
	mu   sync.Mutex
	next context.Context
	fire context.CancelFunc
}

// Next returns a context that ends at the next Fire.
func (s *Signal) Next() context.Context {
	if s == nil {
		return context.Background()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next, s.fire = context.WithCancel(context.Background())
	}
	return s.next
}

// Fire ends the contexts that Next has returned so far.
func (s *Signal) Fire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next != nil {
		s.fire()
		s.next = nil
	}
}

// Either returns a context like ctx that also ends with other. release must be called.
func Either(ctx, other context.Context) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(other, func() { cancel(context.Cause(other)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}
