package framing

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"strings"
	"sync"
)

// ErrEndlessLine ends a stream whose line is still going a gibibyte past the limit.
var ErrEndlessLine = errors.New("wrote a line that does not end")

const maxSkipped = 1 << 30

var readerPool = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, chunkSize) }}

// A LineReader cuts a stream into lines, in memory bounded by its limit.
type LineReader struct {
	LimitFlag string // the flag that sets the limit, if that is not --max-message

	in      *bufio.Reader
	limit   int
	events  bool // server-sent events: a lone CR ends a line too, and data has a prefix
	afterCR bool // the last line ended with CR, so an LF that comes next is part of that ending
	skipped int  // bytes dropped from an oversized line whose end is yet to come
}

// NewLineReader returns a reader of lines of at most limit bytes, as --max-message sets it.
func NewLineReader(r io.Reader, limit int) *LineReader {
	in := readerPool.Get().(*bufio.Reader)
	in.Reset(r)
	return &LineReader{in: in, limit: limit}
}

// Release gives up the reader's buffer. The reader must not be used again.
func (r *LineReader) Release() {
	r.in.Reset(nil)
	readerPool.Put(r.in)
}

// Next returns the next line without its ending. For a line past the limit it returns
// a *BadMessage as soon as the id is known, and can be called again. Any other error
// ends the stream.
func (r *LineReader) Next() (string, error) {
	for r.skipped > 0 {
		if _, err := r.skip(); err != nil {
			return "", err
		}
	}
	var line gatherer
	defer line.release()
	limit := r.limit + len(r.prefix())
	for {
		piece, complete, err := r.piece()
		if errors.Is(err, io.EOF) && line.size > 0 && !r.events {
			complete = true
		} else if err != nil {
			return "", err
		}
		if complete && line.size == 0 && len(piece) <= limit { // the usual line, which needs no chunks
			return strings.TrimSuffix(string(piece), "\r"), nil
		}
		line.add(piece)
		if line.size > limit+len("\r") {
			return "", r.refuse(&line, complete)
		}
		if complete {
			break
		}
	}
	text := strings.TrimSuffix(line.text(), "\r")
	if len(text) > limit {
		return "", r.refuse(&line, true)
	}
	return text, nil
}

// Peek waits for input, and returns what has arrived without consuming it.
func (r *LineReader) Peek() string {
	_, _ = r.in.Peek(1) // if this fails, Next gets the error too
	start, _ := r.in.Peek(r.in.Buffered())
	return string(start)
}

func (r *LineReader) prefix() string {
	if r.events {
		return "data: "
	}
	return ""
}

// piece returns what is buffered of the current line. It is valid until the next call.
func (r *LineReader) piece() (piece []byte, complete bool, err error) {
	first, err := r.in.Peek(1)
	if err != nil {
		return nil, false, err
	}
	if r.afterCR {
		r.afterCR = false
		if first[0] == '\n' {
			_, err = r.in.Discard(1)
			return nil, false, err
		}
	}
	piece, _ = r.in.Peek(r.in.Buffered())
	if i := bytes.IndexByte(piece, '\n'); i >= 0 {
		piece, complete = piece[:i], true
	}
	if r.events {
		if i := bytes.IndexByte(piece, '\r'); i >= 0 {
			piece, complete, r.afterCR = piece[:i], true, true
		}
	}
	used := len(piece)
	if complete {
		used++
	}
	_, err = r.in.Discard(used)
	return piece, complete, err
}

func (r *LineReader) skip() ([]byte, error) {
	piece, complete, err := r.piece()
	r.skipped += len(piece)
	if complete {
		r.skipped = 0
	} else if r.skipped > maxSkipped {
		return nil, ErrEndlessLine
	}
	return piece, err
}

// refuse returns the error for an oversized line. It first reads on until it has seen the line's id.
func (r *LineReader) refuse(line *gatherer, complete bool) error {
	var remains salvager
	for i, chunk := range line.chunks {
		if i == 0 {
			chunk = bytes.TrimPrefix(bytes.TrimPrefix(chunk, []byte(byteOrderMark)), []byte("data:"))
			if !r.events {
				chunk = remains.skipText(chunk)
			}
		}
		remains.feed(chunk)
	}
	if !complete {
		r.skipped = line.size
	}
	line.release()
	for r.skipped > 0 && !remains.settled() {
		piece, err := r.skip()
		if err != nil {
			break // the next call of Next gets the error too
		}
		remains.feed(piece)
	}
	return remains.report(TooLarge(r.limit, cmp.Or(r.LimitFlag, "--max-message")))
}
