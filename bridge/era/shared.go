package era

import (
	"context"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/bounded"
)

// maxClients is how many modern callers are remembered.
const maxClients = 16 << 10

// An audience is the modern requests that may share a conversation. A legacy server holds
// state for its one client, so there applications are kept apart.
type audience struct {
	identity    string
	translated  bool        // the server is legacy
	application bounded.Key // only then, and without Options.Shared
}

// A modernClient is one client, as far as its requests tell it from others. Its size does not
// depend on them, or one client could have all others forgotten.
type modernClient struct {
	application bounded.Key // its name and its capabilities
	memory      memory
}

// clientOf goes by the spelling of _meta, which is quicker to compare than to read. It needs the lock.
func (r *Router) clientOf(ctx context.Context, m framing.Message) *modernClient {
	info, capabilities := m.Meta(framing.MetaClient), m.Meta(framing.MetaCapabilities)
	spelling := bounded.KeyOf(bridge.Identity(ctx), string(info), string(capabilities))
	client, known := r.clients.Get(spelling)
	if !known {
		client = &modernClient{application: bounded.KeyOf(info.Get("name").Text(), string(capabilities.Canonical()))}
		r.clients.Put(spelling, client, 0)
	}
	return client
}

// A sharedConversation serves one audience. Its fields are guarded by the Router's lock.
type sharedConversation struct {
	*bridge.Redialer
	audience  audience
	users     int // calls that are open on it
	lastUsed  time.Time
	taskUntil time.Time   // a task that it began may be running until then
	used      bool        // it has had more than server/discover
	idle      *time.Timer // nil without Options.Idle
}

// acquire returns the conversation for a message, which must be released, and its sender's memory.
// A notification is no reason to start a legacy server, so it may get none.
func (r *Router) acquire(ctx context.Context, found verdict, m framing.Message) (*sharedConversation, *memory, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.life.Err() != nil {
		return nil, nil, context.Cause(r.life)
	}
	from := r.clientOf(ctx, m)
	a := audience{identity: bridge.Identity(ctx), translated: !found.speaksModern()}
	if a.translated && !r.Shared {
		a.application = from.application
	}
	c := r.shared[a]
	mayStart := m.IsRequest() || !a.translated
	switch {
	case mayStart && c == nil:
		c = r.newConversation(ctx, a, m)
	case !mayStart && !m.IsModern(): // without _meta it names no audience
		c = r.soleConversation(a.identity)
	}
	if c != nil {
		c.users++
	}
	return c, &from.memory, nil
}

// soleConversation returns nil if several could be meant. For one client, the latest is.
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

func (r *Router) newConversation(ctx context.Context, a audience, m framing.Message) *sharedConversation {
	dial := r.openModern
	if a.translated {
		dial = r.modernFaceFor(m)
	}
	// A listen needs no more than this, since it is a call that keepListening makes again.
	onNextCall := func() bridge.Recovery { return bridge.OnNextCall }
	redialing := bridge.Redialing{Dial: dial, Unsolicited: bridge.Nobody, Recovery: onNextCall, Reloads: r.Reloads}
	c := &sharedConversation{Redialer: bridge.Redial(ctx, redialing), audience: a}
	if r.Idle > 0 {
		c.idle = time.AfterFunc(r.Idle, func() { r.closeIfIdle(c) })
	}
	r.shared[a] = c
	return c
}

// openModern opens a conversation of modern clients with a modern server. It translates nothing.
func (r *Router) openModern(ctx context.Context, _ bridge.Caller) (bridge.Conn, error) {
	if r.Remote { // where all that the server says has an owner
		conn, err := r.dial(ctx, bridge.Nobody, true)
		if err != nil {
			return nil, err
		}
		return stateless(conn), nil
	}
	t := newTurns(turnOptions{log: r.Log, askUnowned: bridge.Nobody.Ask, oneClient: r.OneClient, modernServer: true})
	conn, err := r.dial(ctx, t, true)
	if err != nil {
		return nil, err
	}
	if err := r.confirmModern(ctx, conn); err != nil {
		conn.Close()
		return nil, err
	}
	t.server = conn
	conn = bridge.WrapConn(conn, mendListens(t))
	if r.KeepsState {
		return r.stateful(conn), nil
	}
	return stateless(conn), nil
}

// release ends a conversation that the outcome of m shows to be of no further use.
func (r *Router) release(ctx context.Context, c *sharedConversation, m, resp framing.Message, err error) {
	wrongEra := !c.audience.translated && r.seemsLegacy(m, resp, err)
	if wrongEra {
		r.note(refusedModernRequest)
	}
	neverRan := err != nil && framing.DidNotRun(err)

	r.mu.Lock()
	c.users--
	c.lastUsed = time.Now()
	if life := taskLife(resp); life > 0 && life > time.Until(c.taskUntil) {
		c.taskUntil = c.lastUsed.Add(life)
	}
	c.used = c.used || m.Method() != framing.Discover && !neverRan
	wrongEra = wrongEra || r.verdict == unknown && !r.NoTranslate
	failedToOpen := neverRan && ctx.Err() == nil
	// Clients probe with a copy of the bridge that they then kill, so a remote session must
	// not outlast server/discover.
	onlyProbed := r.Remote && c.audience.translated
	if wrongEra || c.users == 0 && !c.used && (failedToOpen || onlyProbed) {
		r.remove(c)
	}
	over := c.users == 0 && r.shared[c.audience] != c
	r.mu.Unlock()
	if over {
		c.Close()
	}
}

// taskLife is how long the server keeps the task that a modern response announces, or else zero.
func taskLife(resp framing.Message) time.Duration {
	if resp.Get("resultType") != `"task"` {
		return 0
	}
	return framing.TaskLife(resp.Get("ttlMs"))
}

// seemsLegacy reports whether a modern server may have been replaced by a legacy one.
func (r *Router) seemsLegacy(req, resp framing.Message, err error) bool {
	if r.NoTranslate || !isRefusal(resp, err) {
		return false
	}
	return r.Remote && wantsSession(resp, err) || req.Method() == framing.Discover && resp.Code() == framing.CodeMethodNotFound
}

// remove gives c no new users, and needs the lock. The last user closes it.
func (r *Router) remove(c *sharedConversation) {
	if r.shared[c.audience] == c {
		delete(r.shared, c.audience)
	}
	if c.idle != nil {
		c.idle.Stop()
	}
}

// closeIfIdle ends a conversation that has been unused for long, and otherwise looks again later.
func (r *Router) closeIfIdle(c *sharedConversation) {
	r.mu.Lock()
	left := r.Idle - time.Since(c.lastUsed)
	awaitsAnswer := c.audience.translated && !r.suspended.IsIdle()
	if c.users > 0 || awaitsAnswer || time.Now().Before(c.taskUntil) || r.Shared && len(r.own) > 0 {
		left = r.Idle
	}
	if left > 0 && r.shared[c.audience] == c {
		c.idle.Reset(left)
	}
	if left <= 0 {
		r.remove(c)
	}
	r.mu.Unlock()
	if left <= 0 {
		c.Close()
	}
}
