package stdio

import (
	"context"
	"sync"
	"time"

	"mcp-bridge/internal/wait"
)

const (
	// launcherExitsWithin is how long after the first message we wait before we take our parent for
	// the client. Until then the parent may be a launcher, which exits while the client that started
	// it keeps running.
	launcherExitsWithin = time.Second

	// lookEvery is how often we check that our parent is alive, and that stdout has a reader.
	lookEvery = time.Second
)

// A parentWatch detects the death of the client that started us. Our input does not end at that death
// if another process has inherited the pipe, and a server that watches its own parent sees only us. A
// nil *parentWatch does nothing.
type parentWatch struct {
	life         context.Context
	died         func()
	heard, begun sync.Once
}

// clientSpoke is called at each message.
func (w *parentWatch) clientSpoke() {
	if w != nil {
		w.heard.Do(func() { time.AfterFunc(launcherExitsWithin, w.begin) })
	}
}

// begin starts to watch our present parent, as the client. It is called after launcherExitsWithin and
// before each response, and only the first call counts.
func (w *parentWatch) begin() {
	if w == nil {
		return
	}
	w.begun.Do(func() {
		isAlive := findParent()
		go func() { // it ends with w.life
			if awaitFalse(w.life, isAlive) == nil {
				w.died()
			}
		}()
	})
}

// awaitFalse waits until condition no longer holds, or returns the cause that ended ctx.
func awaitFalse(ctx context.Context, condition func() bool) error {
	for condition() {
		if err := wait.Sleep(ctx, lookEvery); err != nil {
			return err
		}
	}
	return nil
}
