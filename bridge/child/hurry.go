package child

import (
	"context"
	"time"

	"mcp-bridge/internal/wait"
)

// hurried is how long a process that holds up its successor has before SIGTERM.
const hurried = 100 * time.Millisecond

// MakeWay waits until a process whose conversation is over has gone, and with it its ports and
// locks. A server that listens on a port often outlives its stdin, so it gets SIGTERM early.
func (p *Process) MakeWay(ctx context.Context) error {
	defer time.AfterFunc(hurried, p.tree.terminate).Stop()
	return wait.For(ctx, p.gone)
}
