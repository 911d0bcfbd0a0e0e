package share

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"mcp-bridge/bridge"
	"mcp-bridge/bridge/era"
	"mcp-bridge/bridge/keep"
	"mcp-bridge/framing"
	"mcp-bridge/internal/bounded"
	"mcp-bridge/internal/wait"
)

const (
	// noRoots is the list of a window that declares none.
	noRoots framing.JSON = "[]"

	// maxAsking bounds how many times of arrival are remembered for calls that wait for their window's
	// roots.
	maxAsking = 16 << 10
)

var errOtherRoots = framing.Errorf(framing.CodeRefused, "this shared server works with the roots of another window, and this window's differ, so the call was not run").
	WithHint("close the other window or give both the same folders; or leave out --shared, for a server in each window; or add --dir, for one that gets no roots").
	WithOutcome(framing.NotRun)

// sharedRoots gives the windows' roots to their one legacy server. Such a server may keep the
// answer and use it for every caller, so a call runs only while the server has its window's roots.
//
// Roots play no part until the server asks for them. From then on each call first asks its window.
// If the window's roots are not the server's, the server gets the new ones, unless another window
// still has the old ones: then the call is refused.
type sharedRoots struct {
	windows *windows
	started atomic.Bool // a process has had its chance to ask
	asked   atomic.Bool // a process has asked
	given   wait.Signal // fires at each answer

	arrivals *bounded.Map[bounded.Key, bridge.Moment] // of the calls that wait for roots, by requestState

	changing *semaphore.Weighted // held while a process starts or its roots change; it guards the next two
	process  bridge.Conn
	server   bridge.Peer // that process, in its own era

	mu      sync.Mutex
	current framing.JSON // what the server gets when it asks; "" until that is decided
}

func newSharedRoots(windows *windows) *sharedRoots {
	arrivals := bounded.New[bounded.Key, bridge.Moment](bridge.RetryWithin, maxAsking*bounded.EntrySize)
	return &sharedRoots{windows: windows, arrivals: arrivals, changing: semaphore.NewWeighted(1)}
}

// open returns the Open of a process whose questions for roots s answers. openWith makes an Open with
// the given layer next to the server, and turns is the layer that deals with all other questions.
func (s *sharedRoots) open(openWith func(bridge.Layer) keep.Open, turns bridge.Layer) keep.Open {
	open := openWith(func(unowned bridge.Caller) (bridge.Caller, func(bridge.Peer) bridge.Peer) {
		owners, takingTurns := turns(unowned)
		return rootsCaller{owners, s}, func(server bridge.Peer) bridge.Peer {
			s.server = server
			return takingTurns(server)
		}
	})
	return func(ctx context.Context, unsolicited bridge.Caller, gate keep.Gate) (_ bridge.Conn, err error) {
		if s.changing.Acquire(ctx, 1) != nil {
			return nil, context.Cause(ctx)
		}
		defer s.changing.Release(1)
		s.process, err = open(ctx, unsolicited, gate)
		if err == nil && !s.started.Load() {
			s.awaitFirstQuestion(ctx)
			s.started.Store(true)
		}
		return s.process, err
	}
}

// awaitFirstQuestion gives a new server the chance to ask for roots. It sends a ping: a server that
// asks at the end of the handshake has done so before it answers the ping.
func (s *sharedRoots) awaitFirstQuestion(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, keep.RootsAskedWithin)
	defer cancel()
	_, _ = s.server.Call(ctx, framing.NewRequest(framing.Ping, "{}"), bridge.Nobody) // a refusal serves as well
}

// call passes on a window's request that may ask, once the server has that window's roots.
func (s *sharedRoots) call(ctx context.Context, conversation bridge.Peer, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	if !s.started.Load() {
		if _, err := conversation.Call(ctx, framing.NewDiscover(era.Anonymous, "{}"), bridge.Nobody); err != nil {
			return framing.Message{}, framing.NotSent(err)
		}
	}
	req = s.resume(ctx, req)
	isRunning := req.Get("requestState").IsSet()
	if s.asked.Load() && !isRunning {
		roots := s.rootsIn(req, windowOf(ctx))
		if roots == "" {
			return s.askWindow(ctx, req), nil
		}
		if err := s.admit(ctx, windowOf(ctx), roots); err != nil {
			return framing.Message{}, err
		}
	}
	return conversation.Call(ctx, req, caller)
}

// askWindow answers a request with an input_required that asks for the window's roots.
func (s *sharedRoots) askWindow(ctx context.Context, req framing.Message) framing.Message {
	question := framing.Object("method", framing.Quote(framing.ListRoots), "params", "{}")
	state := era.RootsInput + rand.Text()
	s.arrivals.Put(bounded.KeyOf(state), bridge.ArrivalOf(ctx).At, 0)
	return framing.InputRequired(req, framing.Object(era.RootsInput, question), framing.Quote(state))
}

// resume turns the retry that follows askWindow back into a first request. The retry gets the original
// time of arrival, so it counts as made before any loss of state that its window has learnt of since.
func (s *sharedRoots) resume(ctx context.Context, req framing.Message) framing.Message {
	state := req.Get("requestState").Text()
	if !strings.HasPrefix(state, era.RootsInput) {
		return req
	}
	if arrived, ok := s.arrivals.Take(bounded.KeyOf(state)); ok {
		bridge.Backdate(ctx, arrived)
	}
	return req.With("requestState", "")
}

// rootsIn returns the roots of the window that sent req, or "" if the window has to be asked for them.
func (s *sharedRoots) rootsIn(req framing.Message, w *window) framing.JSON {
	switch answers := req.Get("inputResponses"); {
	case !req.Meta(framing.MetaCapabilities).Get("roots").IsSet():
		return noRoots
	case answers.Get(era.RootsInput).IsSet():
		return listIn(answers.Get(era.RootsInput))
	case answers.IsSet(): // to ask now would lose these answers
		return s.windows.rootsOf(w)
	}
	return ""
}

func listIn(answer framing.JSON) framing.JSON {
	return answer.Get("roots").Or(noRoots).Canonical().Clone()
}

// admit waits until the server has the given roots. It fails if another window still needs the
// server's present ones.
func (s *sharedRoots) admit(ctx context.Context, w *window, roots framing.JSON) error {
	if s.changing.Acquire(ctx, 1) != nil {
		return framing.NotSent(context.Cause(ctx))
	}
	defer s.changing.Release(1)
	s.windows.setRoots(w, roots)
	switch current := s.decide(roots); {
	case current == roots:
	case s.windows.anyHas(current):
		return errOtherRoots
	default:
		s.change(roots)
	}
	return nil
}

// decide returns the server's roots. If it has none yet, they are the proposed ones.
func (s *sharedRoots) decide(proposed framing.JSON) framing.JSON {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current = s.current.Or(proposed)
	return s.current
}

func (s *sharedRoots) isDecided() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.current != ""
}

// change gives the server new roots. If the process does not ask for them again, it is ended, so that
// the next one starts with them. A change to no roots always ends it, since the official file server
// then keeps what it had.
func (s *sharedRoots) change(roots framing.JSON) {
	s.mu.Lock()
	s.current = roots
	s.mu.Unlock()
	if s.process == nil || wait.IsClosed(s.process.Done()) {
		return
	}
	if roots == noRoots || !s.announceChange() {
		s.process.Close()
	}
}

// announceChange tells the server that the roots have changed, and reports whether it asked for them again.
func (s *sharedRoots) announceChange() bool {
	ctx, cancel := context.WithTimeout(context.Background(), keep.RootsAskedWithin)
	defer cancel()
	given := s.given.Next()
	if s.server.Notify(ctx, framing.NewNotification(framing.RootsChanged, "")) != nil || wait.For(ctx, given.Done()) != nil {
		return false
	}
	time.Sleep(keep.RootsAppliedWithin)
	return true
}

// A rootsCaller answers a process's questions for roots.
type rootsCaller struct {
	bridge.Caller // finds the call that a question belongs to
	roots         *sharedRoots
}

func (c rootsCaller) Ask(ctx context.Context, question framing.Message) bridge.Wait {
	if question.Method() != framing.ListRoots {
		return c.Caller.Ask(ctx, question)
	}
	s := c.roots
	s.asked.Store(true)
	if !s.started.Load() { // no call has run yet, and the server might not wait for one
		s.decide(noRoots)
	}
	if s.isDecided() {
		answer := s.answer(question)
		return func() (framing.Message, error) { return answer, nil }
	}
	await := c.Caller.Ask(ctx, question)
	return func() (framing.Message, error) { return s.awaitFirstAnswer(question, await) }
}

// awaitFirstAnswer answers the server's first question for roots, with those of the window whose call
// was open. If there is no such call, the server gets no roots for now.
func (s *sharedRoots) awaitFirstAnswer(question framing.Message, await bridge.Wait) (framing.Message, error) {
	answer, err := framing.Result(await())
	if err != nil {
		s.decide(noRoots)
		if errors.Is(err, errAmbiguous) {
			return framing.Message{}, err
		}
		return s.answer(question), nil
	}
	roots := listIn(answer.Get())
	if s.decide(roots) != roots {
		return framing.Message{}, errOtherRoots
	}
	s.windows.setRootsOfCaller(roots)
	return s.answer(question), nil
}

func (s *sharedRoots) answer(question framing.Message) framing.Message {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.given.Fire()
	return framing.NewResult(question.ID(), framing.Object("roots", s.current))
}
