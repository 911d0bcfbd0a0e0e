package child

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

// launchWindow is how soon an exit means that the command itself is wrong.
const launchWindow = 10 * time.Second

// A Pool runs the processes of one command, up to a limit.
type Pool struct {
	// Reclaim closes one process that is not in use, and reports whether there was one.
	// It is optional, and set before the first Dial.
	Reclaim func() bool

	command Command
	limit   int
	claims  *semaphore.Weighted // one is held from the wish for a process until that begins to stop
	places  *semaphore.Weighted // one is held until its process is gone
	life    *wait.Group         // of each process and each start; its end stops them

	spare atomic.Pointer[Process] // from Launch, until the first Dial
	relay bridge.Relay            // keeps what the spare says until then
}

// NewPool returns a Pool of at most limit processes.
func NewPool(command Command, limit int) *Pool {
	return &Pool{
		command: command, limit: limit, life: wait.NewGroup(context.Background()),
		claims: semaphore.NewWeighted(int64(limit)), places: semaphore.NewWeighted(int64(limit)),
	}
}

// Launch starts the process that the first Dial will get, so that a wrong command fails
// now and a slow download is over early. If it exits at once, failed gets the reason.
func (p *Pool) Launch(failed func(error)) error {
	spare, err := p.start(context.Background(), &p.relay)
	if err != nil {
		return err
	}
	p.spare.Store(spare)
	return p.life.Go(func() {
		ended := wait.ClosedWithin(spare.gone, launchWindow)
		unused := p.spare.Load() == spare && p.life.Err() == nil
		if ended && unused && spare.cmd.ProcessState.Exited() {
			failed(framing.Failf("the server exited at once (%s)", spare.cmd.ProcessState).
				WithHint(startHint))
		}
	})
}

// Dial is a bridge.Dial: each conversation is a process of its own.
func (p *Pool) Dial(ctx context.Context, unsolicited bridge.Caller) (bridge.Conn, error) {
	spare := p.spare.Swap(nil)
	if spare != nil && spare.Life().Err() == nil {
		p.relay.Attach(unsolicited)
		return spare, nil
	}
	process, err := p.start(ctx, unsolicited)
	if err != nil {
		return nil, err
	}
	return process, nil
}

func (p *Pool) start(ctx context.Context, unsolicited bridge.Caller) (*Process, error) {
	for !p.claims.TryAcquire(1) {
		if p.Reclaim == nil || !p.Reclaim() {
			return nil, framing.Overloaded("all %d server processes are in use; try again later, or raise --max-children", p.limit)
		}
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
