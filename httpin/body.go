package httpin

import (
	"io"
	"net/http"
	"time"

	"mcp-bridge/framing"
)

// oversizedWithin is how long a body past the size limit may take to arrive. Such a body is read only
// for its id, which is not worth a longer wait.
const oversizedWithin = 500 * time.Millisecond

// readBody reads a request's body. The body counts against the limit on bytes in flight until free is
// called.
func (e *Endpoint) readBody(w http.ResponseWriter, r *http.Request) (body string, free func(), err error) {
	in := &meteredBody{endpoint: e, content: r.Body, free: func() {}}
	if r.ContentLength > int64(e.MaxRequest) {
		in.covered = e.MaxRequest // reserve nothing, since none of the body is kept
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(oversizedWithin))
	}
	err = in.cover(r.ContentLength)
	if err == nil {
		body, err = framing.ReadBody(in, r.ContentLength, e.MaxRequest, e.LimitFlag)
	}
	if err == nil {
		return body, in.free, nil
	}
	in.free()
	if framing.CodeOf(err) == framing.CodeOverloaded {
		// A client that sends its whole body before it reads would otherwise get a broken pipe.
		_, _ = io.CopyN(io.Discard, r.Body, int64(e.MaxRequest))
	}
	return "", nil, err
}

// A meteredBody reserves room in the Load as its bytes arrive. Some clients never say a body's size,
// and reserving the largest size for each would leave room for only a few.
type meteredBody struct {
	endpoint *Endpoint
	content  io.Reader
	read     int64  // bytes so far
	covered  int    // bytes that need no further room
	free     func() // gives the room back
}

func (b *meteredBody) Read(p []byte) (int, error) {
	n, err := b.content.Read(p)
	b.read += int64(n)
	if overload := b.cover(b.read); overload != nil {
		return 0, overload
	}
	return n, err
}

// cover grows the reservation to size bytes. Bytes past MaxRequest need no room, since they are not kept.
func (b *meteredBody) cover(size int64) error {
	needed := int(min(size, int64(b.endpoint.MaxRequest)))
	if needed <= b.covered {
		return nil
	}
	b.free()
	free, err := b.endpoint.Load.Reserve(needed)
	if err != nil {
		b.free = func() {}
		return err
	}
	b.free, b.covered = free, needed
	return nil
}
