package httpin

import (
	"slices"
	"sync"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
)

// A mailbox delivers the messages that belong to no request. It sends each on one of the session's
// open streams, and queues it while there is none.
type mailbox struct {
	lock      sync.Mutex
	calls     []*stream         // replies to POSTs
	listeners []*stream         // replies to GETs
	waiting   []framing.Message // for the next stream
	backlog   int               // their size in memory
	responses dueResponses
}

func (b *mailbox) group(s *stream) *[]*stream {
	if s.overflow != nil {
		return &b.listeners
	}
	return &b.calls
}

// attach opens the stream, and gives it what has been waiting.
func (b *mailbox) attach(s *stream) {
	s.undelivered, s.responses = b.post, &b.responses
	s.open()
	b.lock.Lock()
	defer b.lock.Unlock()
	*b.group(s) = append(*b.group(s), s)
	b.waiting = slices.DeleteFunc(b.waiting, func(m framing.Message) bool {
		taken := s.offer(m)
		if taken {
			b.backlog -= cost(m)
		}
		return taken
	})
}

// detach closes the stream to further messages.
func (b *mailbox) detach(s *stream) {
	b.lock.Lock()
	*b.group(s) = slices.DeleteFunc(*b.group(s), func(other *stream) bool { return other == s })
	b.lock.Unlock()
	s.close()
}

// isConnected reports whether the client is still at the other end of any stream.
func (b *mailbox) isConnected() bool {
	b.lock.Lock()
	defer b.lock.Unlock()
	return slices.ContainsFunc(slices.Concat(b.listeners, b.calls), func(s *stream) bool { return s.request.Err() == nil })
}

func (b *mailbox) post(m framing.Message) {
	b.lock.Lock()
	defer b.lock.Unlock()
	first, second := b.listeners, b.calls
	// Listening streams are preferred, with two exceptions. A log most likely comes from a call, and
	// on that call's stream it arrives before the result. A question or its cancellation goes on a
	// call's stream if exactly one call is open, since a client may attribute it to that call.
	if m.Method() == framing.Log || len(b.calls) == 1 && (m.IsRequest() || m.Method() == framing.Cancelled) {
		first, second = second, first
	}
	for _, streams := range [...][]*stream{first, second} {
		for _, s := range slices.Backward(streams) {
			if !s.completed.Load() && s.offer(m) {
				return
			}
		}
	}
	if m.Method() == framing.Cancelled && b.withdraw(m.Get("requestId")) {
		return
	}
	if bridge.HasRoom(b.backlog, m) {
		b.waiting, b.backlog = append(b.waiting, m), b.backlog+cost(m)
	}
}

// empty drops what is waiting.
func (b *mailbox) empty() {
	b.lock.Lock()
	defer b.lock.Unlock()
	b.waiting, b.backlog = nil, 0
}

// withdraw takes back a question that is still waiting: the client need not hear of it.
func (b *mailbox) withdraw(id framing.JSON) bool {
	i := slices.IndexFunc(b.waiting, func(m framing.Message) bool { return m.IsRequest() && m.ID() == id })
	if i >= 0 {
		b.backlog -= cost(b.waiting[i])
		b.waiting = slices.Delete(b.waiting, i, i+1)
	}
	return i >= 0
}

func cost(m framing.Message) int { return m.Len() + framing.Overhead }
