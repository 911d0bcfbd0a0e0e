// Package era lets a client of either era talk to a server of either era.
//
// Start with [Opener]. It finds the server's era (probe.go, verdict.go), and opens each process with
// a translator in front if the client's era is another. There are two translators: modernFace shows
// a legacy server to modern clients, and legacyFace shows a modern server to a legacy client.
package era

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"mcp-bridge/bridge"
	"mcp-bridge/bridge/keep"
	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

// ErrOtherEra is the error of a message whose process was opened, or was about to be, in the wrong
// era. The next attempt uses the right era.
var ErrOtherEra = framing.Errorf(framing.CodeUnavailable, "the server's era keeps changing").WithOutcome(framing.NotRun)

// Options configure an Opener.
type Options struct {
	Keeper *keep.Keeper // of the server's processes
	Log    *slog.Logger

	// Translate also translates for a modern client that is better off falling back (fallback.go).
	Translate bool
	// NoTranslate passes on the server's refusal of the other era.
	NoTranslate bool

	// Remote says that the server is reached over HTTP. Otherwise it is a process, which is slow
	// to start and stays in the era of its first message.
	Remote bool

	// ClientProbes says that the server has one client, which falls back by itself. The probe then
	// sends only that client's server/discover, and the client gets the server's own answer.
	ClientProbes bool
}

// An Opener knows the era of one server. It must be closed.
type Opener struct {
	Options
	life      context.Context
	end       context.CancelCauseFunc
	probing   singleflight.Group
	forgotten wait.Signal  // fires at Forget
	suspended *bridge.Load // bounds the calls that wait for a retry

	mu      sync.Mutex
	finding finding
	refusal framing.Message // the last refusal that asked a client to fall back; kept until a handshake succeeds
	probe   *runningProbe   // the latest; nil before the first
	advice  *time.Timer     // runs while a refused client has yet to fall back
}

// New returns an Opener. It sends nothing until there is a message.
func New(options Options) *Opener {
	o := &Opener{Options: options, suspended: bridge.NewLoad(0)}
	o.life, o.end = context.WithCancelCause(context.Background())
	return o
}

// Close ends a probe that is under way.
func (o *Opener) Close() {
	o.end(bridge.ErrShutdown)
	o.stopAdvice()
	_ = o.awaitProbe(context.Background()) // the probe ends with o.life
}

// Forget discards what is known of the server's era, so that it is found anew. Call it when the server
// may have become another program.
func (o *Opener) Forget() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.finding = finding{}
	o.forgotten.Fire()
}

// Modern returns the Open of a modern server, for modern clients like the one that sent m. It
// translates nothing. turns decides which call gets each message from a process.
func (o *Opener) Modern(m framing.Message, turns bridge.Layer) keep.Open {
	discover := probeFor(m)
	return func(ctx context.Context, unsolicited bridge.Caller, _ keep.Gate) (bridge.Conn, error) {
		if err := o.confirm(ctx, discover, true); err != nil {
			return nil, err
		}
		if o.Remote { // over HTTP each message comes on its own call's stream
			conn, err := o.dialAs(true)(ctx, unsolicited)
			return keep.Stateless(conn), err
		}
		unsolicited, takingTurns := turns(unsolicited)
		conn, err := o.dialAs(true)(ctx, unsolicited)
		if err != nil {
			return nil, err
		}
		return bridge.WrapConn(conn, mendListens(takingTurns(conn))), nil
	}
}

// Translated returns the Open of a legacy server, for modern clients. The handshake is made in the
// name of audience.
func (o *Opener) Translated(audience Audience, turns bridge.Layer) keep.Open {
	discover := framing.NewDiscover(audience.Info, audience.Capabilities)
	return func(ctx context.Context, unsolicited bridge.Caller, gate keep.Gate) (bridge.Conn, error) {
		if err := o.confirm(ctx, discover, false); err != nil {
			return nil, err
		}
		return o.openModernFace(ctx, gate(o.dialAs(false)), unsolicited, audience, turns)
	}
}

// confirm fails unless the server is of the era that a conversation was made for. It probes if the
// era is not known, since a legacy server may well answer a modern request, with no handshake.
func (o *Opener) confirm(ctx context.Context, discover framing.Message, modern bool) (err error) {
	if o.NoTranslate {
		return nil
	}
	found := o.knownEra()
	if found == unknown {
		found, err = o.findEra(ctx, discover, false)
	}
	if err != nil {
		return err
	}
	if found.speaksModern() != modern {
		return ErrOtherEra
	}
	o.keepEra()
	return nil
}

// dialAs returns the Dial for processes that are to be spoken to in the modern era, or else the
// legacy one. It uses the probe's process if that fits.
func (o *Opener) dialAs(modern bool) bridge.Dial {
	return func(ctx context.Context, unsolicited bridge.Caller) (bridge.Conn, error) {
		spare, err := o.takeSpare(ctx, func(p *probedConn) bool { return p.modern == modern })
		if err != nil {
			return nil, err
		}
		return spare.Attach(unsolicited), nil
	}
}

// takeSpare returns a process that has had no message, or one that has had only the probe and that
// isFit accepts.
func (o *Opener) takeSpare(ctx context.Context, isFit func(*probedConn) bool) (*keep.Spare, error) {
	for {
		spare, err := o.Keeper.TakeSpare(ctx)
		if err != nil {
			return nil, err
		}
		if p, wasProbed := spare.Conn.(*probedConn); !wasProbed || isFit(p) {
			return spare, nil
		}
		spare.Close()
	}
}
