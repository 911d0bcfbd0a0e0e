package framing

import (
	"runtime"
	"runtime/debug"
	"sync"
	"time"
)

const (
	largeMessage = 256 << 10
	hugeMessage  = 4 << 20
	restAfter    = 3 * time.Second
)

var rest = sync.OnceValue(func() *time.Timer {
	return time.AfterFunc(restAfter, func() {
		runtime.GC() // a pool lets go of its buffers only at the second collection
		debug.FreeOSMemory()
	})
})

// makeRoom comes before the allocation of a message. Left to itself, the collector lets the
// heap grow to twice a huge message and its chunks, and an idle process keeps that for minutes.
func makeRoom(size int) {
	if size >= hugeMessage {
		runtime.GC() // cheap beside the message: text holds no pointers
	}
	if size >= largeMessage {
		rest().Reset(restAfter)
	}
}
