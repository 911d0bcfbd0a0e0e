package stdio

import (
	"bufio"
	"context"
	"io"
	"runtime"
	"slices"
	"sync"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/internal/wait"
)

// An outbox writes lines to a pipe from its own goroutine, so that no sender blocks on
// a reader that has stopped, and lines that wait together share one system call.
type outbox struct {
	pipe   countingWriter
	wake   chan struct{}
	closed chan struct{} // closed, under mu, when run returns

	mu      sync.Mutex
	queue   []*queuedLine
	closing bool
}

type queuedLine struct {
	message io.WriterTo
	done    func() // optional; called once the line is in the pipe, or dropped
	err     error  // set before that, if it is dropped
	taken   bool   // the writer has taken the line, so the reader may have seen it
	offset  int64  // where the line begins in the pipe, once it is taken

	// reservedUntil is set while the line has its place in the queue, but no message yet.
	reservedUntil time.Time
	settled       bool // it was filled or released, and can no longer be reserved
}

func (l *queuedLine) finish(err error) {
	l.err = err
	if l.done != nil {
		l.done()
	}
}

type countingWriter struct {
	io.Writer
	count int64
}

func (w *countingWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	w.count += int64(n)
	return n, err
}

func newOutbox(pipe io.Writer) *outbox {
	return &outbox{pipe: countingWriter{Writer: pipe}, wake: make(chan struct{}, 1), closed: make(chan struct{})}
}

func (o *outbox) put(message io.WriterTo, done func()) *queuedLine {
	line := &queuedLine{message: message, done: done}
	o.mu.Lock()
	if wait.IsClosed(o.closed) {
		o.mu.Unlock()
		line.finish(io.ErrClosedPipe)
		return line
	}
	o.queue = append(o.queue, line)
	o.mu.Unlock()
	wait.Wake(o.wake)
	return line
}

// reserve gives an empty line its place in the queue. Later lines wait until it is filled, for at
// most bridge.MaxOrderDelay.
func (o *outbox) reserve(line *queuedLine) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if line.reservedUntil.IsZero() && !line.settled && !wait.IsClosed(o.closed) {
		line.reservedUntil = time.Now().Add(bridge.MaxOrderDelay)
		o.queue = append(o.queue, line)
	}
}

// fill queues message like put, but at line's place if that is reserved.
func (o *outbox) fill(line *queuedLine, message io.WriterTo, done func()) {
	o.mu.Lock()
	line.settled = true
	reserved := !line.reservedUntil.IsZero() && !wait.IsClosed(o.closed)
	if reserved {
		line.message, line.done, line.reservedUntil = message, done, time.Time{}
	}
	o.mu.Unlock()
	if reserved {
		wait.Wake(o.wake)
	} else {
		o.put(message, done)
	}
}

// send returns once the line is in the pipe, so that its sender counts against the
// limits until then.
func (o *outbox) send(ctx context.Context, message io.WriterTo) error {
	done := make(chan struct{})
	line := o.put(message, func() { close(done) })
	if err := wait.For(ctx, done); err != nil {
		o.withdraw(line)
		return err
	}
	return line.err
}

// withdraw takes line out of the queue. It reports true if none of the line was written, or will be.
func (o *outbox) withdraw(line *queuedLine) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if i := slices.Index(o.queue, line); i >= 0 {
		o.queue = slices.Delete(o.queue, i, i+1)
	}
	return !line.taken
}

// release gives up line's place, if that is reserved.
func (o *outbox) release(line *queuedLine) {
	o.mu.Lock()
	line.settled, line.reservedUntil = true, time.Time{} // take skips it
	o.mu.Unlock()
	wait.Wake(o.wake)
}

// close makes run return once the queue is written.
func (o *outbox) close() {
	o.mu.Lock()
	o.closing = true
	o.mu.Unlock()
	wait.Wake(o.wake)
}

// run writes until close is called or the pipe fails.
func (o *outbox) run() error {
	out := bufio.NewWriterSize(&o.pipe, 32<<10)
	var batch []*queuedLine
	defer func() { o.stop(batch) }()
	yielded := false
	held := time.AfterFunc(bridge.MaxOrderDelay, func() { wait.Wake(o.wake) })
	held.Stop()
	for {
		line, heldFor, closing := o.take()
		if line != nil {
			line.offset = o.pipe.count + int64(out.Buffered())
			_, _ = line.message.WriteTo(out) // out keeps its first error for Flush
			line.message = nil
			batch = append(batch, line)
			if out.WriteByte('\n') == nil && len(batch) < 256 {
				continue
			}
		}
		if line == nil && len(batch) > 0 && !yielded {
			// Senders that are ready to run get their lines into the same write.
			yielded = true
			runtime.Gosched()
			continue
		}
		if err := out.Flush(); err != nil {
			return err
		}
		for _, written := range batch {
			written.finish(nil)
		}
		batch, yielded = slices.Delete(batch, 0, len(batch)), false
		switch {
		case line != nil:
		case heldFor > 0:
			held.Reset(heldFor)
			<-o.wake
			held.Stop()
		case closing:
			return nil
		default:
			<-o.wake
		}
	}
}

// take returns the next line. If that is only reserved, it returns how long to wait for it.
func (o *outbox) take() (line *queuedLine, heldFor time.Duration, closing bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.queue) > 0 {
		line = o.queue[0]
		if !line.reservedUntil.IsZero() && time.Now().Before(line.reservedUntil) {
			return nil, max(time.Until(line.reservedUntil), 1), o.closing
		}
		o.queue[0], o.queue = nil, o.queue[1:]
		line.reservedUntil = time.Time{}
		if line.message != nil {
			line.taken = true
			return line, 0, o.closing
		}
	}
	return nil, 0, o.closing
}

// stop drops the lines of a write that failed, those in the queue, and all later ones.
func (o *outbox) stop(failed []*queuedLine) {
	o.mu.Lock()
	for _, line := range failed {
		line.taken = line.offset < o.pipe.count
	}
	dropped := slices.Concat(failed, o.queue)
	o.queue = nil
	close(o.closed)
	o.mu.Unlock()
	for _, line := range dropped {
		line.finish(io.ErrClosedPipe)
	}
}
