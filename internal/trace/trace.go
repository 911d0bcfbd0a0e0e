// Package trace writes the file of --trace: what crossed the wire, on both sides of the bridge.
//
// It copies bytes where they are read and written, below everything that parses or edits them, so
// it sees the bridge's own messages and those that are broken. Start with [File]. tap.go cuts a
// stream into messages, http.go taps both ends of HTTP, and line.go has the format.
//
// A nil *File or *Conversation is a trace that is off: it hands back what it was asked to wrap.
package trace

import (
	"bytes"
	"io"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

const (
	// The queue's bounds. A disk that falls further behind loses lines, and holds up no call.
	maxQueuedLines = 1 << 16
	maxQueuedBytes = 128 << 20

	closeWithin = 4 * time.Second
)

// A File is an open trace. It must be closed.
type File struct {
	out        *os.File
	maxMessage int
	log        *slog.Logger
	secrets    secrets

	conversations, exchanges atomic.Int64 // the latest numbers given out

	queue   chan *line   // nil ends the writer
	queued  atomic.Int64 // bytes of text in queue
	dropped atomic.Int64 // lines lost since the last one written
	closed  chan struct{}
	warning sync.Once
}

// Open starts or continues the trace at path. For "" it returns nil.
func Open(path string, maxMessage int, log *slog.Logger) (*File, error) {
	if path == "" {
		return nil, nil
	}
	if holdsOtherText(path) {
		return nil, framing.Failf("--trace: %s exists and is no trace", path).WithHint("name a new file, as in --trace trace.jsonl")
	}
	out, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, framing.Wrap(err).WithHint("--trace needs a folder that exists and that you can write to")
	}
	if info, err := out.Stat(); err == nil && info.Mode().IsRegular() {
		if err := out.Chmod(0o600); err != nil { // the user may have created it with touch, in order to tail it
			_ = out.Close()
			return nil, framing.Wrap(err).WithHint("a trace holds payloads, so --trace needs a file of your own")
		}
	}
	f := &File{out: out, maxMessage: maxMessage, log: log, queue: make(chan *line, maxQueuedLines), closed: make(chan struct{})}
	go f.write() // Close waits for it, unless a disk is stuck
	return f, nil
}

// holdsOtherText reports whether path is a file with something other than a trace in it. If the user
// forgets FILE, --trace takes the next argument, which may be the server's source.
func holdsOtherText(path string) bool {
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, int64(len(lineStart))))
	return !bytes.HasPrefix([]byte(lineStart), start)
}

// Close writes what is queued.
func (f *File) Close() {
	if f == nil {
		return
	}
	deadline := time.Now().Add(closeWithin)
	_ = f.out.SetWriteDeadline(deadline.Add(-time.Second)) // a pipe's write can be ended; a disk's cannot
	select {
	case f.queue <- nil:
	case <-time.After(closeWithin):
	}
	if !wait.ClosedWithin(f.closed, time.Until(deadline)) {
		f.log.Warn("the end of the trace is lost, since its file is too slow")
	}
}

// add queues a line, or drops it if the queue is full. It never blocks.
func (f *File) add(l line) {
	l.time, l.secrets = time.Now(), f.secrets.current()
	if f.queued.Load() < maxQueuedBytes {
		select {
		case f.queue <- &l:
			f.queued.Add(int64(len(l.text)))
			return
		default:
		}
	}
	f.drop("the file is too slow")
}

func (f *File) drop(cause any) {
	f.dropped.Add(1)
	f.warning.Do(func() { f.log.Warn("the trace is losing lines; calls go on", "cause", cause) })
}

// write writes the queued lines. It makes one system call for each, so that processes which share the
// file do not tear each other's lines.
func (f *File) write() {
	defer close(f.closed)
	defer f.out.Close()
	unended := "" // a line break, after a write that got only part of the way
	for l := <-f.queue; l != nil; l = <-f.queue {
		dropped := f.dropped.Swap(0)
		text := unended + string(l.format(dropped)) + "\n"
		var n int
		var err error
		wait.Blocking(func() { n, err = f.out.WriteString(text) })
		f.queued.Add(-int64(len(l.text)))
		switch {
		case err == nil:
			unended = ""
			continue
		case n > 0:
			unended = "\n"
		}
		f.dropped.Add(dropped)
		f.drop(err)
	}
}
