package bridge

import (
	"context"
	"sync"

	"mcp-bridge/framing"
)

// maxEarly is how many notifications a Relay keeps for the Caller to come.
const maxEarly = 64

// A Relay is the home of a conversation that starts before it is known whom it will
// serve. Its zero value is ready.
type Relay struct {
	mu    sync.Mutex
	home  Caller
	early []framing.Message
}

// Attach sends everything to home from now on, beginning with what came early.
func (r *Relay) Attach(home Caller) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, n := range r.early {
		home.Tell(n)
	}
	r.home, r.early = home, nil
}

// Tell implements Caller.
func (r *Relay) Tell(n framing.Message) {
	r.mu.Lock()
	home := r.home
	if home == nil && len(r.early) < maxEarly {
		r.early = append(r.early, n)
	}
	r.mu.Unlock()
	if home != nil {
		home.Tell(n)
	}
}

// Ask implements Caller.
func (r *Relay) Ask(ctx context.Context, question framing.Message) Wait {
	r.mu.Lock()
	home := r.home
	r.mu.Unlock()
	if home == nil {
		home = Nobody
	}
	return home.Ask(ctx, question)
}
