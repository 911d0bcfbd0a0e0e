package httpin

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
)

const (
	keepAliveEvery = 15 * time.Second
	stallLimit     = 30 * time.Second // for a client that does not read, or does not send
)

var headerJSON = []string{typeJSON}

// A stream is the reply to one HTTP request. It holds its headers until there is something
// to say, so that a lone response can be plain JSON with a fitting status.
//
// While the queue holds events, a goroutine writes them. The handler writes the response after that
// goroutine has finished, so the two never write together.
type stream struct {
	bridge.Caller // Nobody, for Ask: a modern stream carries no requests

	w       http.ResponseWriter
	request context.Context
	accepts accepted
	load    *bridge.Load // counts the response until it is written

	// overflow ends a listening stream that has fallen behind. It is nil for a call.
	overflow context.CancelCauseFunc

	// undelivered takes back what a broken stream could not write. It may be nil.
	undelivered func(framing.Message)

	responses *dueResponses // of its session, or of all modern requests
	isBatch   bool
	completed atomic.Bool // its response has come, so what the server says later belongs on another stream
	awaited   atomic.Bool // a listening stream waits for its response

	started   bool // the SSE headers are out
	keepAlive *time.Timer
	pump      sync.WaitGroup

	mu      sync.Mutex
	queue   []event
	backlog int  // bytes in the queue, or being written
	pumping bool // a goroutine is writing the queue
	closed  bool // the stream takes no more messages
}

// An event is a message in a stream's queue.
type event struct {
	text  string        // text takes a tenth of a small Message's memory
	after []dueResponse // responses that the server sent earlier, which must be written first
}

func (e *Endpoint) newStream(w http.ResponseWriter, r *http.Request) *stream {
	return &stream{Caller: bridge.Nobody, w: w, request: r.Context(), accepts: acceptedBy(r), load: e.Load, responses: &e.responses}
}

// open starts the keep-alives. close or finish must follow.
func (s *stream) open() {
	if !s.accepts.events {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keepAlive = time.AfterFunc(keepAliveEvery, s.flush)
}

// flush sends the headers if they are not out, and a comment if there is nothing else.
func (s *stream) flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.startPump()
}

func (s *stream) startPump() {
	if !s.pumping && !s.closed {
		s.pumping = true
		s.pump.Go(s.drain)
	}
}

// offer queues m, and reports false if this stream cannot carry it. It never blocks.
func (s *stream) offer(m framing.Message) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || !s.accepts.events || s.request.Err() != nil {
		return false
	}
	if bridge.HasRoom(s.backlog, m) {
		next := event{text: m.String()}
		if s.overflow != nil {
			next.after = s.responses.claim()
		}
		s.queue, s.backlog = append(s.queue, next), s.backlog+len(next.text)
		s.startPump()
	} else if s.overflow != nil && !m.IsExpendable() {
		s.overflow(bridge.ErrFellBehind)
	}
	return true
}

// Tell implements bridge.Caller for a modern request.
func (s *stream) Tell(n framing.Message) { s.offer(n) }

func (s *stream) drain() {
	for batch := s.take(nil, true); batch != nil; batch = s.take(batch, false) {
		if s.writeEvents(batch) != nil {
			s.fail(batch)
			return
		}
	}
}

// take returns the next messages to write, or nil when the pump should stop.
func (s *stream) take(written []event, first bool) []event {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range written {
		s.backlog -= len(e.text)
	}
	batch := s.takeBatch()
	if batch == nil && first {
		return []event{}
	}
	s.pumping = batch != nil
	if !s.pumping && !s.closed {
		s.keepAlive.Reset(keepAliveEvery)
	}
	return batch
}

// takeBatch takes events from the queue. It stops before one that has to wait for a response, so that
// the earlier events are written first.
func (s *stream) takeBatch() (batch []event) {
	for i, e := range s.queue {
		if i > 0 && len(e.after) > 0 {
			batch, s.queue = s.queue[:i:i], s.queue[i:]
			return batch
		}
	}
	batch, s.queue = s.queue, nil
	return batch
}

func (s *stream) fail(batch []event) {
	s.mu.Lock()
	unwritten := append(batch, s.queue...)
	s.closed, s.queue = true, nil
	s.mu.Unlock()
	for _, e := range unwritten {
		if m, _ := framing.Parse(e.text); m.IsRequest() && s.undelivered != nil {
			s.undelivered(m)
		}
	}
}

// writeEvents writes batch, or a keep-alive if that is empty. It checks for errors only when it
// flushes, since the response's buffer keeps the first error.
func (s *stream) writeEvents(batch []event) error {
	s.startEvents()
	if len(batch) == 0 {
		_, _ = io.WriteString(s.w, ": keep-alive\n\n")
	} else {
		for _, response := range batch[0].after {
			response.await()
		}
	}
	err := writeBuffered(s.w, func(out io.Writer) {
		for _, e := range batch {
			_ = framing.WriteEvent(out, strings.NewReader(e.text))
		}
	})
	if err != nil {
		return err
	}
	return http.NewResponseController(s.w).Flush()
}

func (s *stream) startEvents() {
	if !s.started {
		s.started = true
		h := s.w.Header()
		h.Set("Content-Type", typeEvents)
		h.Set("Cache-Control", "no-cache")
		h.Set("X-Accel-Buffering", "no")
		s.w.WriteHeader(http.StatusOK)
	}
}

// close takes no more messages, and waits until the queue is written.
func (s *stream) close() {
	s.mu.Lock()
	s.closed = true
	if s.keepAlive != nil {
		s.keepAlive.Stop()
	}
	s.mu.Unlock()
	s.pump.Wait()
}

// finish writes the response. The status counts only if nothing has been sent yet.
func (s *stream) finish(status int, response io.WriterTo, size int) {
	defer s.load.Hold(size)()
	defer s.flushIfAwaited()
	s.close()
	if !s.started && (s.accepts.json || status != http.StatusOK) {
		writeJSON(s.w, status, response, size)
		return
	}
	s.startEvents()
	_ = writeBuffered(s.w, func(out io.Writer) { _ = framing.WriteEvent(out, response) }) // a client that has gone cannot be told
}

// finishSilently ends the reply to a request that was cancelled, and so has no response.
func (s *stream) finishSilently() {
	s.close()
	if s.accepts.events {
		s.startEvents()
	} else {
		s.w.WriteHeader(http.StatusAccepted)
	}
}

// writeJSON writes a whole reply.
func writeJSON(w http.ResponseWriter, status int, body io.WriterTo, size int) {
	h := w.Header()
	h["Content-Type"] = headerJSON
	h["Content-Length"] = []string{strconv.Itoa(size)}
	w.WriteHeader(status)
	_ = writeBuffered(w, func(out io.Writer) { _, _ = body.WriteTo(out) }) // a client that has gone cannot be told
}

func writeError(w http.ResponseWriter, status int, id framing.JSON, err error) {
	response := framing.NewError(id, err)
	writeJSON(w, status, response, response.Len())
}
