package httpin

import (
	"bufio"
	"net/http"
	"sync"
	"time"
)

// writePiece is how much a client must read within each stallLimit.
const writePiece = 256 << 10

// A patientWriter gathers the pieces of messages for a response. It waits for a slow
// client as long as that keeps reading, and gives up on one that has stopped.
type patientWriter struct {
	*bufio.Writer
	paced pacedWriter
}

type pacedWriter struct{ w http.ResponseWriter }

var writers = sync.Pool{New: func() any { return &patientWriter{Writer: bufio.NewWriterSize(nil, 32<<10)} }}

func newPatientWriter(w http.ResponseWriter) *patientWriter {
	p := writers.Get().(*patientWriter)
	p.paced.w = w
	p.Reset(&p.paced)
	p.paced.extend()
	return p
}

func (p *patientWriter) release() {
	p.paced.w = nil
	writers.Put(p)
}

func (p *pacedWriter) extend() {
	_ = http.NewResponseController(p.w).SetWriteDeadline(time.Now().Add(stallLimit)) // net/http supports it
}

func (p *pacedWriter) Write(text []byte) (written int, err error) {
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
