package keep

// A new process may have other lists than the last. Hosts ignore a list_changed notification from a
// server that has not declared listChanged. So where such changes are to be expected, the bridge
// declares that capability itself.

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

var errListenEnded = framing.Errorf(framing.CodeUnavailable, "the server ended the listen")

// announcesChanges is true under --watch and --lazy.
func (k *Keeper) announcesChanges() bool { return k.Code != nil || k.isLazy() }

// withPromises edits a handshake's response to declare listChanged for every list. Under --watch it
// also sets ttlMs to 0, so that a modern client does not reuse a result after the code has changed.
func (k *Keeper) withPromises(req, resp framing.Message) framing.Message {
	if !k.announcesChanges() || resp.IsError() {
		return resp
	}
	if isHandshake(req) {
		resp = resp.With("capabilities", framing.WithChangingLists(resp.Get("capabilities")))
	}
	if k.Code != nil && framing.IsCacheable(req.Method()) && resp.Get("ttlMs").IsSet() {
		resp = resp.With("ttlMs", "0")
	}
	return resp
}

// announce tells the conversation's clients that a list has changed.
func (c *Conversation) announce(list string) {
	c.unsolicited.Tell(framing.ListChanged(list))
	for key := range c.listeners.Range {
		if l := key.(*listListen); l.acknowledged.Load() && slices.Contains(l.lists, list) {
			l.Caller.Tell(framing.ListChanged(list).WithMeta(framing.MetaSubscription, l.req.ID()))
		}
	}
}

// listeners has the open listListens as its keys.
type listeners struct{ sync.Map }

func (ls *listeners) any() bool {
	for range ls.Range {
		return true
	}
	return false
}

// A listListen is a modern listen for which the bridge acknowledges all the lists that were asked for,
// whether or not the server does. It is the Caller that the server gets.
type listListen struct {
	bridge.Caller
	req             framing.Message
	lists           []string
	acknowledged    atomic.Bool
	serverAnnounces atomic.Bool // the server itself has agreed to announce something
}

func (l *listListen) acknowledge(agreed framing.Filter) {
	agreed.Lists = l.lists
	if l.acknowledged.CompareAndSwap(false, true) {
		l.Caller.Tell(framing.Acknowledgement(l.req.ID(), agreed))
	}
}

func (l *listListen) Tell(n framing.Message) {
	if n.Method() != framing.Acknowledged {
		l.Caller.Tell(n)
		return
	}
	agreed := framing.ParseFilter(n.Get("notifications"))
	l.serverAnnounces.Store(len(agreed.Lists) > 0 || len(agreed.URIs) > 0)
	l.acknowledge(agreed)
}

// listenForLists serves a modern client's listen where the bridge has declared listChanged. The listen
// lasts as long as the process, even if the server announces nothing. It then ends with an error, so
// it is opened again, and that announces every list. Under --lazy, a listen for lists alone starts no
// process, and stays open when one is stopped.
func (c *Conversation) listenForLists(ctx context.Context, v *view, req framing.Message, caller bridge.Caller) (resp framing.Message, err error) {
	l := &listListen{Caller: caller, req: req, lists: framing.ParseFilter(req.Get("notifications")).Lists}
	if len(l.lists) == 0 {
		return c.call(ctx, v, req, caller)
	}
	c.listeners.Store(l, nil)
	defer c.listeners.Delete(l)
	maySleep := c.keeper.isLazy() && !isUse(req)
	for {
		if maySleep {
			if err := c.awaitWaking(ctx, l.acknowledgeAsleep); err != nil {
				return framing.Message{}, err
			}
		}
		wasStopped := false
		err = c.use(ctx, req, func(p *process) error {
			if err := c.compare(ctx, v, p); err != nil {
				return err
			}
			p.noteUse(req)
			resp, err = l.run(ctx, p)
			wasStopped = p.stopped.Load()
			if wasStopped && maySleep {
				return nil
			}
			return err
		})
		if !wasStopped || !maySleep {
			return resp, err
		}
	}
}

func (l *listListen) acknowledgeAsleep() {
	l.Reached(bridge.Sent)
	l.acknowledge(framing.Filter{})
}

func (l *listListen) run(ctx context.Context, p *process) (framing.Message, error) {
	resp, err := p.Call(ctx, l.req, p.pending.watchTasks(l))
	if err != nil || resp.IsError() && resp.Code() != framing.CodeMethodNotFound {
		return resp, err
	}
	if l.serverAnnounces.Load() { // holding the listen open now would lose the server's own changes
		return framing.Message{}, errListenEnded
	}
	l.acknowledge(framing.Filter{})
	return framing.Message{}, cmp.Or[error](wait.For(ctx, p.Done()), errListenEnded)
}
