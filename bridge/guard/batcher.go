package guard

import (
	"runtime"
	"sync"
)

// A batcher joins the texts that are submitted together into one write. It has no goroutine: the
// caller that starts a batch also writes it, once the previous batch has been written.
type batcher struct {
	write func(texts []string) error

	mu      sync.Mutex
	filling *batch // nil if no text waits
	writing *batch // the latest batch that takes no more texts; nil before the first
}

type batch struct {
	texts []string
	done  chan struct{} // closed once err is set
	err   error
}

// submit adds text to a batch, waits until that is written, and returns the write's error.
func (b *batcher) submit(text string) error {
	b.mu.Lock()
	first := b.filling == nil
	if first {
		b.filling = &batch{done: make(chan struct{})}
	}
	own, before := b.filling, b.writing
	own.texts = append(own.texts, text)
	b.mu.Unlock()

	if first {
		b.flush(own, before)
	}
	<-own.done
	return own.err
}

func (b *batcher) flush(own, before *batch) {
	runtime.Gosched() // calls that are ready to run get their texts into this batch
	if before != nil {
		<-before.done
	}
	b.mu.Lock()
	b.filling, b.writing = nil, own
	b.mu.Unlock()

	own.err = b.write(own.texts)
	own.texts = nil // the batch is kept until the next one
	close(own.done)
}
