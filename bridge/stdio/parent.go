package stdio

import (
	"context"
	"sync"
	"time"

	"mcp-bridge/internal/wait"
)

const (
	// launcherExitsWithin is how long after the first message a parent may still be a launcher,
	// which exits while the client that started it goes on.
	launcherExitsWithin = time.Second

	// lookEvery is the pace of looking for our parent, and for a reader of stdout.
	lookEvery = time.Second
)

// A parentWatch finds the death of the client that started us. Our input does not end then if another
// process has inherited the pipe, and a server that watches its own parent sees only us.
// A nil *parentWatch does nothing.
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

// begin takes our present parent for the client. It is called before each response, too.
func (w *parentWatch) begin() {
	if w == nil {
		return
	}
	w.begun.Do(func() {
		isAlive := findParent()
		go func() { // life owns it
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
