// Package memory decides when the process collects its garbage, and gives memory back to the system.
//
// Left to itself, the collector lets the heap grow to twice a huge message and its chunks, and an
// idle process keeps its garbage for minutes. A client runs dozens of such processes.
package memory

import (
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"time"
)

const (
	largeMessage = 256 << 10 // a message of this size triggers a trim by itself
	hugeMessage  = 4 << 20   // a message of this size is worth a collection before it is allocated
	// worthTrimming is the least garbage that is worth a trim. Less would not outweigh the memory that
	// the collector itself needs once it has run.
	worthTrimming = 2 << 20
	headroomSize  = 6 << 20
	trimAfter     = 3 * time.Second
)

var (
	trimTimer  *time.Timer  // runs trimHeap
	garbage    atomic.Int64 // bytes since trimTimer was set, roughly
	largeBytes atomic.Int64 // of large messages that the collector has not freed

	// headroom is ballast: it counts as live heap while messages flow, so that a small heap is not
	// collected a hundred times a second. Its pages are never touched. A higher GOGC would do the
	// same, but would multiply a large heap too.
	headroom atomic.Pointer[[headroomSize]byte]
)

func init() {
	trimTimer = time.AfterFunc(trimAfter, trimHeap)
	trimTimer.Stop()
}

// TrimSoon gives memory back after a pause. Call it after work other than a message that leaves much
// garbage.
func TrimSoon() { trimTimer.Reset(trimAfter) }

// CountGarbage notes the bytes that a message leaves behind. Memory goes back to the system soon
// after the last of many messages, or after a large one.
func CountGarbage(size int) {
	total := garbage.Add(int64(size))
	large := size >= largeMessage
	if total < worthTrimming && !large {
		return
	}
	garbage.Store(0)
	flowing := trimTimer.Reset(trimAfter) // true if the timer was still running
	if flowing && !large && headroom.Load() == nil {
		headroom.Store(new([headroomSize]byte))
	}
}

// Allocate returns what build makes: the text of a message of the given size.
func Allocate(size int, build func() []byte) []byte {
	if size < largeMessage {
		return build()
	}
	if size >= hugeMessage {
		runtime.GC() // cheap beside the message: text holds no pointers
	}
	text := build()
	largeBytes.Add(int64(size))
	runtime.AddCleanup(&text[0], func(size int) { largeBytes.Add(-int64(size)) }, size)
	CountGarbage(size) // also if it is never parsed
	return text
}

// trimHeap gives free memory back to the system. It repeats while large messages are still in use,
// since nothing announces the end of their calls.
func trimHeap() {
	headroom.Store(nil)
	runtime.GC() // a pool lets go of its buffers only at the second collection
	debug.FreeOSMemory()
	if largeBytes.Load() >= hugeMessage {
		trimTimer.Reset(trimAfter)
	}
}
