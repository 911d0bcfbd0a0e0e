// Package workers reuses goroutines.
package workers

import (
	"sync"
	"time"
)

// spareLifetime is how long spare workers are kept.
const spareLifetime = 100 * time.Millisecond

// A Pool runs calls in reused goroutines. A new goroutine copies its stack several times as that
// grows, which costs as much as the bridge's own work on a small call. The zero value is ready, and
// its goroutines exit soon after the last call.
type Pool struct {
	running sync.WaitGroup // the workers

	mu         sync.Mutex
	spare      []chan func() // one for each idle worker, which waits there for its next call
	dismissing bool          // a timer will run dismiss
	closed     bool          // workers exit once their call returns
}

// Go runs call without waiting for it.
func (p *Pool) Go(call func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.spare) - 1; last >= 0 {
		p.spare[last] <- call
		p.spare = p.spare[:last]
	} else {
		p.running.Go(func() { p.work(call) })
	}
}

// Close waits for the calls and their workers to end. Go must not be called again.
func (p *Pool) Close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.dismiss()
	p.running.Wait()
}

func (p *Pool) work(call func()) {
	next := make(chan func(), 1)
	for call != nil {
		call()
		p.rest(next)
		call = <-next
	}
}

// rest adds a worker to the spares. It then waits on next, and exits if that is closed.
func (p *Pool) rest(next chan func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		close(next)
		return
	}
	p.spare = append(p.spare, next)
	if !p.dismissing {
		p.dismissing = true
		time.AfterFunc(spareLifetime, p.dismiss)
	}
}

func (p *Pool) dismiss() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, next := range p.spare {
		close(next)
	}
	p.spare, p.dismissing = nil, false
}
