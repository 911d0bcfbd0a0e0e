package keep

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

const (
	longestPause = 2500 * time.Millisecond // the longest pause before a restart that a caller waits for
	lossGrace    = time.Second             // how long the calls on a lost process get to learn whether they ran
	reloadGrace  = 3 * time.Second         // how long open calls get to finish on the old code
)

// A process is one of a conversation's processes. It exists from the time that it is asked for, before
// it has started.
type process struct {
	id         bridge.Moment
	unattended bool // it was started only to refresh a record

	messages sync.WaitGroup // the messages open on it; added to only while it is current
	calls    sync.WaitGroup // the open messages other than listens
	pending  pending
	worked   atomic.Bool   // it has answered more than a handshake
	used     atomic.Bool   // it has been sent more than an opening
	stopped  atomic.Bool   // we stopped it, because it was not needed
	awaited  chan struct{} // woken by a caller that waits for it to start

	ready chan struct{} // closed once the fields below are set
	bridge.Conn
	err      error // why it did not start
	unbuilt  bool  // its code failed to build, which only a change can cure
	version  *version
	greeting framing.Message // its response to a replayed initialize
	state    *state          // nil if the server keeps none
	leave    func()          // tells the conversation's life that it is closed
}

func (p *process) isOver() bool {
	return wait.IsClosed(p.ready) && (p.err != nil || p.version.Err() != nil || wait.IsClosed(p.Done()))
}

func (p *process) noteUse(m framing.Message) {
	if !p.used.Load() && isUse(m) {
		p.used.Store(true)
	}
}

// await returns when p is ready for messages, or else why it is not.
func (p *process) await(ctx context.Context) error {
	if !wait.IsClosed(p.ready) {
		wait.Wake(p.awaited)
		if err := wait.For(ctx, p.ready); err != nil {
			return framing.NotSent(err)
		}
	}
	if p.err != nil {
		return framing.Wrap(p.err).WithOutcome(framing.Unreached)
	}
	return nil
}

// ensureProcess starts a process, unless one is running or starting. It needs the lock.
func (c *Conversation) ensureProcess(unattended bool) *process {
	if c.current == nil || c.current.isOver() {
		c.current = &process{id: bridge.Now(), unattended: unattended, awaited: make(chan struct{}, 1), ready: make(chan struct{})}
		go c.run(c.current) // it ends soon after Close, which need not wait for a start that hangs
	}
	return c.current
}

// run is the whole life of p: it starts p, waits for its end, and decides what follows.
func (c *Conversation) run(p *process) {
	c.slot <- struct{}{}
	defer func() { <-c.slot }()
	for {
		p.err = c.start(p)
		if p.err == nil || p.version.Err() == nil || c.life.Err() != nil {
			break
		}
	}
	if p.err == nil {
		c.supervise(p)
	} else {
		c.dropRecords(p)
		c.retire(p)
		close(p.ready)
	}
	switch {
	case p.stopped.Load():
	case c.keeper.isLazy() && p.err == nil && !p.used.Load():
		c.sleepAgain()
	case c.isListenedTo() && !p.unbuilt:
		c.restart()
	default: // under --watch, a save shows at once whether the new code starts
		c.atChange(p.version, c.restart)
	}
}

// restart starts a process although no message waits for one. It does not if the conversation is
// closed, asleep or idle.
func (c *Conversation) restart() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.life.Err() == nil && !c.asleep && c.untilIdle() > 0 {
		c.ensureProcess(false)
	}
}

// start starts p and replays the client's setup to it. It gives up if the code changes meanwhile.
func (c *Conversation) start(p *process) (err error) {
	p.version, err = c.keeper.Code.awaitVersion(c.life)
	if err != nil {
		p.unbuilt = true
		return err
	}
	ctx, release := wait.Either(c.life, p.version)
	defer release()
	if p.unattended {
		ctx = bridge.Unattended(ctx)
	}
	if err := c.pause(ctx, p); err != nil {
		return err
	}
	p.Conn, err = c.openAndReplay(ctx, p)
	if err != nil {
		// A full pool is not the server's failure, but a listening client's restarts would spin without a pause.
		if framing.CodeOf(err) != framing.CodeOverloaded || c.isListenedTo() {
			c.noteFailure(p.version)
		}
		return err
	}
	p.leave, err = c.life.Join()
	if err != nil {
		p.Close()
	}
	return err
}

func (c *Conversation) openAndReplay(ctx context.Context, p *process) (bridge.Conn, error) {
	for resends := 0; ; resends++ {
		roots := newRootsGate(&c.roots)
		conn, err := c.open(ctx, p.pending.watch(c.unsolicited, c.noteAnswer), roots.before)
		if err != nil {
			return nil, err
		}
		p.greeting, err = c.replay(ctx, conn, roots)
		if err == nil {
			return conn, nil
		}
		mayRetry := endedFirst(conn, err) && resends < maxResends
		conn.Close()
		if !mayRetry {
			return nil, err
		}
	}
}

// noteFailure notes that a process failed. From the second failure of one version on, it delays the
// next start, so that a crash loop burns no CPU.
func (c *Conversation) noteFailure(of *version) {
	if c.failedVersion != of {
		c.failedVersion, c.startAt, c.pauses = of, time.Time{}, wait.NewBackOff(longestPause)
		return
	}
	c.startAt = time.Now().Add(c.pauses.NextBackOff())
}

// pause waits until p may start.
func (c *Conversation) pause(ctx context.Context, p *process) error {
	if c.failedVersion != p.version { // this code has not failed yet
		return context.Cause(ctx)
	}
	// With no caller waiting, a server that dies again and again is restarted less often.
	select {
	case <-time.After(4 * max(0, time.Until(c.startAt))):
	case <-p.awaited:
	case <-ctx.Done():
	}
	return wait.Sleep(ctx, time.Until(c.startAt))
}

// supervise lets messages reach p, which has started, and closes p at its end.
func (c *Conversation) supervise(p *process) {
	started := time.Now()
	p.state = newState(p.Conn, p.version)
	if p.greeting.IsResponse() {
		p.state.noteAnswer()
	}
	p.used.Store(c.setup.hasSubscriptions()) // the replay has subscribed, and the client waits for updates
	c.noteStart()
	unmark := c.keeper.markRunning(c)
	close(p.ready)
	c.awaitEnd(p)
	c.retire(p)
	unmark()
	c.wasUsed = p.used.Load()
	if p.version.Err() != nil {
		wait.ClosedWithin(c.closeAfter(p, &p.calls), reloadGrace)
		p.Close()
	} else {
		// Calls on a lost remote session get their own answer, which may allow a resend.
		wait.ClosedWithin(c.closeAfter(p, &p.messages), lossGrace)
	}
	if p.worked.Load() || p.stopped.Load() || time.Since(started) > wait.Steady {
		c.failedVersion = nil
	} else {
		c.noteFailure(p.version)
	}
}

// awaitEnd returns when p has died, has been stopped or has old code, or the conversation is closed.
func (c *Conversation) awaitEnd(p *process) {
	for {
		select {
		case <-p.Done():
			return
		case <-p.version.Done():
			return
		case <-c.life.Done():
			return
		case <-c.idleTimer():
			c.stopIf(c.isIdle)
		}
	}
}

// stopIf stops the current process if isUnneeded, which runs under the lock, says so.
func (c *Conversation) stopIf(isUnneeded func() bool) (stopped bool) {
	c.mu.Lock()
	p := c.current
	stopped = p != nil && wait.IsClosed(p.ready) && !p.isOver() && isUnneeded()
	if stopped {
		p.stopped.Store(true)
		c.current, c.asleep = nil, true
	}
	c.mu.Unlock()
	if stopped {
		p.Close()
	}
	return stopped
}

// retire marks p's state as ended, and makes sure that p gets no new messages.
func (c *Conversation) retire(p *process) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p.state.end(p.pending.isOpen())
	if c.current == p {
		c.current = nil
	}
}

// closeAfter closes p when the messages in open are over, or the conversation is. The channel
// that it returns is closed after that.
func (c *Conversation) closeAfter(p *process, open *sync.WaitGroup) <-chan struct{} {
	closed := make(chan struct{})
	reportClosed := sync.OnceFunc(func() {
		close(closed)
		p.leave()
	})
	finish := func() {
		p.Close()
		reportClosed()
	}
	go func() { // it ends with the last of those messages
		defer context.AfterFunc(c.life, finish)()
		open.Wait()
		finish()
	}()
	return closed
}
