package era

import (
	"crypto/rand"
	"crypto/sha256"
	"sync"
	"time"

	"mcp-bridge/framing"
)

const answerWithin = 10 * time.Minute

var (
	errBadState = framing.Errorf(framing.CodeInvalidParams,
		"the requestState is unknown, used, expired or from another request; make the call again without it")
	errExpired   = framing.Errorf(framing.CodeTimeout, "the client did not answer within %v", answerWithin)
	errWithdrawn = framing.Errorf(framing.CodeInvalidParams,
		"the requestState has expired: the server withdrew its question, so the call was cancelled; make the call again")
)

// parking holds the flights that wait for a retry, by their requestState.
type parking struct {
	mu      sync.Mutex
	flights map[string]*flight
	orphans []*question // asked outside any call
}

// bindingOf ties a requestState to its request. Its server ties it to an identity.
func bindingOf(req framing.Message) [sha256.Size]byte {
	name, _ := req.Name()
	return sha256.Sum256([]byte(framing.Array(framing.Quote(req.Method()), framing.Quote(name), req.Get("arguments").Or("{}").Canonical())))
}

// unpark spends a requestState.
func (p *parking) unpark(state string, binding [sha256.Size]byte) *flight {
	p.mu.Lock()
	defer p.mu.Unlock()
	f := p.flights[state]
	if f == nil || f.binding != binding {
		return nil
	}
	delete(p.flights, state)
	f.expiry.Stop()
	f.unload()
	return f
}

func (p *parking) park(f *flight) (state string, err error) {
	if f.expiry == nil {
		f.binding = bindingOf(f.request)
	}
	state, binding := rand.Text(), f.binding
	if f.unload, err = f.server.router.parked.Admit(false, f.request.Len()); err != nil {
		return "", framing.Errorf(framing.CodeOverloaded, "overloaded: too many calls are waiting for an answer, so this one was cancelled")
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.flights[state] = f
	f.expiry = time.AfterFunc(answerWithin, func() {
		if p.unpark(state, binding) != nil {
			f.abort(errExpired)
		}
	})
	return state, nil
}
