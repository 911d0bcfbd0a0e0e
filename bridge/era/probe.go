package era

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

const (
	// pingAfter is how long server/discover may stay unanswered before the probe asks in another way.
	// Silence proves nothing: npx may download for a minute.
	pingAfter = 3 * time.Second

	// initializeAfter is how long the probe waits before it tries initialize. That uses up the
	// process, so it comes last.
	initializeAfter = 15 * time.Second

	// discoverLag is how long the answer to server/discover may trail the answer to a later request.
	discoverLag = 250 * time.Millisecond

	// handshakeWithin ends a probe or a handshake that hangs, so that a later call can try again.
	handshakeWithin = 5 * time.Minute
)

var (
	errNoHandshake = framing.Errorf(framing.CodeTimeout, "the server did not answer its first message within %v", handshakeWithin)
	errSilent      = errors.New("it stayed silent")
	errFellBack    = errors.New("it stayed silent until the client sent initialize")
)

// A finding is the outcome of a probe.
type finding struct {
	verdict     verdict
	reply       framing.Message // to server/discover; the zero Message if there was none
	failure     error           // why the verdict is unknown or maybeLegacy
	initialized bool            // the probe sent initialize, so no client can have its process
}

type runningProbe struct {
	done     chan struct{}
	fallBack func() // ends the probe if it is a client's own, and otherwise does nothing
}

// probeFor returns the server/discover that the sender of m would send. If that is m itself, or the
// client's next request, the probe's answer serves for that request too, which saves a round trip.
func probeFor(m framing.Message) framing.Message {
	switch {
	case m.Method() == framing.Discover && framing.CheckMeta(m) == nil:
		return m
	case m.Method() == framing.Initialize:
		return termsOf(m).discover()
	}
	return framing.NewDiscover(m.Meta(framing.MetaClient).Or(Anonymous).Clone(), m.Meta(framing.MetaCapabilities).Or("{}").Clone())
}

// findEra probes the server, once for all callers that wait. The probe outlives them, since a client
// may give up on it and send initialize. isClients says that discover is the client's own request, and
// that the client is waiting for its answer.
func (o *Opener) findEra(caller context.Context, discover framing.Message, isClients bool) (verdict, error) {
	return wait.Share(caller, &o.probing, "", func() (verdict, error) {
		ctx, cancel := context.WithTimeoutCause(bridge.OnBehalfOf(caller, o.life), handshakeWithin, errNoHandshake)
		defer cancel()
		p := &prober{Opener: o, discover: discover}
		running := &runningProbe{done: make(chan struct{}), fallBack: func() {}}
		defer close(running.done)
		if isClients {
			p.fellBack = make(chan struct{}, 1)
			running.fallBack = func() { wait.Wake(p.fellBack) }
		}
		o.mu.Lock()
		o.probe = running
		o.mu.Unlock()
		return p.runAndRecord(ctx)
	})
}

// awaitProbe waits for a probe that is under way, so that its process need not be started twice. If
// the probe is a client's own, it is ended first, since that client has given up on it by now.
func (o *Opener) awaitProbe(ctx context.Context) error {
	o.mu.Lock()
	running := o.probe
	o.mu.Unlock()
	if running == nil {
		return nil
	}
	running.fallBack()
	return wait.For(ctx, running.done)
}

// A prober finds a server's era.
type prober struct {
	*Opener
	discover framing.Message
	fellBack chan struct{} // woken when the client stops waiting; nil unless the probe is the client's own
}

// runAndRecord probes the server and records the finding. It starts over whenever the Opener forgets
// the server, since the old process may hang for ever.
func (p *prober) runAndRecord(ctx context.Context) (verdict, error) {
	for {
		forgotten := p.forgotten.Next()
		current, release := wait.Either(ctx, forgotten)
		found := p.probeSpare(current)
		release()
		p.mu.Lock()
		isValid := forgotten.Err() == nil
		if isValid && found.verdict != unknown {
			p.finding = found
		}
		if errors.Is(found.failure, errFellBack) {
			p.refusal = framing.NewError("0", errLegacyServer)
		}
		p.mu.Unlock()
		switch {
		case !isValid && ctx.Err() == nil:
		case found.verdict == unknown:
			return unknown, framing.Wrap(found.failure).WithOutcome(framing.Unreached)
		default:
			p.Log.Debug("found the server's era", "modern", found.verdict.speaksModern())
			return found.verdict, nil
		}
	}
}

// probeSpare probes a process that has had no message, and leaves it for the client that comes next.
func (p *prober) probeSpare(ctx context.Context) finding {
	if ctx.Err() != nil {
		return finding{failure: context.Cause(ctx)}
	}
	spare, err := p.takeSpare(ctx, func(*probedConn) bool { return false })
	if err != nil {
		return finding{failure: err}
	}
	found := p.ask(ctx, spare.Conn)
	if framing.IsDenied(found.failure) {
		found = p.askAfterDenial(ctx, spare.Conn)
	}
	modern := found.verdict.speaksModern()
	if found.verdict == unknown || found.initialized || p.Remote && !modern {
		spare.Close()
		return found
	}
	spare.Conn = newProbedConn(spare.Conn, p.discover, found)
	p.Keeper.KeepSpare(spare)
	return found
}

// A reply is the outcome of one of a probe's requests.
type reply struct {
	method string
	resp   framing.Message
	err    error
}

// refusesInitialize reports whether the probe's initialize is refused too, soon after server/discover
// was answered. The process is then as it was, and a server that took so long need not start twice.
func refusesInitialize(replies <-chan reply) bool {
	timeout := time.After(discoverLag)
	for {
		select {
		case got := <-replies:
			if got.method == framing.Initialize {
				return got.resp.IsError()
			}
		case <-timeout:
			return false
		}
	}
}

// ask sends server/discover. A server that ignores it counts as legacy once it has answered a later request.
// ask first tries a ping, after which a client can still use the process, and then initialize.
func (p *prober) ask(ctx context.Context, conn bridge.Conn) (found finding) {
	replies := make(chan reply, 4) // room for all that is sent
	send := func(req framing.Message) {
		// The goroutine ends with conn. The call is not cancelled, since that would send one more
		// message before initialize.
		go func() {
			resp, err := conn.Call(context.WithoutCancel(ctx), req, bridge.Nobody)
			replies <- reply{req.Method(), resp, err}
		}()
	}
	send(p.discover)
	pingTime, initializeTime := p.followUpTimes()
	var overtaken, refused <-chan time.Time
	for {
		select {
		case <-pingTime:
			// A server of both eras that is only slow would take a bare ping as the choice of the legacy one.
			send(framing.NewRequest(framing.Ping, framing.Object("_meta", p.discover.Get("_meta"))))
		case <-initializeTime:
			found.initialized = true
			send(framing.NewInitialize(Anonymous, "{}"))
		case got := <-replies:
			switch {
			case got.method == framing.Discover:
				found.verdict, found.reply, found.failure = verdictOf(got.resp, got.err), got.resp, got.err
				if found.initialized && found.verdict.speaksModern() {
					found.initialized = !refusesInitialize(replies)
				}
				return found
			case got.err == nil && !got.resp.IsError():
				overtaken = time.After(discoverLag)
			case got.method == framing.Initialize: // the server is awake, and may have lost the first server/discover
				send(p.discover)
				refused = time.After(pingAfter)
			}
		case <-overtaken:
			found.verdict = legacy
			return found
		case <-refused:
			found.verdict, found.failure = maybeLegacy, errSilent
			return found
		case <-p.fellBack:
			return finding{verdict: maybeLegacy, failure: errFellBack}
		case <-ctx.Done():
			found.failure = context.Cause(ctx)
			return found
		}
	}
}

// followUpTimes says when to ask a silent server in other ways. A nil channel is never.
func (p *prober) followUpTimes() (ping, initialize <-chan time.Time) {
	switch {
	case p.fellBack != nil: // the client decides how long to wait
		return nil, nil
	case p.Remote: // a remote refuses a ping outside a session, and its sessions cost little
		return nil, time.After(pingAfter)
	}
	return time.After(pingAfter), time.After(initializeAfter)
}

// askAfterDenial continues a probe whose server/discover got 401 or 403. Some gateways answer so to
// any method that they do not know, so initialize has to show whether the credentials are at fault.
// Sending it may renew the credentials, so server/discover is then sent once more, outside the session
// that initialize opened.
func (p *prober) askAfterDenial(ctx context.Context, conn bridge.Conn) finding {
	_, err := conn.Call(ctx, framing.NewInitialize(Anonymous, "{}"), bridge.Nobody)
	if framing.DidNotRun(err) {
		return finding{failure: err}
	}
	fresh, err := p.Keeper.TakeSpare(ctx)
	if err != nil {
		return finding{failure: err}
	}
	defer fresh.Close()
	found := p.ask(ctx, fresh)
	found.initialized = true
	if framing.IsDenied(found.failure) {
		found.verdict = maybeLegacy
	}
	return found
}

// A probedConn is a process that has had only the probe.
type probedConn struct {
	bridge.Conn
	modern   bool // it understood the probe, and so may no longer take initialize
	discover framing.Message
	found    atomic.Pointer[finding] // until the first request
}

func newProbedConn(conn bridge.Conn, discover framing.Message, found finding) *probedConn {
	p := &probedConn{Conn: conn, modern: found.verdict.speaksModern(), discover: discover}
	p.found.Store(&found)
	return p
}

// Call answers a first request that repeats the probe with the probe's reply.
func (p *probedConn) Call(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	if p.found.Load() == nil {
		return p.Conn.Call(ctx, req, caller)
	}
	found := p.found.Swap(nil)
	isRepeat := req.Method() == framing.Discover && req.Get().Canonical() == p.discover.Get().Canonical()
	if found != nil && isRepeat && found.reply.IsResponse() {
		return found.reply.WithID(req.ID()), nil
	}
	resp, err := p.Conn.Call(ctx, req, caller)
	if found != nil && errors.Is(found.failure, errFellBack) && err != nil && framing.OutcomeOf(err) == framing.Rejected {
		return resp, framing.NotSent(err) // the process started late and then died of the probe; a new one will not
	}
	return resp, err
}
