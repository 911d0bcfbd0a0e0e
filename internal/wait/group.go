package wait

import (
	"context"
	"sync"
)

// A Group owns goroutines, and is also the context that tells them to end.
type Group struct {
	context.Context
	end     context.CancelCauseFunc
	mu      sync.Mutex // keeps a goroutine from joining once Close waits
	running sync.WaitGroup
}

// NewGroup returns a Group that also ends with parent.
func NewGroup(parent context.Context) *Group {
	g := new(Group)
	g.Context, g.end = context.WithCancelCause(parent)
	return g
}

// Join makes Close wait until leave is called. It fails once the Group has ended.
func (g *Group) Join() (leave func(), err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.Err() != nil {
		return nil, context.Cause(g)
	}
	g.running.Add(1)
	return g.running.Done, nil
}

// Go runs work in a goroutine that has joined.
func (g *Group) Go(work func()) error {
	leave, err := g.Join()
	if err == nil {
		go func() {
			defer leave()
			work()
		}()
	}
	return err
}

// Close ends the Group, and waits for all that have joined.
func (g *Group) Close(cause error) {
	g.mu.Lock()
	g.end(cause)
	g.mu.Unlock()
	g.running.Wait()
}
