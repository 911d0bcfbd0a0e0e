package child

import (
	"context"

	"golang.org/x/sync/semaphore"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

// A Pool runs the processes of one command, up to a limit.
type Pool struct {
	command Command
	limit   int
	claims  *semaphore.Weighted // one is held from Dial until the process begins to stop
	places  *semaphore.Weighted // one is held until its process is gone
	life    *wait.Group         // owns each process and each start; its end stops them
}

// NewPool returns a Pool of at most limit processes.
func NewPool(command Command, limit int) *Pool {
	return &Pool{
		command: command, limit: limit, life: wait.NewGroup(context.Background()),
		claims: semaphore.NewWeighted(int64(limit)), places: semaphore.NewWeighted(int64(limit)),
	}
}

// Dial is a bridge.Dial: each Conn is a [Process] of its own.
func (p *Pool) Dial(ctx context.Context, unsolicited bridge.Caller) (bridge.Conn, error) {
	if !p.claims.TryAcquire(1) {
		return nil, framing.Wrap(framing.Overloaded("all %d server processes are in use", p.limit)).
			WithHint("try again later, raise --max-children, or serve all clients from one process with --shared")
	}
	// This waits only for a process that is stopping, so the limit is never passed.
	if err := p.places.Acquire(ctx, 1); err != nil {
		p.unclaim()
		return nil, context.Cause(ctx)
	}
	process, err := p.startSupervised(unsolicited)
	if err != nil {
		p.unclaim()
		p.places.Release(1)
		return nil, framing.Errorf(framing.CodeUnavailable, "%w", err).WithOutcome(framing.NotRun)
	}
	return process, nil
}

func (p *Pool) startSupervised(unsolicited bridge.Caller) (*Process, error) {
	leave, err := p.life.Join()
	if err != nil {
		return nil, err
	}
	process, err := start(p.command, unsolicited, p.unclaim)
	if err != nil {
		leave()
		return nil, err
	}
	go func() {
		defer leave()
		defer p.places.Release(1)
		defer context.AfterFunc(p.life, process.Close)()
		process.supervise()
	}()
	return process, nil
}

func (p *Pool) unclaim() { p.claims.Release(1) }

// Close stops every process, and waits until they are gone.
func (p *Pool) Close() { p.life.Close(bridge.ErrShutdown) }
