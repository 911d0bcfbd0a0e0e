package bridge

import (
	"sync"
	"time"
)

// workerRest is how long spare workers are kept.
const workerRest = 100 * time.Millisecond

// Workers runs calls in goroutines that have just run others. A new goroutine copies its
// stack several times on the way down, which costs as much as the bridge's own work on a
// small call. The zero value is ready, and leaves nothing behind soon after the last call.
type Workers struct {
	mu         sync.Mutex
	spare      []chan func()
	dismissing bool
}

// Go runs call without waiting for it.
func (w *Workers) Go(call func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if last := len(w.spare) - 1; last >= 0 {
		w.spare[last] <- call
		w.spare = w.spare[:last]
	} else {
		go w.work(call)
	}
}

func (w *Workers) work(call func()) {
	for next := make(chan func(), 1); call != nil; call = <-next {
		call()
		w.mu.Lock()
		if w.spare = append(w.spare, next); !w.dismissing {
			w.dismissing = true
			time.AfterFunc(workerRest, w.dismiss)
		}
		w.mu.Unlock()
	}
}

func (w *Workers) dismiss() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, next := range w.spare {
		close(next)
	}
	w.spare, w.dismissing = nil, false
}
