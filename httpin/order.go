package httpin

import (
	"net/http"
	"slices"
	"sync"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/internal/wait"
)

// dueResponses are the streams whose response has come from the server, and is not yet written.
// A listening stream waits for them, so that a later notification does not overtake a response.
type dueResponses struct {
	mu  sync.Mutex
	due []dueResponse
}

type dueResponse struct {
	stream   *stream
	deadline time.Time
}

func (d dueResponse) isOver() bool {
	return d.stream.request.Err() != nil || time.Now().After(d.deadline)
}

func (d *dueResponses) add(s *stream) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.due = slices.DeleteFunc(d.due, dueResponse.isOver)
	d.due = append(d.due, dueResponse{s, time.Now().Add(bridge.MaxOrderDelay)})
}

// claim returns the responses that a message which arrives now has to wait for.
func (d *dueResponses) claim() []dueResponse {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.due = slices.DeleteFunc(d.due, dueResponse.isOver)
	for _, response := range d.due {
		response.stream.awaited.Store(true)
	}
	return slices.Clone(d.due)
}

// await waits until the response's handler has returned, which ends its request's context, or until
// the deadline.
func (d dueResponse) await() { wait.ClosedWithin(d.stream.request.Done(), time.Until(d.deadline)) }

// Reached implements bridge.Caller for a modern request. A batch's responses go out together, and
// so have no order.
func (s *stream) Reached(stage bridge.Stage) {
	if stage == bridge.Completed && !s.isBatch {
		s.completed.Store(true)
		s.responses.add(s)
	}
}

// Reached implements bridge.Caller.
func (p *posted) Reached(stage bridge.Stage) { p.reply.Reached(stage) }

// flushIfAwaited flushes the response if a listening stream waits for it. net/http ends the request's
// context, which releases that stream, before it does its own last flush.
func (s *stream) flushIfAwaited() {
	if s.awaited.Load() {
		_ = http.NewResponseController(s.w).Flush() // a client that has gone cannot be told
	}
}
