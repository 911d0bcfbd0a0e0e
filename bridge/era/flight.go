package era

import (
	"context"
	"crypto/sha256"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
)

// A flight is one call on a legacy server. It stays open across the requests of a modern
// caller: each question ends one with input_required, and the retry attends to it again.
type flight struct {
	attendant
	server  *legacyServer
	request framing.Message // the first, as the caller sent it
	suspect suspect
	round   int
	stop    context.CancelCauseFunc // nil until the call is sent
	changed chan struct{}
	expiry  *time.Timer
	unload  func()
	binding [sha256.Size]byte

	mu        sync.Mutex
	questions []*question
	asked     int
	outcome   *outcome
}

func (s *legacyServer) newFlight(req framing.Message) *flight {
	f := &flight{server: s, request: req, changed: make(chan struct{}, 1)}
	f.suspect = suspect{tell: f.Tell, deliver: f.deliver}
	s.parking.mu.Lock()
	orphans := s.parking.orphans
	s.parking.orphans = nil
	s.parking.mu.Unlock()
	for _, q := range orphans {
		f.deliver(q)
	}
	return f
}

// attend serves one request of the caller: the first, or a retry.
func (f *flight) attend(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	f.attach(req, caller)
	err := f.proceed(ctx, req)
	for err == nil {
		if got := f.result(); got != nil {
			f.detach()
			f.answerLate(req)
			return got.resp, got.err
		}
		if inputs := f.inputRequests(); inputs != "" {
			return f.askCaller(req, inputs)
		}
		if f.stop == nil {
			err = f.proceed(ctx, req) // the questions that came first were withdrawn
			continue
		}
		select {
		case <-f.changed:
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	f.detach()
	f.abort(err)
	return framing.Message{}, err
}

func (f *flight) askCaller(req framing.Message, inputs framing.JSON) (framing.Message, error) {
	f.detach()
	f.server.owners.pause(&f.suspect)
	state, err := f.server.parking.park(f)
	if err != nil {
		f.abort(err)
		return framing.Message{}, err
	}
	return inputRequired(req, inputs, framing.Quote(state)), nil
}

func inputRequired(req framing.Message, inputs, state framing.JSON) framing.Message {
	return framing.NewResult(req.ID(), framing.Object("resultType", `"input_required"`, "inputRequests", inputs, "requestState", state))
}

// proceed lets the server go on: it passes on the retry's answers, and sends the call if
// that has not happened. If an answer is missing it does nothing, and all are asked again.
func (f *flight) proceed(ctx context.Context, req framing.Message) error {
	answers := req.Get("inputResponses")
	f.mu.Lock()
	f.dropWithdrawn()
	shown := slices.DeleteFunc(slices.Clone(f.questions), func(q *question) bool { return q.key == "" })
	ready := f.outcome == nil && (len(shown) > 0 || len(f.questions) == 0)
	f.mu.Unlock()
	if !ready || slices.ContainsFunc(shown, func(q *question) bool { return !answers.Get(q.key).IsObject() }) {
		return nil
	}
	if f.stop != nil {
		f.round++
	}
	if err := f.server.owners.enter(ctx, &f.suspect, stageOf(f.request, f.round)); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.questions = slices.DeleteFunc(f.questions, func(q *question) bool { return q.key != "" })
	for _, q := range shown {
		q.answerFrom(req)
	}
	if f.stop == nil {
		f.send()
	}
	return nil
}

func stageOf(req framing.Message, round int) stage {
	// All resources count as one tool: there is no end to their URIs.
	return stage{req.Method(), strings.Clone(req.Get("name").Text()), min(round, 8)}
}

func (f *flight) send() {
	ctx, stop := context.WithCancelCause(context.Background()) // closing the server ends its calls too
	f.stop = stop
	f.server.workers.Go(func() {
		defer stop(nil)
		resp, err := f.server.conn.Call(ctx, f.server.toLegacy(f.request), f)
		if err != nil {
			f.server.owners.leave(&f.suspect, false)
		}
		f.finish(outcome{resp, err})
	})
}

// finish records the first outcome, and lets go of the questions that are left.
func (f *flight) finish(got outcome) (stop context.CancelCauseFunc) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.outcome == nil {
		f.outcome = &got
	}
	f.questions = slices.DeleteFunc(f.questions, func(q *question) bool {
		if got.err != nil {
			q.refuse(got.err)
		} else if q.key == "" {
			f.server.orphan(q) // the call did not wait for it, so it was not the call's
		}
		return got.err != nil || q.key == ""
	})
	f.signal()
	return f.stop
}

// answerLate passes on the answers to questions that the call turned out not to wait for.
func (f *flight) answerLate(req framing.Message) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, q := range f.questions {
		q.answerFrom(req)
	}
	f.questions = nil
}

// abort fails the open questions, and cancels the call at the server.
func (f *flight) abort(cause error) {
	if stop := f.finish(outcome{err: cause}); stop != nil {
		f.server.owners.cancel(&f.suspect)
		stop(bridge.Linger{Cause: cause, For: afterCancel})
	}
}

func (f *flight) signal() {
	select {
	case f.changed <- struct{}{}:
	default:
	}
}

func (f *flight) result() *outcome {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.outcome
}

func (f *flight) dropWithdrawn() {
	f.questions = slices.DeleteFunc(f.questions, func(q *question) bool {
		return q.live.Err() != nil && (q.key == "" || f.stop == nil)
	})
}

// inputRequests returns the open questions for the caller, or nothing.
func (f *flight) inputRequests() (inputs framing.JSON) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.dropWithdrawn()
	var pairs []framing.JSON
	for _, q := range f.questions {
		if q.key == "" {
			f.asked++
			q.key = "q" + strconv.Itoa(f.asked)
			context.AfterFunc(q.live, func() { f.withdrawn(q) })
		}
		pairs = append(pairs, framing.JSON(q.key), asInput(q.request.Method(), q.request.Get()))
	}
	if pairs == nil {
		return ""
	}
	return framing.Object(pairs...)
}

// withdrawn cancels the call if the server took back a question that the caller has seen.
func (f *flight) withdrawn(q *question) {
	f.mu.Lock()
	unanswered := f.stop != nil && f.outcome == nil && slices.Contains(f.questions, q)
	f.mu.Unlock()
	if unanswered && errors.Is(context.Cause(q.live), bridge.ErrCancelled) {
		f.abort(errWithdrawn)
	}
}

func (f *flight) deliver(q *question) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.outcome != nil && f.outcome.err == nil:
		f.server.orphan(q)
	case f.outcome != nil:
		q.refuse(errOwnerGone)
	case !canAnswer(f.request.Meta(framing.MetaCapabilities), q.request):
		q.refuse(cannotAnswer(q.request))
	default:
		f.questions = append(f.questions, q)
		f.signal()
	}
}

// Responded implements bridge.ResponseWatcher: no later question can be this call's.
func (f *flight) Responded() { f.server.owners.leave(&f.suspect, true) }

// Ask takes a question that came on the call's own stream.
func (f *flight) Ask(ctx context.Context, request framing.Message) bridge.Wait {
	return f.server.take(ctx, request, f.deliver)
}

// Tell takes a notification that is known to be about this call.
func (f *flight) Tell(n framing.Message) { f.server.tellCall(&f.attendant, n) }
