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
	// giveWayAfter is how long a client that never had a listening stream must have been quiet, before
	// its process gives way to a newcomer. Nothing else shows that such a client has gone.
	giveWayAfter = 5 * time.Second

	// roomWithin is how long a newcomer waits for a process to give way. The extra second allows for a
	// process that is still being set up.
	roomWithin = giveWayAfter + time.Second

	// roomPoll is how often a waiting newcomer checks whether room has come free in another way.
	roomPoll = 50 * time.Millisecond

	never = time.Duration(math.MaxInt64)
)

// activity is what a conversation's clients are doing. The conversation's lock guards it.
type activity struct {
	calls     int  // open requests and notifications, other than listens
	listens   int  // open modern listens
	streams   int  // a session's open listening streams
	hadStream bool // the session has had one
	lastUsed  time.Time
	lastAsked time.Time // like lastUsed, but pings and listens do not count
}

// count adds m to the open messages if change is 1, and takes it off if change is -1. The caller holds
// the lock.
func (c *Conversation) count(m framing.Message, change int) {
	a := &c.activity
	switch {
	case !m.IsListen():
		a.calls += change
	case !c.keeper.OneClient || isUse(m): // a sole client always listens for lists, so that is no activity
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
	if c.setup.hasSubscriptions() { // the client expects their updates on this stream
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

// isListenedTo reports whether a legacy client is waiting for the server's notifications, and so needs
// a process even though it makes no request. A modern client's listen is a request, and so starts a
// process by itself.
func (c *Conversation) isListenedTo() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.setup.hasHandshake() && (c.keeper.OneClient || c.activity.streams > 0)
}

// isInUse reports whether the process must keep running. The caller holds the lock, as for every
// function below that reads activity without taking it.
func (c *Conversation) isInUse() bool {
	a := c.activity
	if a.calls > 0 || a.listens > 0 || a.streams > 0 || c.keeper.OneClient && c.setup.hasSubscriptions() {
		return true
	}
	return c.current != nil && c.current.pending.isOpen() || c.keeper.IsNeeded != nil && c.keeper.IsNeeded()
}

// untilIdle returns the time until the process becomes idle, if nothing happens meanwhile. It is zero
// or less if the process is idle.
func (c *Conversation) untilIdle() time.Duration {
	return min(c.untilQuietTooLong(), c.untilUnusedTooLong())
}

// untilUnusedTooLong returns the time until --lazy stops a process that has had only a client's opening.
func (c *Conversation) untilUnusedTooLong() time.Duration {
	switch {
	case !c.keeper.isLazy() || c.current == nil || c.current.used.Load():
		return never
	case c.activity.calls > 0 || c.current.pending.isOpen():
		return unusedFor
	}
	return unusedFor - time.Since(c.activity.lastAsked)
}

// untilQuietTooLong returns the time until the process has been quiet for Options.Idle. If the client
// has closed its stream, the shorter Options.Abandoned applies: hosts exit without ending their
// session, and the closed stream is the only sign of that.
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

// candidacy returns c as a candidate, and reports whether its process may give way now.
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

// makeRoom stops the process that is first in line to give way. If that has not been quiet for long
// enough, it waits a little instead. It reports false if no process can give way by the deadline.
func (k *Keeper) makeRoom(ctx context.Context, deadline time.Time) (mayRetry bool) {
	first, found := k.firstToGiveWay()
	if !found {
		return false
	}
	if quietAt := first.lastUsed.Add(giveWayAfter); !first.abandoned && time.Now().Before(quietAt) {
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
