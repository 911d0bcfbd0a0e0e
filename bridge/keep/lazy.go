package keep

// Under --lazy a conversation begins asleep, with no process. It answers a client's opening (the
// handshake and the first lists) from a Record. Any other request wakes it: a process starts, and is
// set up by the same replay as after a crash.

import (
	"context"
	"slices"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

const (
	// unusedFor is how long a process is kept if it has had only an opening.
	unusedFor = 30 * time.Second

	// refreshAfter is the age at which a record is compared with the server, even if no request needs
	// a process.
	refreshAfter = 24 * time.Hour

	// refreshDelay is the wait before such a refresh, so that the client can finish its opening first.
	refreshDelay = time.Second

	// eraClient is the key of the record that holds the server's era, for all kinds of client.
	eraClient = "era"
)

// listMethods are the lists that a record can hold.
var listMethods = []string{framing.ListTools, framing.ListPrompts, framing.ListResources, framing.ListTemplates}

func (k *Keeper) isLazy() bool { return k.Records != nil }

func isHandshake(m framing.Message) bool {
	return m.Method() == framing.Initialize || m.Method() == framing.Discover
}

// isUse reports whether m is real use of the server, and not part of the opening that any client sends
// to any server.
func isUse(m framing.Message) bool {
	switch m.Method() {
	case framing.Initialize, framing.Discover, framing.Initialized, framing.Ping, framing.SetLevel, framing.RootsChanged:
		return false
	case framing.Listen:
		return len(framing.ParseFilter(m.Get("notifications")).URIs) > 0
	}
	return !slices.Contains(listMethods, m.Method())
}

// KeepEra records a response to server/discover, from which a later run can tell the server's era.
func (k *Keeper) KeepEra(reply framing.Message) {
	if kept, _ := k.KeptEra(); k.isLazy() && kept.String() != reply.WithID("0").String() {
		k.Records.Save(eraClient, Record{Saved: time.Now(), Answers: map[string][]string{framing.Discover: {reply.WithID("0").String()}}})
	}
}

// KeptEra returns what KeepEra was given.
func (k *Keeper) KeptEra() (reply framing.Message, ok bool) {
	if !k.isLazy() {
		return reply, false
	}
	record, _ := k.Records.Load(eraClient)
	if pages := parsePages(record.Answers[framing.Discover]); len(pages) == 1 {
		return pages[0], true
	}
	return reply, false
}

// viewFor returns the view of the client that sent req. It is nil without --lazy, and before a legacy handshake.
func (c *Conversation) viewFor(ctx context.Context, req framing.Message) *view {
	if !c.keeper.isLazy() {
		return nil
	}
	client := c.clientOf(ctx)
	v := client.view.Load()
	isNew := v == nil && (req.IsModern() || isHandshake(req))
	if isNew || isHandshake(req) && c.isAsleep() {
		earlier := v
		v = c.loadView(ctx, req)
		if toolsDiffer := v.takeOver(earlier); toolsDiffer {
			c.announce("tools")
		}
		client.view.Store(v)
	}
	if v != nil && c.roots.view.Swap(v) != v && c.isAsleep() {
		c.roots.asks.Store(v.expectsRoots())
	}
	return v
}

func (c *Conversation) loadView(ctx context.Context, req framing.Message) *view {
	v := newView(c.keeper.Records, bridge.Identity(ctx), req)
	// No record is loaded for code that does not build. The request then wakes the conversation, and
	// gets the build's error.
	if version, err := c.keeper.Code.awaitVersion(ctx); err == nil {
		v.load()
		c.follow(v, version)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.asleep && c.current != nil { // the client will be shown that process's own lists
		v.checked.Store(int64(c.current.id))
	}
	return v
}

// follow records which version of the code v describes. Under --watch, v is refreshed at the next save
// if a client is listening, so that the client hears what changed.
func (c *Conversation) follow(v *view, of *version) {
	if v.version.Swap(of) == of {
		return
	}
	c.atChange(of, func() {
		if c.isListenedTo() || c.listeners.any() {
			c.refresh(v)
		}
	})
}

// answerAsleep answers req without a process, if the conversation sleeps and that can be done.
func (c *Conversation) answerAsleep(v *view, req framing.Message) (resp framing.Message, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case !c.asleep:
		return resp, false
	case req.Method() == framing.Ping && !req.IsModern():
		return framing.NewResult(req.ID(), "{}"), true
	case v == nil, req.Method() == framing.SetLevel && c.current != nil: // a process that is starting would miss the new level
		return resp, false
	}
	resp, ok = v.answer(req)
	if ok && !resp.IsError() {
		c.setup.record(req)
	}
	if ok && !isHandshake(req) && v.claimRefresh() {
		time.AfterFunc(refreshDelay, func() { c.refresh(v) })
	}
	return resp, ok
}

// takeAsleep accepts a notification without waking the conversation, and reports whether it could. It
// can if the next process does not need the notification, or gets it by replay.
func (c *Conversation) takeAsleep(n framing.Message) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.asleep || c.current != nil || isUse(n) && n.Method() != framing.Progress {
		return false
	}
	c.setup.record(n)
	return true
}

// refresh starts a process only to compare it with v. The record goes on answering until that is done.
func (c *Conversation) refresh(v *view) {
	ctx := bridge.Unattended(c.life)
	err := c.use(ctx, framing.NewRequest(framing.ListTools, ""), func(p *process) error {
		if err := c.compare(ctx, v, p); err != nil {
			return err
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.wake()
		return nil
	})
	if err != nil && c.life.Err() == nil {
		c.keeper.Log.Debug("could not refresh the record of --lazy", "cause", err)
	}
}

// wake ends the sleep. It needs the lock.
func (c *Conversation) wake() {
	if c.asleep {
		c.asleep = false
		c.woken.Fire()
	}
}

// awaitWaking waits until the conversation is awake. If it is asleep now, awaitWaking first calls asleep.
func (c *Conversation) awaitWaking(ctx context.Context, asleep func()) error {
	woken := c.woken.Next()
	if !c.isAsleep() {
		return nil
	}
	asleep()
	ctx, release := wait.Either(ctx, c.life)
	defer release()
	return wait.For(ctx, woken.Done())
}

// sleepAgain puts the conversation back to sleep after a process has ended unused, since nobody needs
// another one yet.
func (c *Conversation) sleepAgain() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.asleep = c.asleep || c.current == nil
}

// dropRecords deletes the records of a server that failed to start. The next client then starts the
// server at once, and sees the failure.
func (c *Conversation) dropRecords(p *process) {
	isServersFault := c.life.Err() == nil && framing.CodeOf(p.err) != framing.CodeOverloaded
	if c.keeper.isLazy() && isServersFault && !p.unattended {
		c.keeper.Records.Drop()
	}
}
