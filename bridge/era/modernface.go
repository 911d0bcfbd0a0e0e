package era

import (
	"context"
	"math"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/workers"
)

const (
	// maxUnowned is how many questions may wait for a call to carry them.
	maxUnowned = 1024

	lowestLevel = `"debug"`
	noLevel     = math.MaxInt64 // the severity of a server that has not been given a level
)

// An Audience describes the modern clients of one legacy process, as the handshake presents them to
// the server.
type Audience struct {
	Info, Capabilities framing.JSON

	// IsOneClient says that any call may carry a question that belongs to no call.
	IsOneClient bool
}

// A modernFace makes one conversation with a legacy server look like a modern server. A
// request goes face → turns → legacyEnd → server, and what the server says comes back that way.
type modernFace struct {
	bridge.Conn // with the server, for the face's own requests
	greeting    *greeting
	turns       bridge.Peer   // the way to the server, for callers
	unsolicited bridge.Caller // for what the server says about the face's own requests
	unowned     unownedQuestions

	level     atomic.Int64        // the lowest severity asked of the server
	setting   *semaphore.Weighted // held while the level or a subscription changes
	workers   workers.Pool
	suspended suspended
	listens   clientListens
}

func (o *Opener) openModernFace(ctx context.Context, dial bridge.Dial, unsolicited bridge.Caller, audience Audience, turns bridge.Layer) (bridge.Conn, error) {
	f := &modernFace{setting: semaphore.NewWeighted(1)}
	f.suspended.load, f.suspended.calls = o.suspended, map[string]suspension{}
	f.listens.open, f.listens.subscribed = map[*clientListen]bool{}, map[string]int{}
	f.level.Store(noLevel)
	if audience.IsOneClient {
		f.unowned = make(unownedQuestions, maxUnowned)
	}
	end := &legacyEnd{listens: &f.listens, capabilities: audience.Capabilities}
	owners, takingTurns := turns(unownedCaller{unsolicited, f.unowned})
	f.unsolicited, f.turns = end.screen(owners), takingTurns(end)

	conn, err := dial(ctx, f.unsolicited)
	if err != nil {
		return nil, err
	}
	f.Conn, end.Peer = conn, conn
	f.greeting, err = o.greet(ctx, conn, framing.NewInitialize(audience.Info, audience.Capabilities), f.unsolicited)
	if err != nil {
		conn.Close()
		return nil, err
	}
	return f, nil
}

func (f *modernFace) Close() {
	f.Conn.Close()
	f.suspended.clear()
}

// Call implements bridge.Peer for a modern request.
func (f *modernFace) Call(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	if err := f.greeting.check(req); err != nil {
		return framing.Message{}, err
	}
	level := req.Meta(framing.MetaLogLevel)
	if !level.IsSet() && isLegacyClient(ctx) {
		req = req.WithMeta(framing.MetaLogLevel, lowestLevel)
		if f.level.Load() != noLevel { // another client has set a level, so the server's default no longer applies
			level = lowestLevel
		}
	}
	if err := f.lowerLevel(ctx, level); err != nil {
		return framing.Message{}, err
	}
	resp, err := f.dispatch(ctx, req, caller)
	if err != nil {
		return resp, err
	}
	return f.greeting.toModern(req, resp.WithID(req.ID())), nil
}

func (f *modernFace) dispatch(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	switch {
	case req.Method() == framing.Discover:
		return f.greeting.discovery(req), nil
	case req.Method() == framing.Listen:
		return f.listen(ctx, req, caller)
	case req.MayAsk() && req.Get("requestState").IsSet():
		c := f.suspended.resume(req)
		if c == nil {
			return framing.Message{}, errBadState
		}
		return c.serve(ctx, req, caller)
	case req.MayAsk() && declinedURL(req):
		return framing.Message{}, errDeclinedURL
	case req.MayAsk() && framing.DeclaresQuestions(req.Meta(framing.MetaCapabilities)):
		return f.newSuspendedCall(ctx, req).serve(ctx, req, caller)
	}
	call := &plainCall{unownedQuestions: f.unowned}
	call.attach(req, caller)
	defer call.detach()
	return f.turns.Call(ctx, req, call)
}

// Notify implements bridge.Peer.
func (f *modernFace) Notify(ctx context.Context, n framing.Message) error {
	if n.Method() == framing.Initialized {
		return nil
	}
	return f.turns.Notify(ctx, n)
}

// lowerLevel lowers the server's log level to level, if it is higher. The server so logs all that any
// caller has asked for, and each caller's messages are filtered by its own level.
func (f *modernFace) lowerLevel(ctx context.Context, level framing.JSON) error {
	wanted := int64(framing.Severity(level))
	if wanted < 0 || wanted >= f.level.Load() || !f.greeting.capabilities.Get("logging").IsSet() {
		return nil
	}
	if f.setting.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	defer f.setting.Release(1)
	if wanted >= f.level.Load() {
		return nil
	}
	_, err := f.Conn.Call(ctx, framing.NewRequest(framing.SetLevel, framing.Object("level", level)), f.unsolicited)
	if err == nil {
		f.level.Store(wanted)
	}
	return err
}

// A plainCall is the Caller of a call that cannot put a question to its caller.
type plainCall struct {
	currentRequest
	unownedQuestions // receives the questions of this call
}

// An unownedCaller takes what the server says that no call can own.
type unownedCaller struct {
	bridge.Caller
	questions unownedQuestions
}

func (c unownedCaller) Ask(ctx context.Context, request framing.Message) bridge.Wait {
	return c.questions.Ask(ctx, request)
}

// unownedQuestions holds the questions that belong to no call, until a call carries them to the
// client. With several clients it is nil, and refuses them, since any client could be the wrong one.
type unownedQuestions chan *question

// Ask implements bridge.Caller.
func (u unownedQuestions) Ask(ctx context.Context, request framing.Message) bridge.Wait {
	q := newQuestion(ctx, request)
	u.keep(q)
	return q.wait
}

// keep offers q to the call that has waited longest, or else to the next.
func (u unownedQuestions) keep(q *question) {
	q.key, q.carried = "", true
	select {
	case u <- q:
	default:
		q.refuse(framing.Errorf(framing.CodeRefused, "a modern client can be asked only during a call"))
	}
}
