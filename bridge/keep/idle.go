package keep

import (
	"cmp"
	"context"
	"math"
	"time"

	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

const (
	// quietEnough is how long a client that never had a listening stream must have been quiet, before
	// its process gives way to a newcomer. Nothing else shows that such a client has gone.
	quietEnough = 5 * time.Second

	// roomWithin is how long a newcomer waits for such a process. It allows for one that is still being set up.
	roomWithin = quietEnough + time.Second

	// roomPoll is how often a newcomer that waits for such a process looks for other room.
	roomPoll = 50 * time.Millisecond

	never = time.Duration(math.MaxInt64)
)

// activity is what a conversation's clients are doing. The conversation's lock guards it.
type activity struct {
	calls     int  // open requests and notifications, but for listens
	listens   int  // open modern listens
	streams   int  // a session's open listening streams
	hadStream bool // the session has had one
	lastUsed  time.Time
	lastAsked time.Time // the same, but without pings and listens
}

// count adds a message to those that are open, or with -1 takes it off. It needs the lock.
func (c *Conversation) count(m framing.Message, change int) {
	a := &c.activity
	switch {
	case !m.IsListen():
		a.calls += change
	case !c.keeper.OneClient || isUse(m): // that the one client listens for lists is no news
		a.listens += change
	}
	if change > 0 {
		return
	}
	a.lastUsed = time.Now()
	if !m.IsListen() && m.Method() != framing.Ping {
		a.lastAsked = a.lastUsed
	}
}

func (c *Conversation) noteAnswer() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.activity.lastUsed = time.Now()
}

func (c *Conversation) noteStart() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.activity.lastAsked = time.Now()
}

// Listen implements bridge.Session.
func (c *Conversation) Listen() (stop func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.activity.streams++
	c.activity.hadStream = true
	if c.setup.hasSubscriptions() { // whose updates the client expects on this stream
		c.wake()
		c.ensureProcess(false)
	}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.activity.streams--
		c.activity.lastUsed = time.Now()
	}
}

// isListenedTo reports whether a legacy client would hear a new process, without making a request.
// A modern client's listen is a request, and so starts one by itself.
func (c *Conversation) isListenedTo() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.setup.hasHandshake() && (c.keeper.OneClient || c.activity.streams > 0)
}

// isInUse reports whether the process must stay. Like all below that read activity, it needs the lock.
func (c *Conversation) isInUse() bool {
	a := c.activity
	if a.calls > 0 || a.listens > 0 || a.streams > 0 || c.keeper.OneClient && c.setup.hasSubscriptions() {
		return true
	}
	return c.current != nil && c.current.pending.isOpen() || c.keeper.IsNeeded != nil && c.keeper.IsNeeded()
}

// untilIdle returns how much longer the process may stay as it is; zero or less if it is idle.
func (c *Conversation) untilIdle() time.Duration {
	return min(c.untilQuietTooLong(), c.untilUnusedTooLong())
}

// untilUnusedTooLong is for --lazy, where an opening alone is no reason to keep a process.
func (c *Conversation) untilUnusedTooLong() time.Duration {
	switch {
	case !c.keeper.isLazy() || c.current == nil || c.current.used.Load():
		return never
	case c.activity.calls > 0 || c.current.pending.isOpen():
		return unusedFor
	}
	return unusedFor - time.Since(c.activity.lastAsked)
}

// untilQuietTooLong goes by Options.Idle. Hosts exit without ending their session, so a stream that has
// closed is the only sign of that, and shortens the wait.
func (c *Conversation) untilQuietTooLong() time.Duration {
	limit := c.keeper.Idle
	if c.activity.hadStream {
		limit = c.keeper.Abandoned
	}
	if limit == 0 || c.isInUse() {
		return never
	}
	return limit - time.Since(c.activity.lastUsed)
}

func (c *Conversation) isIdle() bool { return c.untilIdle() <= 0 }

// idleTimer fires no later than the process can become idle. It is nil if that cannot happen.
func (c *Conversation) idleTimer() <-chan time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	shortestLimit := min(cmp.Or(c.keeper.Idle, never), cmp.Or(c.keeper.Abandoned, never))
	left := min(c.untilIdle(), shortestLimit)
	if left == never {
		return nil
	}
	return time.After(left)
}

// A candidate is a process that could give way to a newcomer.
type candidate struct {
	*Conversation
	abandoned bool // its client has closed its stream
	lastUsed  time.Time
}

// candidacy reports false for a process that never gives way.
func (c *Conversation) candidacy() (candidate, bool) {
	isRunning := c.current != nil && wait.IsClosed(c.current.ready) && !c.current.isOver()
	return candidate{c, c.activity.hadStream, c.activity.lastUsed}, isRunning && !c.isInUse()
}

func (a candidate) goesBefore(b candidate) bool {
	if a.abandoned != b.abandoned {
		return a.abandoned
	}
	return a.lastUsed.Before(b.lastUsed)
}

// makeRoom stops the process that is first to give way, or waits a little for it to be quiet enough.
// It reports false if none can give way by the deadline.
func (k *Keeper) makeRoom(ctx context.Context, deadline time.Time) (mayRetry bool) {
	first, found := k.firstToGiveWay()
	if !found {
		return false
	}
	if quietAt := first.lastUsed.Add(quietEnough); !first.abandoned && time.Now().Before(quietAt) {
		return time.Now().Before(deadline) && wait.Sleep(ctx, min(time.Until(quietAt), roomPoll)) == nil
	}
	stopped := first.stopIf(func() bool {
		now, mayGiveWay := first.candidacy()
		return mayGiveWay && now == first
	})
	if stopped {
		k.Log.Debug("stopped a process that was not in use, to make room for a new client")
	}
	return ctx.Err() == nil
}

func (k *Keeper) firstToGiveWay() (first candidate, found bool) {
	for _, c := range k.runningConversations() {
		c.mu.Lock()
		next, mayGiveWay := c.candidacy()
		c.mu.Unlock()
		if mayGiveWay && (!found || next.goesBefore(first)) {
			first, found = next, true
		}
	}
	return first, found
}
