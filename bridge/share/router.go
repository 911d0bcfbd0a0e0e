// Package share decides which clients share a conversation, and whose turn it is.
//
// Start with [Router]. It gives each legacy client a conversation of its own, and sends each modern
// request to that of its audience (audience.go). Where several calls are open on one process, turns.go
// and owner.go find the call that a question or a log message belongs to. The windows of
// connect --shared (window.go) also give a legacy server their roots (roots.go).
package share

import (
	"context"
	"errors"
	"sync"

	"mcp-bridge/bridge"
	"mcp-bridge/bridge/era"
	"mcp-bridge/bridge/keep"
	"mcp-bridge/framing"
	"mcp-bridge/internal/bounded"
	"mcp-bridge/internal/wait"
)

// maxEraChanges is how often one request follows a server into another era.
const maxEraChanges = 2

// Options configure a Router.
type Options struct {
	keep.Options

	// These three and ClientProbes are as in [era.Options].
	Translate, NoTranslate, Remote bool
	ClientProbes                   bool

	// Shared makes one process serve all clients, with translation wherever that is needed.
	Shared bool

	// WindowRoots gives a shared legacy server the roots of its windows. Each request needs [WithWindow].
	WindowRoots bool
}

// A Router is the modern side of a bridge.Server, and opens its sessions. It must be closed.
type Router struct {
	Options
	Keeper        *keep.Keeper
	faces         *keep.Keeper // with Options.Shared, keeps the sessions, which have a translator in place of a process
	eras          *era.Opener
	windows       windows
	logReaders    logReaders
	roots         *sharedRoots // nil without Options.WindowRoots
	retryListens  wait.Signal
	withheldRoots sync.Once // for the log line

	mu      sync.Mutex
	closed  bool
	clients *bounded.Map[bounded.Key, *modernClient]
	shared  map[audience]*sharedConversation

	capabilities framing.JSON // with Options.Shared: the capabilities that the next legacy process is told
}

// New returns a Router. It starts nothing until there is a message.
func New(options Options) *Router {
	r := &Router{Options: options, shared: map[audience]*sharedConversation{}}
	r.clients = bounded.New[bounded.Key, *modernClient](bounded.Forever, 2*maxClients*bounded.EntrySize)
	r.windows.all = map[*window]bool{}
	r.capabilities = sharedCapabilities
	if r.WindowRoots {
		// The first window may have no roots, but a later one may.
		r.capabilities = r.capabilities.With("roots", `{"listChanged":true}`)
		r.roots = newSharedRoots(&r.windows)
	}
	if r.Shared {
		r.faces = keep.New(keep.Options{Log: r.Log, Idle: r.Idle, Abandoned: r.Abandoned})
		r.IsNeeded = r.faces.IsRunning
	}
	r.Keeper = keep.New(r.Options.Options)
	r.eras = era.New(era.Options{
		Keeper: r.Keeper, Log: r.Log, Remote: r.Remote,
		Translate: r.Translate || r.Shared, NoTranslate: r.NoTranslate, ClientProbes: r.ClientProbes,
	})
	return r
}

// Server returns both sides.
func (r *Router) Server() bridge.Server { return bridge.Server{Modern: r, Legacy: r.openSession} }

// Forget is called when the server may have become another program. Its era is found anew, and a
// listen that the old one failed is tried again at once.
func (r *Router) Forget() {
	r.eras.Forget()
	r.retryListens.Fire()
}

// Close ends the shared conversations. A session is closed by whoever opened it.
func (r *Router) Close() {
	r.mu.Lock()
	r.closed = true
	var closing sync.WaitGroup
	for _, c := range r.shared {
		closing.Go(c.Close)
	}
	clear(r.shared)
	r.mu.Unlock()
	closing.Wait()
	r.eras.Close()
	r.Keeper.Close()
}

func (r *Router) openSession(ctx context.Context, unsolicited bridge.Caller) bridge.Session {
	if !r.Shared {
		return r.Keeper.NewConversation(ctx, r.eras.Legacy(), unsolicited, new(keep.Client))
	}
	// The state is in the shared process. So the shared conversation has to track what this client
	// knows of it, which the session's own conversation cannot do.
	return r.faces.NewConversation(ctx, era.LegacyOver(r.newLegacyClient(ctx, unsolicited)), unsolicited, new(keep.Client))
}

// Call implements bridge.Peer for a modern request.
func (r *Router) Call(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	if req.Method() == framing.Listen {
		return r.listen(ctx, req, caller)
	}
	return r.callInServersEra(ctx, req, caller)
}

// listen serves a listen, and opens it again after a lost connection, a restart or a change of era.
func (r *Router) listen(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	refusedBefore := false
	isFinal := func(resp framing.Message, err error, acknowledged bool) bool {
		// A first refusal may come from a server that has changed its era, and is now known to have.
		isFirstRefusal := resp.IsError() && !refusedBefore
		refusedBefore = resp.IsError()
		return !acknowledged || err == nil && !isFirstRefusal
	}
	return bridge.LastingListen{Request: req, Send: r.callInServersEra, IsFinal: isFinal, Retry: &r.retryListens}.Run(ctx, caller)
}

func (r *Router) callInServersEra(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	for changes := 0; ; changes++ {
		resp, err := r.callOnce(ctx, req, caller)
		if !errors.Is(err, era.ErrOtherEra) || changes == maxEraChanges {
			return resp, err
		}
	}
}

func (r *Router) callOnce(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	translated, err := r.eras.NeedsTranslation(ctx, req, r.isTranslating)
	if err != nil {
		return framing.Message{}, err
	}
	if translated && r.eras.ShouldFallBack(req) {
		return r.eras.Refuse(req)
	}
	c, sender, err := r.acquire(ctx, translated, req)
	if err != nil {
		return framing.Message{}, err
	}
	resp, err := r.callOn(keep.WithClient(ctx, sender), c, req, caller)
	r.release(ctx, c, req, resp, err)
	return resp, err
}

func (r *Router) callOn(ctx context.Context, c *sharedConversation, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	w := windowOf(ctx)
	if !w.isOfConnect() || !c.audience.translated || !req.MayAsk() {
		return c.Call(ctx, req, caller)
	}
	defer r.windows.beginCall(w)()
	if r.roots == nil {
		return c.Call(ctx, req, caller)
	}
	return r.roots.call(ctx, c, req, caller)
}

// Notify implements bridge.Peer for a modern notification.
func (r *Router) Notify(ctx context.Context, n framing.Message) error {
	if n.Method() == framing.Cancelled {
		return nil // its id means nothing to a server that others use too
	}
	translated, err := r.eras.NeedsTranslation(ctx, n, r.isTranslating)
	if err != nil {
		return err
	}
	c, sender, err := r.acquire(ctx, translated, n)
	if c == nil {
		return err
	}
	err = c.Notify(keep.WithClient(ctx, sender), n)
	r.release(ctx, c, n, framing.Message{}, err)
	return err
}
