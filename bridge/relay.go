package bridge

import (
	"context"
	"sync"

	"mcp-bridge/framing"
)

// maxEarly is how many notifications a Relay keeps until a Caller is attached.
const maxEarly = 64

// A Relay is a Caller that forwards to another, which is attached later. It is the unsolicited Caller
// of a conversation that starts before its client is known. Its zero value is ready.
type Relay struct {
	mu          sync.Mutex
	unsolicited Caller
	early       []framing.Message
}

// Attach sends everything to unsolicited from now on, beginning with what came early.
func (r *Relay) Attach(unsolicited Caller) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, n := range r.early {
		unsolicited.Tell(n)
	}
	r.unsolicited, r.early = unsolicited, nil
}

// Tell implements Caller.
func (r *Relay) Tell(n framing.Message) {
	r.mu.Lock()
	unsolicited := r.unsolicited
	if unsolicited == nil && len(r.early) < maxEarly {
		r.early = append(r.early, n)
	}
	r.mu.Unlock()
	if unsolicited != nil {
		unsolicited.Tell(n)
	}
}

// Ask implements Caller.
func (r *Relay) Ask(ctx context.Context, question framing.Message) Wait {
	return r.attached().Ask(ctx, question)
}

// Reached implements Caller.
func (r *Relay) Reached(stage Stage) { r.attached().Reached(stage) }

func (r *Relay) attached() Caller {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.unsolicited == nil {
		return Nobody
	}
	return r.unsolicited
}
