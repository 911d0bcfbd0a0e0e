package share

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/bridge/era"
	"mcp-bridge/bridge/keep"
	"mcp-bridge/framing"
	"mcp-bridge/internal/bounded"
)

const (
	// maxClients is how many modern callers are remembered.
	maxClients = 16 << 10

	// sweepAt is the number of shared conversations at which those with no process are dropped.
	sweepAt = 256

	// sharedCapabilities are the client capabilities that a legacy server is told with Options.Shared,
	// whoever calls.
	sharedCapabilities = `{"elicitation":{"form":{},"url":{}},"sampling":{}}`
)

// An audience identifies the modern requests that may share a conversation. A legacy server holds
// state for its one client, so with such a server each application is an audience of its own.
type audience struct {
	identity    string
	translated  bool        // the server is legacy
	application bounded.Key // set only for a legacy server, and without Options.Shared
}

// A modernClient is one client, as far as its requests tell it from others. It has a fixed size, so
// that one client's large requests cannot evict all other clients.
type modernClient struct {
	application bounded.Key // its name, and the capabilities that a legacy server would hear
	keep.Client
}

// clientOf returns the client that sent m. It first looks up the exact text of m's _meta, which is
// quicker to compare than to parse. Texts that differ only in what a legacy server is not told belong
// to one client. The caller holds the lock.
func (r *Router) clientOf(ctx context.Context, m framing.Message) *modernClient {
	info, capabilities := m.Meta(framing.MetaClient), m.Meta(framing.MetaCapabilities)
	spelling := bounded.KeyOf(bridge.Identity(ctx), string(info), string(capabilities))
	client, known := r.clients.Get(spelling)
	if known {
		return client
	}
	heard := string(r.heardOf(capabilities).Canonical())
	meaning := bounded.KeyOf(bridge.Identity(ctx), string(info.Canonical()), heard, "meaning")
	client, known = r.clients.Get(meaning)
	if !known {
		client = &modernClient{application: bounded.KeyOf(info.Get("name").Text(), heard)}
		r.clients.Put(meaning, client, 0)
	}
	r.clients.Put(spelling, client, 0)
	return client
}

// heardOf returns the part of a modern client's capabilities that a legacy server is told of.
func (r *Router) heardOf(capabilities framing.JSON) framing.JSON {
	capabilities = framing.WithoutTasks(capabilities.Or("{}"))
	if r.OneClient {
		return capabilities
	}
	// Servers ask for roots once and keep the answer, which would then hold for every caller.
	return capabilities.With("roots", "")
}

// A sharedConversation serves one audience. The Router's lock guards its fields.
type sharedConversation struct {
	*keep.Conversation
	audience audience
	users    int // calls that are open on it
	lastUsed time.Time
	used     bool // it has had more than server/discover
}

// isTranslating reports whether any modern client is using the server as a legacy one.
func (r *Router) isTranslating() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for a, c := range r.shared {
		if a.translated && c.IsRunning() {
			return true
		}
	}
	return false
}

// acquire returns the conversation for a message, which must be released, and the message's sender.
// A notification is no reason to start a legacy server, so it may get none.
func (r *Router) acquire(ctx context.Context, translated bool, m framing.Message) (*sharedConversation, *keep.Client, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return nil, nil, bridge.ErrShutdown
	}
	from := r.clientOf(ctx, m)
	a := audience{identity: bridge.Identity(ctx), translated: translated}
	if translated && !r.Shared {
		a.application = from.application
	}
	c := r.shared[a]
	mayStart := m.IsRequest() || !translated
	switch {
	case mayStart && c == nil:
		r.sweep()
		c = &sharedConversation{Conversation: r.Keeper.NewConversation(ctx, r.openFor(a, m), bridge.Nobody, nil), audience: a}
		r.shared[a] = c
	case !mayStart && !m.IsModern(): // without _meta it names no audience
		c = r.soleConversation(a.identity)
	}
	if c != nil {
		c.users++
	}
	if r.Shared && translated && mayStart && !c.IsRunning() {
		r.capabilities = withExtensions(r.capabilities, m.Meta(framing.MetaCapabilities))
	}
	return c, &from.Client, nil
}

// withExtensions adds a client's extensions and experimental capabilities to heard, the capabilities that
// the server is told. Those that earlier processes were told stay, since their clients may still be there.
func withExtensions(heard, declared framing.JSON) framing.JSON {
	declared = framing.WithoutTasks(declared.Or("{}"))
	for _, kind := range []string{"extensions", "experimental"} {
		all := maps.Collect(heard.Get(kind).Members())
		maps.Insert(all, declared.Get(kind).Members())
		var pairs []framing.JSON
		for _, name := range slices.Sorted(maps.Keys(all)) {
			pairs = append(pairs, framing.JSON(name), all[name])
		}
		if pairs != nil {
			heard = heard.With(kind, framing.Object(pairs...))
		}
	}
	return heard.Clone()
}

// soleConversation returns the only conversation of an identity, or nil if it has several. With
// Options.OneClient it returns the most recently used.
func (r *Router) soleConversation(identity string) (latest *sharedConversation) {
	for a, c := range r.shared {
		switch {
		case a.identity != identity:
		case latest != nil && !r.OneClient:
			return nil
		case latest == nil || c.lastUsed.After(latest.lastUsed):
			latest = c
		}
	}
	return latest
}

// openFor returns the Open for an audience whose first message is m.
func (r *Router) openFor(a audience, m framing.Message) keep.Open {
	turns := turnOptions{log: r.Log, oneClient: r.OneClient, modernServer: !a.translated, windows: &r.windows, logReaders: &r.logReaders}
	if !a.translated {
		return r.eras.Modern(m, turns.layer)
	}
	declared := m.Meta(framing.MetaCapabilities)
	if !r.OneClient && !r.WindowRoots && declared.Get("roots").IsSet() {
		r.noteWithheldRoots()
	}
	switch {
	case r.WindowRoots:
		return r.roots.open(r.openForAll, turns.layer)
	case r.Shared:
		return r.openForAll(turns.layer)
	}
	told := era.Audience{Info: m.Meta(framing.MetaClient).Or(era.Anonymous).Clone(), Capabilities: r.heardOf(declared).Clone(), IsOneClient: r.OneClient}
	return r.eras.Translated(told, turns.layer)
}

// openForAll returns the Open for the one legacy process of Options.Shared.
func (r *Router) openForAll(turns bridge.Layer) keep.Open {
	return func(ctx context.Context, unsolicited bridge.Caller, gate keep.Gate) (bridge.Conn, error) {
		r.mu.Lock()
		told := era.Audience{Info: era.Anonymous, Capabilities: r.capabilities}
		r.mu.Unlock()
		return r.eras.Translated(told, turns)(ctx, unsolicited, gate)
	}
}

func (r *Router) noteWithheldRoots() {
	r.withheldRoots.Do(func() {
		r.Log.Info("a client's roots are not offered to a shared legacy server, which keeps the folders from its command line; " +
			"without --translate and --shared, a client that speaks both eras gets a process of its own, with roots")
	})
}

// release undoes acquire. It also ends the conversation if the outcome of m shows that to be of no
// further use.
func (r *Router) release(ctx context.Context, c *sharedConversation, m, resp framing.Message, err error) {
	wrongEra := errors.Is(err, era.ErrOtherEra) || !c.audience.translated && r.eras.ShowsOtherEra(m, resp, err)
	neverRan := err != nil && framing.DidNotRun(err)
	failedToOpen := neverRan && ctx.Err() == nil
	// Clients probe with a copy of the bridge that they then kill, so a remote session must
	// not outlast server/discover.
	onlyProbed := r.Remote && c.audience.translated

	r.mu.Lock()
	c.users--
	c.lastUsed = time.Now()
	c.used = c.used || m.Method() != framing.Discover && !neverRan
	isUseless := wrongEra || c.users == 0 && !c.used && (failedToOpen || onlyProbed)
	if isUseless && r.shared[c.audience] == c {
		delete(r.shared, c.audience)
	}
	isOver := c.users == 0 && r.shared[c.audience] != c
	r.mu.Unlock()
	if isOver {
		c.Close()
	}
}

// sweep drops the conversations that have no process, once there are sweepAt conversations. That loses
// nothing, since each client has its own record of the state. The caller holds the lock.
func (r *Router) sweep() {
	if len(r.shared) < sweepAt {
		return
	}
	for a, c := range r.shared {
		if c.users == 0 && !c.IsRunning() {
			delete(r.shared, a)
			go c.Close() // Close waits at most for a stopped process to end
		}
	}
}
