package child

import (
	"context"
	"time"

	"mcp-bridge/internal/wait"
)

// makeWayGrace is how long a process gets before SIGTERM when its successor is waiting to start.
const makeWayGrace = 100 * time.Millisecond

// MakeWay waits until a process whose conversation is over has gone, so that its ports and locks are free. A
// server that listens on a port often keeps running after its stdin closes, so it gets SIGTERM early.
func (p *Process) MakeWay(ctx context.Context) error {
	defer time.AfterFunc(makeWayGrace, p.tree.terminate).Stop()
	return wait.For(ctx, p.gone)
}
