package framing

import (
	"bytes"
	"io"
	"sync"
	"unsafe"

	"mcp-bridge/internal/memory"
)

const chunkSize = 64 << 10

var chunkPool = sync.Pool{New: func() any { return new([chunkSize]byte) }}

// A gatherer collects text of unknown size in pooled chunks, and allocates once at the
// end. A buffer that doubles would copy more and peak at three times the size.
type gatherer struct {
	chunks [][]byte
	size   int
}

// room returns the free end of the last chunk. The caller fills it, and then passes the count to grow.
func (g *gatherer) room() []byte {
	if g.size == len(g.chunks)*chunkSize {
		g.chunks = append(g.chunks, chunkPool.Get().(*[chunkSize]byte)[:0])
	}
	last := g.chunks[len(g.chunks)-1]
	return last[len(last):chunkSize]
}

func (g *gatherer) grow(n int) {
	last := &g.chunks[len(g.chunks)-1]
	*last = (*last)[:len(*last)+n]
	g.size += n
}

func (g *gatherer) add(p []byte) {
	for len(p) > 0 {
		n := copy(g.room(), p)
		g.grow(n)
		p = p[n:]
	}
}

func (g *gatherer) text() string {
	// Join, unlike make, does not clear the memory first.
	return ownedString(memory.Allocate(g.size, func() []byte { return bytes.Join(g.chunks, nil) }))
}

func (g *gatherer) release() {
	for _, chunk := range g.chunks {
		chunkPool.Put((*[chunkSize]byte)(chunk[:chunkSize]))
	}
	*g = gatherer{}
}

// ownedString makes a string of p without a copy. Nothing else may hold p.
func ownedString(p []byte) string { return unsafe.String(unsafe.SliceData(p), len(p)) }

// readOnlyBytes returns the bytes of text without a copy.
func readOnlyBytes(text string) []byte { return unsafe.Slice(unsafe.StringData(text), len(text)) }

// maxSalvage is how far past the limit ReadBody looks for a message's id.
const maxSalvage = 64 << 20

// ReadBody reads an HTTP body of the given size, which is -1 if unknown. For a body larger than limit
// it reads only until the message's id is known, and returns a *BadMessage that names flag.
func ReadBody(body io.Reader, size int64, limit int, flag string) (string, error) {
	if 0 <= size && size <= int64(limit) {
		text := memory.Allocate(int(size), func() []byte { return make([]byte, size) })
		_, err := io.ReadFull(body, text)
		return ownedString(text), err
	}
	var g gatherer
	defer g.release()
	for size < 0 && g.size <= limit {
		n, err := body.Read(g.room())
		g.grow(n)
		if err == io.EOF && g.size <= limit {
			return g.text(), nil
		} else if err != nil && err != io.EOF {
			return "", err
		}
	}
	var remains salvager
	for _, chunk := range g.chunks {
		remains.feed(chunk)
	}
	g.release()
	rest, room := io.LimitReader(body, maxSalvage), g.room()
	for !remains.settled() {
		n, err := rest.Read(room)
		remains.feed(room[:n])
		if err != nil {
			break
		}
	}
	return "", remains.report(TooLarge(limit, flag))
}
