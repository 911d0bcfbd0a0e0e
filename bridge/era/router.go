// Package era lets a client of either era talk to a server of either era.
//
// Start with [Router]. It sends modern requests to a shared conversation (shared.go), and
// gives each legacy client one of its own (own.go). Both go by the verdict on the server's
// era (verdict.go, probe.go). There are two translators: modernFace shows a legacy server to
// modern clients, and legacyFace shows a modern server to a legacy client.
package era

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/bounded"
	"mcp-bridge/internal/wait"
)

// Options configure a Router.
type Options struct {
	Dial bridge.Dial
	Log  *slog.Logger

	// Translate also translates for a modern client that is better off falling back (fallback.go).
	Translate bool
	// NoTranslate passes on the server's refusal of the other era.
	NoTranslate bool

	// Remote says that the server is reached over HTTP. Otherwise each conversation is a
	// process, which is slow to start and stays in the era of its first message.
	Remote bool

	// OneClient says that all callers are one program, which may see all that the server says.
	OneClient bool

	// Shared makes one conversation serve everyone, by translating wherever that takes it.
	Shared bool

	// KeepsState says that a modern process may hold state too, so that its loss has to be told.
	KeepsState bool

	// Idle is how long a shared conversation may be unused before it ends; zero is for ever.
	Idle time.Duration

	// Reloads, if set, fires when the server's code has changed. Each process is then replaced.
	Reloads *wait.Signal
}

// A Router is the modern side of a bridge.Server, and opens its legacy conversations.
type Router struct {
	Options
	life          context.Context
	end           context.CancelCauseFunc
	probing       singleflight.Group
	suspended     *bridge.Load // bounds the calls that wait for a retry
	withheldRoots sync.Once    // for the log line
	readOnly      readOnlyTools
	spare         atomic.Pointer[spare] // the process that the probe left, until someone dials

	mu           sync.Mutex
	verdict      verdict
	probedCode   context.Context                          // ends when the code that was probed has changed
	probeFailure error                                    // what made the verdict maybeLegacy
	probed       chan struct{}                            // closed when the latest probe is over; nil before the first
	clients      *bounded.Map[bounded.Key, *modernClient] // by the spelling of their _meta
	shared       map[audience]*sharedConversation
	own          map[*ownConversation]bool
	advice       *time.Timer // runs while a refused client has yet to fall back
}

// New returns a Router. It dials nothing until there is a message.
func New(options Options) *Router {
	r := &Router{Options: options, suspended: bridge.NewLoad(0), shared: map[audience]*sharedConversation{}, own: map[*ownConversation]bool{}}
	r.clients = bounded.New[bounded.Key, *modernClient](bounded.Forever, maxClients*bounded.EntrySize)
	r.readOnly.names = map[string]bool{}
	if r.Reloads != nil {
		r.Dial = announcingChanges(r.Dial)
	}
	r.life, r.end = context.WithCancelCause(context.Background())
	return r
}

// Server returns both sides.
func (r *Router) Server() bridge.Server {
	return bridge.Server{Modern: r, Legacy: r.openOwn}
}

// Close ends the shared conversations. Any other is closed by whoever opened it.
func (r *Router) Close() {
	r.mu.Lock()
	r.end(bridge.ErrShutdown)
	r.stopAdvice()
	var closing sync.WaitGroup
	for _, c := range r.shared {
		r.remove(c)
		closing.Go(c.Close)
	}
	r.mu.Unlock()
	closing.Wait()
	_ = r.awaitProbe(context.Background()) // which ends with r.life
	r.dropSpare()
}

// Call implements bridge.Peer for a modern request.
func (r *Router) Call(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	if req.Method() == framing.Listen {
		return r.keepListening(ctx, req, caller)
	}
	return r.callOnce(ctx, req, caller)
}

func (r *Router) callOnce(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	found, err := r.era(ctx, req)
	if err != nil {
		return framing.Message{}, err
	}
	if r.shouldFallBack(found, req) {
		return framing.Message{}, r.refuse()
	}
	c, sender, err := r.acquire(ctx, found, req)
	if err != nil {
		return framing.Message{}, err
	}
	resp, err := c.Call(withMemory(ctx, sender), req, caller)
	r.release(ctx, c, req, resp, err)
	return resp, err
}

// Notify implements bridge.Peer for a modern notification.
func (r *Router) Notify(ctx context.Context, n framing.Message) error {
	if n.Method() == framing.Cancelled {
		return nil // its id means nothing to a server that others use too
	}
	found, err := r.era(ctx, n)
	if err != nil {
		return err
	}
	c, _, err := r.acquire(ctx, found, n)
	if c == nil {
		return err
	}
	err = c.Notify(ctx, n)
	r.release(ctx, c, n, framing.Message{}, err)
	return err
}
