package era

import (
	"context"
	"errors"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

const (
	// patience is how long server/discover may stay unanswered before we ask in another way.
	// Silence proves nothing: npx may download for a minute.
	patience = 3 * time.Second

	// sparing is how long a process is spared our initialize, after which no client can have it.
	sparing = 15 * time.Second

	// overtaking is how long the answer to server/discover may trail that to a later request.
	overtaking = 250 * time.Millisecond

	// handshakeWithin ends a probe or a handshake that hangs, so that a later call can try again.
	handshakeWithin = 5 * time.Minute
)

var errNoHandshake = framing.Errorf(framing.CodeTimeout, "the server did not answer its first message within %v", handshakeWithin)

// A spare is a process that has had only the probe.
type spare struct {
	conn   bridge.Conn
	relay  *bridge.Relay   // its unsolicited Caller
	modern bool            // it understood the probe, and so may no longer take initialize
	code   context.Context // ends when the server's code has changed
}

// findEra probes the server, once for all who wait, in the name of the client that sent m.
// The probe outlives them: a client may give up on it, and send initialize.
func (r *Router) findEra(caller context.Context, m framing.Message) (verdict, error) {
	return wait.Share(caller, &r.probing, "", func() (verdict, error) {
		ctx, cancel := context.WithTimeoutCause(bridge.WithIdentity(r.life, bridge.Identity(caller)), handshakeWithin, errNoHandshake)
		defer cancel()
		probed := make(chan struct{})
		defer close(probed)
		r.mu.Lock()
		r.probed = probed
		r.mu.Unlock()
		for {
			code := r.Reloads.Next()
			found, err := r.probeNewConversation(ctx, code, m)
			if err == nil {
				return found, nil
			}
			if code.Err() == nil || ctx.Err() != nil {
				return unknown, framing.NotSent(err)
			}
		}
	})
}

func (r *Router) probeNewConversation(ctx, code context.Context, m framing.Message) (verdict, error) {
	if ctx.Err() != nil {
		return unknown, context.Cause(ctx)
	}
	ctx, release := wait.Either(ctx, code) // the old code may hang for ever
	defer release()
	r.dropSpare()
	relay := new(bridge.Relay)
	conn, err := r.Dial(ctx, relay)
	if err != nil {
		return unknown, err
	}
	found, initialized, err := r.probe(ctx, conn, m)
	if framing.IsDenied(err) {
		found, err = r.probeAfterDenial(ctx, conn, m)
	}
	keep := found != unknown && !initialized && !r.Remote
	if !keep {
		conn.Close()
	}
	if found == unknown {
		return unknown, err
	}
	r.Log.Debug("found the server's era", "modern", found.speaksModern())
	r.mu.Lock()
	defer r.mu.Unlock()
	r.verdict, r.probeFailure, r.probedCode = found, err, code
	if keep {
		r.spare.Store(&spare{conn, relay, found.speaksModern(), code})
	}
	return found, nil
}

// probe sends server/discover. A server that ignores it is legacy once it has answered
// something later: first a ping, which leaves a process fit for a client, and then initialize.
// An error comes with the verdicts unknown and maybeLegacy.
func (r *Router) probe(ctx context.Context, conn bridge.Conn, m framing.Message) (found verdict, initialized bool, err error) {
	type reply struct {
		method string
		resp   framing.Message
		err    error
	}
	replies := make(chan reply, 4) // room for all that is sent
	send := func(req framing.Message) {
		// conn owns the goroutine. To cancel the call would be one more message before initialize.
		go func() {
			resp, err := conn.Call(context.WithoutCancel(ctx), req, bridge.Nobody)
			replies <- reply{req.Method(), resp, err}
		}()
	}
	client := m.Meta(framing.MetaClient).Or(m.Get("clientInfo")).Or(anonymous)
	discover := framing.NewDiscover(client, m.Meta(framing.MetaCapabilities).Or("{}"))
	send(discover)

	pingTime, initializeTime := time.After(patience), time.After(sparing)
	if r.Remote { // which refuses a ping outside a session, and whose sessions cost little
		pingTime, initializeTime = nil, pingTime
	}
	var overtaken, refused <-chan time.Time
	for {
		select {
		case <-pingTime:
			send(framing.NewRequest(framing.Ping, ""))
		case <-initializeTime:
			initialized = true
			send(framing.NewInitialize(anonymous, "{}"))
		case got := <-replies:
			switch {
			case got.method == framing.Discover:
				return verdictOf(got.resp, got.err), initialized, got.err
			case got.err == nil && !got.resp.IsError():
				overtaken = time.After(overtaking)
			case got.method == framing.Initialize: // so it is awake, and may have lost the first
				send(discover)
				refused = time.After(patience)
			}
		case <-overtaken:
			return legacy, initialized, nil
		case <-refused:
			return maybeLegacy, initialized, errors.New("it stayed silent")
		case <-ctx.Done():
			return unknown, initialized, context.Cause(ctx)
		}
	}
}

// probeAfterDenial follows a 401 or 403 to server/discover. Some gateways answer so to any method
// that they do not know, so initialize has to show whether the credentials are at fault. It may
// renew them on the way, so the server is then asked once more, outside the session that it opened.
func (r *Router) probeAfterDenial(ctx context.Context, conn bridge.Conn, m framing.Message) (verdict, error) {
	_, err := conn.Call(ctx, framing.NewInitialize(anonymous, "{}"), bridge.Nobody)
	if framing.DidNotRun(err) {
		return unknown, err
	}
	fresh, err := r.Dial(ctx, bridge.Nobody)
	if err != nil {
		return unknown, err
	}
	defer fresh.Close()
	found, _, err := r.probe(ctx, fresh, m)
	if framing.IsDenied(err) {
		return maybeLegacy, err
	}
	return found, err
}

// awaitProbe waits for a probe that is under way, so that its process need not be started twice.
func (r *Router) awaitProbe(ctx context.Context) error {
	r.mu.Lock()
	probed := r.probed
	r.mu.Unlock()
	if probed == nil {
		return nil
	}
	return wait.For(ctx, probed)
}

// dial opens a conversation that is to be modern or not, on the probe's process if that fits.
func (r *Router) dial(ctx context.Context, unsolicited bridge.Caller, modern bool) (bridge.Conn, error) {
	s := r.spare.Swap(nil)
	if s != nil {
		if s.modern == modern && s.code.Err() == nil && !wait.IsClosed(s.conn.Done()) {
			s.relay.Attach(unsolicited)
			return s.conn, nil
		}
		s.conn.Close()
	}
	return r.Dial(ctx, unsolicited)
}

func (r *Router) dropSpare() {
	s := r.spare.Swap(nil)
	if s != nil {
		s.conn.Close()
	}
}
