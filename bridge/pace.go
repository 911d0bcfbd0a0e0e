package bridge

import (
	"bytes"
	"context"
	"io"
	"sync/atomic"
	"time"
)

const (
	largeMessage = 256 << 10

	// A response counts against the Load only once it is read whole, so these two bound the responses that
	// are being read. maxLargeReads of them hold a token each, and are read to their end. Those may be slow,
	// so the others may read maxBorrowed bytes between them before they have to wait for a token.
	maxLargeReads = 8
	maxBorrowed   = 32 << 20

	// stallTimeout is how long a server may pause in a large message before it loses its token.
	stallTimeout = time.Second

	// ownShare is how many bytes of large messages one process may still send while clients lag. The
	// clients that lag may all be those of another process.
	ownShare = 32 << 20
)

// PaceProcess wraps a child's stdout so that large messages are read only while clients keep up. The server
// so feels the same backpressure as with no bridge. Cancelling ctx ends a wait. The reader must be closed.
func (l *Load) PaceProcess(ctx context.Context, stdout io.Reader) io.ReadCloser {
	return &pacedReader{ReadCloser: io.NopCloser(stdout), load: l, ctx: ctx, lines: true, share: ownShare}
}

// PaceReply is PaceProcess for the body of an HTTP reply. In a stream of lines each line is a
// message, and otherwise the whole is one.
func (l *Load) PaceReply(ctx context.Context, body io.ReadCloser, lines bool) io.ReadCloser {
	return &pacedReader{ReadCloser: body, load: l, ctx: ctx, lines: lines}
}

type pacedReader struct {
	io.ReadCloser
	load     *Load
	ctx      context.Context
	lines    bool
	share    int          // bytes of large messages that may be read without pacing
	used     int          // of share, since clients last kept up
	size     int          // of the current message so far
	hasToken atomic.Bool  // of load.readers; a timer or Close may give it back
	borrowed atomic.Int64 // its part of load.borrowed
}

func (r *pacedReader) Read(p []byte) (int, error) {
	// A message keeps its token until the next Read or Close, since only by then does the Load count it.
	if r.size == 0 {
		r.endMessage()
	}
	large := r.size >= largeMessage
	paced := large && r.used >= r.share
	if paced {
		if err := r.awaitTurn(); err != nil {
			return 0, err
		}
		defer time.AfterFunc(stallTimeout, r.returnToken).Stop()
	}
	n, err := r.ReadCloser.Read(p)
	r.size += n
	if paced && !r.hasToken.Load() {
		r.borrowed.Add(int64(n))
		r.load.borrowed.Add(int64(n))
	}
	if large && r.load.hasRoom() {
		r.used = 0
	} else if large {
		r.used += n
	}
	if r.lines && bytes.IndexByte(p[:n], '\n') >= 0 {
		r.size = 0
	}
	return n, err
}

// awaitTurn waits until clients keep up, and there is a token or something left to borrow.
func (r *pacedReader) awaitTurn() error {
	if r.hasToken.Load() {
		return nil
	}
	select {
	case r.load.readers <- struct{}{}:
		return r.useToken()
	default:
	}
	if r.load.borrowed.Load() < maxBorrowed {
		return r.load.AwaitRoom(r.ctx)
	}
	select {
	case r.load.readers <- struct{}{}:
		return r.useToken()
	case <-r.ctx.Done():
		return context.Cause(r.ctx)
	}
}

func (r *pacedReader) useToken() error {
	r.hasToken.Store(true)
	r.repay()
	return r.load.AwaitRoom(r.ctx)
}

func (r *pacedReader) returnToken() {
	if r.hasToken.CompareAndSwap(true, false) {
		<-r.load.readers
	}
}

func (r *pacedReader) repay() { r.load.borrowed.Add(-r.borrowed.Swap(0)) }

func (r *pacedReader) endMessage() {
	r.returnToken()
	r.repay()
}

func (r *pacedReader) Close() error {
	r.endMessage()
	return r.ReadCloser.Close()
}
