package share

import (
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
)

// maxLogged is how much of a server's log message goes into our own log.
const maxLogged = 4096

var (
	errAmbiguous = framing.Errorf(framing.CodeRefused,
		"the question is ambiguous: several calls were open, so it is not known whose it is; call the tool again")
	errOwnerGone = framing.Errorf(framing.CodeRefused, "the call that may have asked this was cancelled")
)

// A heldQuestion is a question whose owner is not known yet. Its candidates are the calls that were
// open when it came, and it waits until only one of them is left. Its fields are guarded by the lock
// of turns, until settled is closed.
type heldQuestion struct {
	ctx        context.Context
	request    framing.Message
	candidates map[*openCall]candidate
	expected   bool // some candidate that was not cancelled had just begun, or is known to ask

	settled chan struct{} // closed once the two below are set
	owner   *openCall     // nil if it was refused, or went to a window
	await   bridge.Wait
}

type candidate struct {
	cancelledFirst bool // the call was cancelled before the question came
}

// Reached implements bridge.Caller.
func (t *turns) Reached(bridge.Stage) {}

// Tell implements bridge.Caller. A notification is never held: one with no recipient is dropped,
// but a log message then goes to the legacy clients if no call is open, and otherwise into our own log.
func (t *turns) Tell(n framing.Message) {
	if n.Method() == framing.Progress { // progress gets here only for a call that is over
		return
	}
	call, isIdle := t.recipient(n)
	switch {
	case call != nil:
		call.Tell(n)
	case n.Method() == framing.Log:
		t.tellUnownedLog(n, isIdle)
	}
}

func (t *turns) tellUnownedLog(n framing.Message, isIdle bool) {
	if isIdle && t.logReaders.tell(n) {
		return
	}
	data := string(n.Get("data"))
	t.log.Info("server log", "severity", n.Get("level").Text(), "logger", n.Get("logger").Text(), "data", data[:min(len(data), maxLogged)])
}

// recipient returns the call that is to get n, or nil. isIdle says that no call can have caused n.
func (t *turns) recipient(n framing.Message) (call *openCall, isIdle bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	isIdle = len(t.open)+len(t.paused)+len(t.waiting) == 0 && !t.modernServer
	if t.oneClient || commonWindow(maps.Keys(t.open)) != nil {
		return t.anyCarrier(), isIdle
	}
	return t.soleOwner(n), isIdle
}

// commonWindow returns the window that all the calls come from, or nil.
func commonWindow(calls iter.Seq[*openCall]) (common *window) {
	for call := range calls {
		if call.window == nil || common != nil && call.window != common {
			return nil
		}
		common = call.window
	}
	return common
}

// anyCarrier returns the open call that is best to carry a notification, or nil. It needs the lock.
func (t *turns) anyCarrier() (carrier *openCall) {
	for call := range t.open {
		if !call.isCancelled() && (carrier == nil || call.carriesBetterThan(carrier)) {
			carrier = call
		}
	}
	return carrier
}

// carriesBetterThan reports whether c is a better carrier than other. A call that wants logs is
// better, since another may drop one; after that, the newer call is. The choice has to be stable: over
// HTTP each call has its own stream, so alternating would lose the server's order.
func (c *openCall) carriesBetterThan(other *openCall) bool {
	if c.wantsNoLogs != other.wantsNoLogs {
		return other.wantsNoLogs
	}
	return c.began > other.began
}

// soleOwner returns the only open call that can have caused n, or nil if there are several. The caller
// holds the lock.
func (t *turns) soleOwner(n framing.Message) (sole *openCall) {
	for call := range t.open {
		if n.Method() == framing.Log && t.modernServer && call.wantsNoLogs {
			continue
		}
		if sole != nil || call.isCancelled() {
			return nil
		}
		sole = call
	}
	return sole
}

// Ask implements bridge.Caller. The answer goes to the server when it is the owner's turn.
func (t *turns) Ask(ctx context.Context, request framing.Message) bridge.Wait {
	h := t.hold(ctx, request)
	if h == nil {
		return t.unowned.Ask(ctx, request)
	}
	return func() (framing.Message, error) {
		select {
		case <-h.settled:
		case <-ctx.Done():
			t.giveUp(h, context.Cause(ctx))
		case <-time.After(maxHold):
			t.giveUp(h, errAmbiguous)
		}
		resp, err := h.await()
		if h.owner != nil {
			t.resume(ctx, h.owner)
		}
		return resp, err
	}
}

// hold registers a question with the open calls as its candidates. It returns nil if no call can own
// the question.
func (t *turns) hold(ctx context.Context, request framing.Message) *heldQuestion {
	t.mu.Lock()
	defer t.mu.Unlock()
	for call, question := range t.paused {
		if question.Err() != nil || call.isCancelled() { // it no longer waits, and may be asking again
			t.admit(call)
		}
	}
	if !t.assignsQuestions() || len(t.open) == 0 {
		return nil
	}
	h := &heldQuestion{ctx: ctx, request: request, candidates: map[*openCall]candidate{}, settled: make(chan struct{})}
	for call := range t.open {
		h.candidates[call] = candidate{cancelledFirst: call.isCancelled()}
		likely := call.fresh || t.askHistory.hasAsked(call.round)
		h.expected = h.expected || likely && !call.isCancelled()
	}
	t.held = append(t.held, h)
	t.deliverIfSole(h)
	return h
}

// strikeOff removes a call that has ended from a question's candidates. The caller holds the lock.
func (t *turns) strikeOff(h *heldQuestion, call *openCall, finished bool) {
	was, isCandidate := h.candidates[call]
	if !isCandidate {
		return
	}
	delete(h.candidates, call)
	// A call that was cut short may have been waiting for this very answer.
	didNotWait := finished && (was.cancelledFirst || !call.isCancelled())
	lessLikely := was.cancelledFirst && h.expected && !t.askHistory.hasAsked(call.round)
	if didNotWait || lessLikely {
		t.deliverIfSole(h)
	} else {
		t.settle(h, nil, bridge.Refuse(errOwnerGone))
	}
}

// deliverIfSole hands a question over if only one candidate is left, or if all are from one window.
// The caller holds the lock.
func (t *turns) deliverIfSole(h *heldQuestion) {
	if len(h.candidates) != 1 {
		t.deliverToWindow(h)
		return
	}
	for call := range h.candidates {
		call.involved = true
		switch {
		case call.isCancelled():
			t.settle(h, nil, bridge.Refuse(errOwnerGone))
		case call.cannotAnswer:
			t.settle(h, nil, bridge.Refuse(framing.Undeclared(h.request)))
		default:
			t.askHistory.noteQuestion(call.round)
			t.pause(call, h.ctx)
			t.settle(h, call, call.Ask(h.ctx, h.request))
		}
	}
}

// deliverToWindow hands a question to a window, if all its candidates come from that window and at
// least one is not cancelled.
func (t *turns) deliverToWindow(h *heldQuestion) {
	w := commonWindow(maps.Keys(h.candidates))
	if !w.isOfConnect() {
		return
	}
	for call := range h.candidates {
		if call.isCancelled() {
			continue
		}
		t.suspectAll(h)
		if framing.CanAnswer(call.capabilities, h.request) {
			t.settle(h, nil, w.caller.Ask(h.ctx, h.request))
		} else {
			t.settle(h, nil, bridge.Refuse(framing.Undeclared(h.request)))
		}
		return
	}
}

// suspectAll makes a question's candidates take turns from now on. It needs the lock.
func (t *turns) suspectAll(h *heldQuestion) {
	for call := range h.candidates {
		call.involved = true
		if !call.cannotAnswer {
			t.askHistory.noteSuspicion(call.round)
		}
	}
}

func (t *turns) settle(h *heldQuestion, owner *openCall, await bridge.Wait) {
	t.held = slices.DeleteFunc(t.held, func(other *heldQuestion) bool { return other == h })
	h.owner, h.await = owner, await
	close(h.settled)
}

// giveUp refuses a question that is still held.
func (t *turns) giveUp(h *heldQuestion, cause error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !slices.Contains(t.held, h) {
		return
	}
	t.suspectAll(h)
	t.settle(h, nil, bridge.Refuse(cause))
	t.advance()
}

// resume begins a call's next round once its question has ended, and waits for the call's turn. If the
// server withdrew the question, the call is running already; ctx has then ended, so there is no wait.
func (t *turns) resume(ctx context.Context, call *openCall) {
	t.mu.Lock()
	if call.asking {
		call.asking, call.involved = false, false
		call.round = call.round.next()
	}
	t.mu.Unlock()
	t.awaitTurn(ctx, call)
}
