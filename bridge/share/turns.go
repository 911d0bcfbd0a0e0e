package share

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
)

const (
	maxHold        = 10 * time.Second       // the longest that a call waits for its turn, or a question for its owner
	trialPeriod    = 500 * time.Millisecond // how soon a call is expected to ask, if it will
	askAgainWithin = 100 * time.Millisecond // how soon a call that has asked may ask once more
)

// turns wraps a conversation that several calls share. Over stdio a question or a log message names no
// call. So turns receives them as the conversation's unsolicited Caller, and hands each to the Caller
// of the one open call that can have caused it (owner.go). Where all callers are one client, any open
// call will do for a notification, and no call takes turns.
//
// So that a question usually has only one possible owner, calls that are likely to ask take turns:
//   - A tool's first call makes other new or asking tools wait until it answers, asks, or has
//     run for trialPeriod. A tool that has been seen to ask waits for other such tools.
//   - A tool that never asks, and a caller that cannot answer, run freely. So do the calls of a window
//     that is alone: a question goes to that window, whichever call has caused it.
//   - A call that waits for its answer stops counting after askAgainWithin, so a slow person
//     holds nobody up. The answer begins its next round, which takes a turn in the same way.
//   - While a question has several possible owners, new calls wait. None waits over maxHold.
//   - A cancelled call counts until the server answers it, or bridge.LateAnswers pass.
type turns struct {
	turnOptions
	server  bridge.Peer
	unowned bridge.Caller // takes the questions that no call can own

	mu          sync.Mutex
	open        map[*openCall]bool            // the calls that could be speaking now
	likelyToAsk map[*openCall]bool            // the open calls that are likely to ask
	paused      map[*openCall]context.Context // the calls that wait for an answer, with their question's life
	waiting     []*openCall
	held        []*heldQuestion
	askHistory  askHistory
}

type turnOptions struct {
	log          *slog.Logger // takes the server's log messages that have no recipient
	oneClient    bool         // all callers are one, so any open call may carry a notification
	modernServer bool         // it asks no questions, and logs only for a request that names a level
	windows      *windows
	logReaders   *logReaders // get the log messages that come while no call is open
}

// assignsQuestions reports whether questions are assigned to calls. If not, they all count as unowned,
// and no call ever waits.
func (o turnOptions) assignsQuestions() bool { return !o.oneClient && !o.modernServer }

// An openCall is a call that may own a question or a notification. It is that call's Caller.
type openCall struct {
	bridge.Caller
	turns        *turns
	ctx          context.Context
	window       *window // nil if its client cannot be told from others
	began        bridge.Moment
	capabilities framing.JSON
	cannotAnswer bool // its client can answer no question, so it never waits
	wantsNoLogs  bool // it names no level

	// The rest is guarded by the lock of turns.
	round    round
	fresh    bool          // its round has just begun, or it has just asked
	involved bool          // a question in this round was, or may have been, its own
	asking   bool          // it has been given a question, whose answer ends the round
	left     bool          // it is over
	timer    *time.Timer   // ends fresh
	admitted chan struct{} // closed when its wait is over; nil while it does not wait
}

func (c *openCall) isCancelled() bool { return c.ctx.Err() != nil }

// Reached takes the call off the list before the server's next message is read.
func (c *openCall) Reached(stage bridge.Stage) {
	if stage == bridge.Answered {
		c.turns.leave(c, true)
	}
	c.Caller.Reached(stage)
}

// layer is a bridge.Layer that puts new turns around a process.
func (o turnOptions) layer(unowned bridge.Caller) (bridge.Caller, func(bridge.Peer) bridge.Peer) {
	t := &turns{
		turnOptions: o, unowned: unowned, askHistory: askHistory{},
		open: map[*openCall]bool{}, likelyToAsk: map[*openCall]bool{}, paused: map[*openCall]context.Context{},
	}
	return t, func(server bridge.Peer) bridge.Peer {
		t.server = server
		return t
	}
}

// Notify implements bridge.Peer.
func (t *turns) Notify(ctx context.Context, n framing.Message) error { return t.server.Notify(ctx, n) }

// Call implements bridge.Peer, for a request that still has its modern _meta.
func (t *turns) Call(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	if req.IsListen() || t.assignsQuestions() && !req.MayAsk() {
		return t.server.Call(ctx, req, caller)
	}
	call := &openCall{Caller: caller, turns: t, ctx: ctx, began: bridge.Now(), window: windowOf(ctx), capabilities: req.Meta(framing.MetaCapabilities)}
	call.cannotAnswer = !t.assignsQuestions() || !framing.DeclaresQuestions(call.capabilities)
	call.wantsNoLogs = !req.Meta(framing.MetaLogLevel).IsSet()
	if !call.cannotAnswer {
		call.round = firstRound(req)
	}
	t.awaitTurn(ctx, call)
	resp, err := t.server.Call(ctx, req, call)
	switch {
	case err == nil: // it has left already, in Reached
	case call.isCancelled() && !framing.DidNotRun(err):
		t.keepCancelled(call)
	default:
		t.leave(call, framing.DidNotRun(err))
	}
	return resp, err
}

// awaitTurn returns with the call counted as open, whether or not its turn has come.
func (t *turns) awaitTurn(ctx context.Context, call *openCall) {
	admitted := t.queue(call)
	if admitted == nil {
		return
	}
	for _, limit := range []time.Duration{trialPeriod, maxHold - trialPeriod} {
		select {
		case <-admitted:
			return
		case <-time.After(limit):
		case <-ctx.Done():
		case <-call.ctx.Done():
		}
		if !t.isWorthWaiting(call) {
			break
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.admit(call)
}

// queue admits a call that may run now, and otherwise returns what it has to wait for.
func (t *turns) queue(call *openCall) (admitted <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if call.admitted == nil && (call.left || t.open[call] || t.mayRun(call)) {
		t.admit(call)
		return nil
	}
	if call.admitted == nil { // several answers to one call wait together
		call.admitted = make(chan struct{})
		t.waiting = append(t.waiting, call)
	}
	return call.admitted
}

// isWorthWaiting reports whether a call should wait longer than trialPeriod for its turn. A new call
// should. An answer is held back that long only if its tool is known to ask again.
func (t *turns) isWorthWaiting(call *openCall) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return call.round.number == 0 || t.askHistory.of(call.round) >= mayAsk
}

func (t *turns) mayRun(call *openCall) bool {
	if call.cannotAnswer || t.windows.isAlone(call.window) {
		return true
	}
	if len(t.held) > 0 && call.round.number == 0 {
		return false
	}
	tendency := t.askHistory.of(call.round)
	if tendency == neverAsks {
		return true
	}
	for other := range t.likelyToAsk {
		if other.fresh || tendency != untried && t.askHistory.hasAsked(other.round) {
			return false
		}
	}
	return true
}

// admit counts a call as open. The caller holds the lock, as for every function below that does not take it.
func (t *turns) admit(call *openCall) {
	if call.admitted != nil {
		close(call.admitted)
		call.admitted = nil
		t.waiting = slices.DeleteFunc(t.waiting, func(other *openCall) bool { return other == call })
	}
	delete(t.paused, call)
	if call.left { // it ended while its answer waited
		return
	}
	t.open[call] = true
	if call.cannotAnswer {
		return
	}
	call.stopTimer()
	call.fresh = t.askHistory.of(call.round) != neverAsks && !call.isCancelled()
	if call.fresh || t.askHistory.hasAsked(call.round) {
		t.likelyToAsk[call] = true
	}
	if call.fresh {
		t.after(call, trialPeriod, func() { t.endTrial(call) })
	}
}

func (t *turns) endTrial(call *openCall) {
	call.fresh = false
	if t.askHistory.of(call.round) == untried && !call.involved {
		t.askHistory.noteQuietRun(call.round)
	}
}

// pause stops counting a call that has just asked, unless it asks again within askAgainWithin.
func (t *turns) pause(call *openCall, question context.Context) {
	t.paused[call] = question
	call.asking, call.fresh = true, true
	t.likelyToAsk[call] = true
	t.after(call, askAgainWithin, func() { t.uncount(call) })
}

func (t *turns) uncount(call *openCall) {
	delete(t.open, call)
	delete(t.likelyToAsk, call)
}

// after replaces the call's timer. change runs with the lock held.
func (t *turns) after(call *openCall, delay time.Duration, change func()) {
	call.stopTimer()
	var timer *time.Timer
	timer = time.AfterFunc(delay, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if call.timer == timer {
			change()
			t.advance()
		}
	})
	call.timer = timer
}

func (c *openCall) stopTimer() {
	if c.timer != nil {
		c.timer.Stop()
		c.timer = nil
	}
}

// advance admits the waiting calls that may now run, first come first.
func (t *turns) advance() {
	for _, call := range slices.Clone(t.waiting) {
		if t.mayRun(call) {
			t.admit(call)
		}
	}
}

// keepCancelled keeps a cancelled call among the possible owners for as long as the server may still
// send something for it. Nothing is delivered to it.
func (t *turns) keepCancelled(call *openCall) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.admit(call)
	t.advance()
	time.AfterFunc(bridge.LateAnswers, func() { t.leave(call, false) })
}

// leave takes a call off the list for good. finished says that the server is done with it.
func (t *turns) leave(call *openCall, finished bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if call.left {
		return
	}
	call.left = true
	call.stopTimer()
	t.uncount(call)
	delete(t.paused, call)
	if finished && !call.cannotAnswer && !call.involved && !call.isCancelled() {
		t.askHistory.noteQuietRun(call.round)
	}
	for _, h := range slices.Clone(t.held) {
		t.strikeOff(h, call, finished)
	}
	t.advance()
}
