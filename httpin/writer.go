package httpin

import (
	"bufio"
	"io"
	"net/http"
	"sync"
	"time"
)

// writePiece is how much a client must read within each stallLimit.
const writePiece = 256 << 10

var buffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 32<<10) }}

// writeBuffered gathers the pieces that write makes, and sends them to the client. write need not
// check for errors: the buffer keeps the first, which is returned.
func writeBuffered(w http.ResponseWriter, write func(io.Writer)) error {
	client := deadlineWriter{w}
	client.extend()
	out := buffers.Get().(*bufio.Writer)
	out.Reset(client)
	write(out)
	err := out.Flush()
	out.Reset(nil) // or the pool would keep the response alive
	buffers.Put(out)
	return err
}

// A deadlineWriter extends the write deadline as it goes. So it waits for a slow client as long as
// that keeps reading, and gives up on one that has stopped.
type deadlineWriter struct{ w http.ResponseWriter }

func (p deadlineWriter) extend() {
	_ = http.NewResponseController(p.w).SetWriteDeadline(time.Now().Add(stallLimit)) // net/http supports it
}

func (p deadlineWriter) Write(text []byte) (written int, err error) {
	for written < len(text) && err == nil {
		if len(text) >= 4<<10 {
			p.extend()
		}
		var n int
		n, err = p.w.Write(text[written:min(len(text), written+writePiece)])
		written += n
	}
	return written, err
}
