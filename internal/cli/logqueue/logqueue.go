// Package logqueue writes lines to a pipe or a terminal that nobody may be reading.
package logqueue

import (
	"bytes"
	"fmt"
	"io"
	"sync"
	"time"

	"mcp-bridge/internal/wait"
)

const (
	maxQueued = 4 << 20

	// maxWrite is PIPE_BUF on Linux, so that a server's own lines never land inside ours.
	maxWrite = 4096

	// A writer from Waiting pauses once waitingLimit bytes are queued, for at most longestWait.
	waitingLimit = 1 << 20
	longestWait  = 2 * time.Second

	stalledAfter = time.Second     // Flush gives up on a reader that takes nothing for so long
	longestFlush = 5 * time.Second // and on a slow one after this
)

// A Queue is an io.Writer that never blocks or fails. When it is full it drops lines, and says how
// many once the reader has caught up.
type Queue struct {
	out      io.Writer
	progress chan struct{} // woken after each write to out

	mu      sync.Mutex
	queued  bytes.Buffer
	dropped int           // lines, since the last note
	lagging bool          // a writer's pause has timed out; none pauses again until the queue is empty
	drained chan struct{} // closed when drain returns; nil while it is not running
}

// New returns a Queue. It has a goroutine only while lines are waiting.
func New(out io.Writer) *Queue { return &Queue{out: out, progress: make(chan struct{}, 1)} }

func (q *Queue) Write(lines []byte) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.queued.Len()+len(lines) > maxQueued {
		q.dropped += bytes.Count(lines, []byte("\n"))
	} else {
		q.queued.Write(lines)
	}
	if q.drained == nil {
		q.drained = make(chan struct{})
		go q.drain() // Flush waits for it, unless its write is stuck: that cannot be interrupted
	}
	return len(lines), nil
}

// Waiting returns a writer to q for a source that can be slowed down, such as a server's stderr. It
// loses nothing while the reader keeps up a modest pace. A slower reader delays the source only once,
// and lines are dropped after that.
func (q *Queue) Waiting() io.Writer { return waitingWriter{q} }

type waitingWriter struct{ queue *Queue }

func (w waitingWriter) Write(lines []byte) (int, error) {
	q := w.queue
	q.mu.Lock()
	drained, mustWait := q.drained, q.queued.Len() >= waitingLimit && !q.lagging
	q.mu.Unlock()
	if mustWait && !wait.ClosedWithin(drained, longestWait) {
		q.mu.Lock()
		q.lagging = q.drained == drained
		q.mu.Unlock()
	}
	return q.Write(lines)
}

func (q *Queue) drain() {
	var batch []byte
	for {
		batch = q.take(batch[:0])
		if len(batch) == 0 {
			return
		}
		wait.Blocking(func() { _, _ = q.out.Write(batch) }) // there is nowhere to report an error
		wait.Wake(q.progress)
	}
}

// take appends the next whole lines to batch. If there are none, it marks the queue as drained, and
// drain must return.
func (q *Queue) take(batch []byte) []byte {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.queued.Len() > 0:
		size := min(q.queued.Len(), maxWrite)
		if end := bytes.LastIndexByte(q.queued.Bytes()[:size], '\n'); end >= 0 {
			size = end + 1
		}
		return append(batch, q.queued.Next(size)...)
	case q.dropped > 0:
		batch = fmt.Appendf(batch, "mcp-bridge: dropped %d lines, since they were not being read\n", q.dropped)
		q.dropped = 0
		return batch
	}
	close(q.drained)
	q.drained, q.queued, q.lagging = nil, bytes.Buffer{}, false
	return nil
}

// Flush waits until the queue is written, for as long as the reader keeps reading.
func (q *Queue) Flush() {
	q.mu.Lock()
	drained := q.drained
	q.mu.Unlock()
	if drained == nil {
		return
	}
	deadline := time.After(longestFlush)
	for {
		select {
		case <-q.progress:
		case <-drained:
			return
		case <-time.After(stalledAfter):
			return
		case <-deadline:
			return
		}
	}
}
