package bridge

import (
	"context"
	"sync"
	"sync/atomic"

	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

const (
	maxCalls     = 1024
	maxStreams   = 4096
	maxBytes     = 256 << 20 // of requests in flight and of unwritten responses, together
	maxUnwritten = 128 << 20 // of responses; past it, no further large one is read
	maxBacklog   = 8 << 20   // of notifications that wait for one client
)

// ErrFellBehind ends a listen whose notifications no longer fit in the client's queue.
var ErrFellBehind = framing.Errorf(framing.CodeOverloaded, "the client fell too far behind in reading this stream; listen again")

// HasRoom reports whether m may join a client's queue of backlog bytes. Progress and logs
// are the first to be dropped, and a question never is.
func HasRoom(backlog int, m framing.Message) bool {
	if m.IsExpendable() {
		return backlog < maxBacklog
	}
	return m.IsRequest() || backlog < 2*maxBacklog
}

// A Load bounds the work that clients have open.
type Load struct {
	limit    int           // of requested and unwritten together
	readers  chan struct{} // a token for each large response that is being read
	borrowed atomic.Int64  // bytes of large responses that are being read without a token

	mu             sync.Mutex
	calls, streams int
	requested      int           // bytes of requests in flight
	unwritten      int           // bytes of responses that clients have yet to read
	drained        chan struct{} // closed when unwritten is within its limit again; nil while it is
}

// NewLoad returns a Load that has room for at least one message of the largest size.
func NewLoad(maxMessage int) *Load {
	return &Load{limit: max(maxBytes, maxMessage), readers: make(chan struct{}, maxLargeReads)}
}

// Admit takes a place for a call or a listening stream, until leave is called.
func (l *Load) Admit(stream bool) (leave func(), err error) {
	open, limit, what := &l.calls, maxCalls, "requests"
	if stream {
		open, limit, what = &l.streams, maxStreams, "listening streams"
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if *open == limit {
		return nil, framing.Overloaded("%d %s are open; try again when some have finished", limit, what)
	}
	*open++
	return func() { l.subtract(open, 1) }, nil
}

// Reserve takes room for size bytes of request, until free is called.
func (l *Load) Reserve(size int) (free func(), err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.requested+l.unwritten+size > l.limit {
		return nil, framing.Overloaded("%d MiB of requests and responses are in flight; try again when some have finished", l.limit>>20)
	}
	l.requested += size
	return func() { l.subtract(&l.requested, size) }, nil
}

// Hold counts size bytes of response, until written is called. It never refuses, because the
// response's call has already run. Memory is bounded by reading no more responses instead (pace.go).
func (l *Load) Hold(size int) (written func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unwritten += size
	if l.unwritten > maxUnwritten && l.drained == nil {
		l.drained = make(chan struct{})
	}
	return func() { l.subtract(&l.unwritten, size) }
}

func (l *Load) subtract(counter *int, n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	*counter -= n
	if l.unwritten <= maxUnwritten && l.drained != nil {
		close(l.drained)
		l.drained = nil
	}
}

// IsIdle reports whether no call is open.
func (l *Load) IsIdle() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.calls == 0
}

func (l *Load) hasRoom() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.drained == nil
}

// AwaitRoom waits while clients have too much to read.
func (l *Load) AwaitRoom(ctx context.Context) error {
	l.mu.Lock()
	drained := l.drained
	l.mu.Unlock()
	if drained == nil {
		return nil
	}
	return wait.For(ctx, drained)
}
