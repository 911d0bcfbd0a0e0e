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
	// RootsAskedWithin is how long after the handshake a server may take to ask for roots. The
	// official "everything" server takes 350 ms.
	RootsAskedWithin = 2 * time.Second

	// RootsAppliedWithin is how long a server may take to apply the client's roots. It has to be a
	// fixed wait: the server does not say when it is done, and it answers a ping meanwhile.
	RootsAppliedWithin = 100 * time.Millisecond
)

var errEndedBeforeRoots = framing.Errorf(framing.CodeUnavailable, "the server ended before it had the client's roots").WithOutcome(framing.NotRun)

// A rootsHistory records whether a conversation's processes ask for roots when they start.
type rootsHistory struct {
	asks atomic.Bool
	view atomic.Pointer[view] // under --lazy, the latest client's view, which stores asks for later runs
}

func (h *rootsHistory) note(asks bool) {
	h.asks.Store(asks)
	if v := h.view.Load(); v != nil {
		v.noteRoots(asks)
	}
}

// A rootsGate stands directly in front of one legacy process. If the last process asked for roots, it
// holds calls back until this one has them too. A file server would otherwise serve those calls
// from the folders on its command line, which may be wider.
type rootsGate struct {
	bridge.Caller // the conversation's unsolicited Caller
	server        bridge.Conn
	history       *rootsHistory

	offered   atomic.Bool // the handshake has declared roots
	closed    atomic.Bool // the handshake is over, and roots are expected
	asked     atomic.Bool
	isLate    atomic.Bool // RootsAskedWithin has passed
	openCalls atomic.Int64
	opened    chan struct{}
	open      func() // closes opened; may be called again
}

func newRootsGate(history *rootsHistory) *rootsGate {
	g := &rootsGate{history: history, opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	return g
}

// before is a Gate.
func (g *rootsGate) before(dial bridge.Dial) bridge.Dial {
	return func(ctx context.Context, unsolicited bridge.Caller) (_ bridge.Conn, err error) {
		g.Caller = unsolicited
		g.server, err = dial(ctx, g)
		if err != nil {
			return nil, err
		}
		return bridge.WrapConn(g.server, g), nil
	}
}

// await returns when calls may reach the server.
func (g *rootsGate) await(ctx context.Context) error {
	if !g.closed.Load() || wait.IsClosed(g.opened) {
		return nil
	}
	select {
	case <-g.opened:
		return nil
	case <-g.server.Done():
		return errEndedBeforeRoots
	case <-ctx.Done():
		return framing.NotSent(context.Cause(ctx))
	}
}

// Call implements bridge.Peer. It holds back only a request that may lead to a question, because for a
// modern client such a request has to carry the question about roots. A legacy client's other requests
// wait for the replay.
func (g *rootsGate) Call(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	if req.Method() == framing.Initialize {
		g.offered.Store(req.Get("capabilities", "roots").IsSet())
	}
	if !req.MayAsk() {
		return g.server.Call(ctx, req, caller)
	}
	if err := g.await(ctx); err != nil {
		return framing.Message{}, err
	}
	g.openCalls.Add(1)
	defer g.openCalls.Add(-1)
	return g.server.Call(ctx, req, caller)
}

// Notify implements bridge.Peer.
func (g *rootsGate) Notify(ctx context.Context, n framing.Message) error {
	if n.Method() == framing.Initialized && g.offered.Load() {
		g.closed.Store(g.history.asks.Load())
		time.AfterFunc(RootsAskedWithin, g.giveUp)
	}
	return g.server.Notify(ctx, n)
}

// giveUp ends the wait for a question that has not come.
func (g *rootsGate) giveUp() {
	g.isLate.Store(true)
	if !g.asked.Load() && !wait.IsClosed(g.server.Done()) {
		g.history.note(false)
		g.open()
	}
}

// Ask implements bridge.Caller.
func (g *rootsGate) Ask(ctx context.Context, question framing.Message) bridge.Wait {
	isForOneCall := g.isLate.Load() && g.openCalls.Load() > 0 && !g.closed.Load()
	if question.Method() != framing.ListRoots || isForOneCall {
		return g.Caller.Ask(ctx, question)
	}
	g.asked.Store(true)
	await := g.Caller.Ask(ctx, question)
	return func() (framing.Message, error) {
		answer, err := await()
		if err != nil && g.closed.Load() && !wait.IsClosed(g.opened) {
			g.server.Close() // this process will never get the roots that the last one had
			return answer, err
		}
		if err == nil {
			g.history.note(!answer.IsError())
		}
		time.AfterFunc(RootsAppliedWithin, g.open)
		return answer, err
	}
}
