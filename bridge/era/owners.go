package era

import (
	"context"
	"slices"
	"sync"
	"time"

	"mcp-bridge/framing"
)

const (
	maxHold     = 10 * time.Second       // for a waiting call, and for a held question
	trialPeriod = 500 * time.Millisecond // in which a call is expected to ask, if it will
	moment      = 100 * time.Millisecond // in which a call that asked may ask once more
	afterCancel = 5 * time.Second        // in which a cancelled call may still speak
	maxHabits   = 4096
)

var (
	errAmbiguous = framing.Errorf(framing.CodeRefused,
		"the question is ambiguous: several calls were open, so it is not known whose it is; call the tool again")
	errOwnerGone = framing.Errorf(framing.CodeRefused, "the call that may have asked this was cancelled")
)

// owners works out which call a question belongs to, where the transport does not say.
// A question is delivered only when exactly one open call could have asked it. To make
// that the usual case, calls that are likely to ask take turns; all others run freely.
type owners struct {
	mu      sync.Mutex
	open    map[*suspect]bool // the calls that could be speaking now
	wary    map[*suspect]bool // those of them that are not known to be quiet
	waiting []*suspect
	held    []*heldQuestion
	habits  map[stage]habit
}

// A stage is a tool at one point of its run: round 0 is before any answer, round 1 after
// the first. A tool that asks only once is quiet from round 1 on.
type stage struct {
	method, name string
	round        int
}

type habit int

const (
	untried   habit = iota
	quiet           // ran without a question that lacked an owner
	suspected       // was open during an ambiguous question
	asking
)

// A suspect is a call, as a possible owner.
type suspect struct {
	mute    bool // its caller cannot answer, so it never waits
	silent  bool // the server knows that it wants no log messages
	tell    func(framing.Message)
	deliver func(*question) // called with the lock held

	stage     stage
	fresh     bool // it has just started or just asked, so a question would be no surprise
	involved  bool // in a question, in this stage
	cancelled bool
	left      bool
	timer     *time.Timer
	admitted  chan struct{}
}

type heldQuestion struct {
	*question
	suspects map[*suspect]bool // true for one that was cancelled before the question came
	expected bool              // a call that was still wanted had just started, or is known to ask
	timer    *time.Timer
}

func newOwners() *owners {
	return &owners{open: map[*suspect]bool{}, wary: map[*suspect]bool{}, habits: map[stage]habit{}}
}

// join counts a mute call as open.
func (o *owners) join(s *suspect) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.open[s] = true
}

// enter waits for the call's turn to run the given stage, and counts it as open.
func (o *owners) enter(ctx context.Context, s *suspect, next stage) error {
	o.mu.Lock()
	s.stage, s.involved = next, false
	if o.open[s] || o.mayRun(s) {
		o.admit(s)
		o.mu.Unlock()
		return nil
	}
	admitted := make(chan struct{})
	s.admitted, o.waiting = admitted, append(o.waiting, s)
	o.mu.Unlock()

	for _, wait := range []time.Duration{trialPeriod, maxHold - trialPeriod} {
		select {
		case <-admitted:
			return nil
		case <-time.After(wait):
		case <-ctx.Done():
		}
		// A retry waits on only if its tool has been seen to ask again after an answer.
		if next.round > 0 && o.habitOf(next) < suspected {
			break
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if i := slices.Index(o.waiting, s); i >= 0 {
		o.waiting = slices.Delete(o.waiting, i, i+1)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		o.admit(s)
	}
	return nil
}

func (o *owners) habitOf(at stage) habit {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.habits[at]
}

func (o *owners) mayRun(s *suspect) bool {
	if len(o.held) > 0 && s.stage.round == 0 {
		return false
	}
	habit := o.habits[s.stage]
	if habit == quiet {
		return true
	}
	for other := range o.wary {
		if other.fresh || habit != untried && o.asks(other) {
			return false
		}
	}
	return true
}

// asks reports whether the call's tool has been seen to ask.
func (o *owners) asks(s *suspect) bool {
	return o.habits[stage{s.stage.method, s.stage.name, 0}] >= suspected || o.habits[s.stage] >= suspected
}

func (o *owners) admit(s *suspect) {
	if s.left { // it ended while its retry waited
		return
	}
	o.open[s] = true
	o.stopTimer(s)
	if s.fresh = o.habits[s.stage] != quiet; s.fresh || o.asks(s) {
		o.wary[s] = true
	}
	if s.fresh {
		o.after(s, trialPeriod, func() {
			s.fresh = false
			if o.habits[s.stage] == untried && !s.involved {
				o.learn(s.stage, quiet)
			}
		})
	}
}

// after replaces the call's timer. change runs with the lock held.
func (o *owners) after(s *suspect, d time.Duration, change func()) {
	o.stopTimer(s)
	var timer *time.Timer
	timer = time.AfterFunc(d, func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		if s.timer == timer {
			change()
			o.advance()
		}
	})
	s.timer = timer
}

func (o *owners) stopTimer(s *suspect) {
	if s.timer != nil {
		s.timer.Stop()
		s.timer = nil
	}
}

// advance admits the waiting calls that may now run, first come first.
func (o *owners) advance() {
	o.waiting = slices.DeleteFunc(o.waiting, func(s *suspect) bool {
		if !o.mayRun(s) {
			return false
		}
		o.admit(s)
		close(s.admitted)
		return true
	})
}

func (o *owners) learn(at stage, habit habit) {
	if len(o.habits) >= maxHabits {
		clear(o.habits)
	}
	o.habits[at] = habit
}

// pause stops counting a call that waits for its answer, so that a slow person holds nobody up.
func (o *owners) pause(s *suspect) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.open[s] || s.cancelled {
		return
	}
	uncount := func() { delete(o.open, s); delete(o.wary, s) }
	if s.involved {
		s.fresh, o.wary[s] = true, true
		o.after(s, moment, uncount)
		return
	}
	// The question came on the call's own stream, so this tool need not take turns.
	if o.habits[s.stage] == untried {
		o.learn(s.stage, quiet)
	}
	o.stopTimer(s)
	uncount()
	o.advance()
}

// cancel keeps a call as a possible owner that gets nothing, until it leaves.
func (o *owners) cancel(s *suspect) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !s.left {
		o.stopTimer(s)
		s.cancelled, s.fresh, o.open[s] = true, false, true
		o.advance()
	}
}

// leave takes a call off the list for good. finished says that the server answered it.
func (o *owners) leave(s *suspect, finished bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.stopTimer(s)
	delete(o.open, s)
	delete(o.wary, s)
	s.left = true
	if habit := o.habits[s.stage]; finished && !s.mute && !s.involved && !s.cancelled && (habit == untried || habit == suspected) {
		o.learn(s.stage, quiet)
	}
	o.held = slices.DeleteFunc(o.held, func(h *heldQuestion) bool {
		cancelledBefore, among := h.suspects[s]
		// One that was cut short may have been waiting for this very answer. That is ruled
		// out only if it was cancelled earlier, and has ended or is the less likely to ask.
		ruledOut := finished && !s.cancelled || cancelledBefore && (finished || h.expected && !o.asks(s))
		if delete(h.suspects, s); among && !ruledOut {
			h.refuse(errOwnerGone)
		} else if !among || !o.resolve(h) {
			return false
		}
		h.timer.Stop()
		return true
	})
	o.advance()
}

// assign finds the owner of q, now or later. It reports false if no call is open.
func (o *owners) assign(q *question) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	h := &heldQuestion{question: q, suspects: make(map[*suspect]bool, len(o.open))}
	for s := range o.open {
		h.suspects[s] = s.cancelled
		h.expected = h.expected || !s.cancelled && (s.fresh || o.asks(s))
	}
	if len(h.suspects) > 0 && !o.resolve(h) {
		o.held = append(o.held, h)
		h.timer = time.AfterFunc(maxHold, func() { o.drop(q, true) })
	}
	return len(h.suspects) > 0
}

// resolve hands the question over if one suspect is left.
func (o *owners) resolve(h *heldQuestion) bool {
	if len(h.suspects) != 1 {
		return false
	}
	for s := range h.suspects {
		if s.involved = true; s.cancelled {
			h.refuse(errOwnerGone)
		} else if s.mute {
			h.refuse(cannotAnswer(h.request))
		} else {
			o.learn(s.stage, asking)
			s.deliver(h.question)
		}
	}
	return true
}

// drop lets go of a question that was withdrawn, or refuses one that stayed ambiguous.
func (o *owners) drop(q *question, ambiguous bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.held = slices.DeleteFunc(o.held, func(h *heldQuestion) bool {
		if h.question != q {
			return false
		}
		h.timer.Stop()
		for s := range h.suspects {
			if s.involved = true; !s.mute && o.habits[s.stage] != asking {
				o.learn(s.stage, suspected)
			}
		}
		if ambiguous {
			h.refuse(errAmbiguous)
		}
		return true
	})
	o.advance()
}

// tellSole passes n to the one call that can have caused it, and reports whether there was one.
func (o *owners) tellSole(n framing.Message, isLog bool) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	var sole *suspect
	for s := range o.open {
		if isLog && s.silent {
			continue
		} else if sole != nil {
			return false
		}
		sole = s
	}
	if sole == nil || sole.cancelled {
		return false
	}
	sole.tell(n)
	return true
}
