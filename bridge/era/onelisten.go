package era

import (
	"context"
	"slices"
	"sync"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

const (
	// copySpread is how far apart in time a server's copies of one change may reach its listens.
	copySpread = 200 * time.Millisecond

	// cancelReplyWithin is how long to wait for a response to a cancelled listen.
	cancelReplyWithin = 250 * time.Millisecond
)

// A listenMender makes up for stdio servers that keep one listen for each process, as
// those on the Go SDK do. They tell only the newest listen of a change, and when any
// listen ends they forget the others too. Over HTTP each client would have its own.
//
// Every listen still goes to the server as it is, and a server that keeps them all
// notices nothing: the mender acts only on these two symptoms.
type listenMender struct {
	bridge.Peer

	mu      sync.Mutex
	open    map[*openListen]bool
	pending map[topic]bool // the changes that passOn is about to look at

	renewing sync.Mutex  // taken before mu
	keeper   *wait.Group // nil while no listen of our own is open
}

// A topic is a list, or a resource.
type topic struct{ list, uri string }

type openListen struct {
	req    framing.Message
	caller bridge.Caller
	heard  map[topic]time.Time // for each agreed topic, when this listen last heard of a change
}

func mendListens(server bridge.Peer) bridge.Peer {
	return &listenMender{Peer: server, open: map[*openListen]bool{}, pending: map[topic]bool{}}
}

func (m *listenMender) Call(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	if req.Method() != framing.Listen {
		return m.Peer.Call(ctx, req, caller)
	}
	l := &openListen{req: req, caller: caller, heard: map[topic]time.Time{}}
	resp, answered, err := m.listen(ctx, req, bridge.OnTell(caller, func(n framing.Message) {
		caller.Tell(n)
		m.note(l, n)
	}))
	m.mu.Lock()
	delete(m.open, l)
	m.mu.Unlock()
	// A response to a listen suggests a server that has forgotten the rest: other servers do not
	// respond to a cancelled listen, and seldom end one themselves.
	m.renew(context.WithoutCancel(ctx), answered && !resp.IsError())
	return resp, err
}

// listen is like Call, but also reports whether the server responded, even if only after a cancellation.
func (m *listenMender) listen(ctx context.Context, req framing.Message, caller bridge.Caller) (resp framing.Message, answered bool, err error) {
	watch := answerWatch{caller, make(chan struct{})}
	resp, err = m.Peer.Call(ctx, req, watch)
	if ctx.Err() != nil {
		wait.ClosedWithin(watch.answered, cancelReplyWithin)
	}
	return resp, wait.IsClosed(watch.answered), err
}

type answerWatch struct {
	bridge.Caller
	answered chan struct{}
}

func (w answerWatch) Reached(stage bridge.Stage) {
	if stage == bridge.Answered {
		close(w.answered)
	}
	w.Caller.Reached(stage)
}

// note records what reached l, which is nil for our own listen.
func (m *listenMender) note(l *openListen, n framing.Message) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if n.Method() == framing.Acknowledged {
		if l != nil {
			m.open[l] = true
			l.agree(framing.ParseFilter(n.Get("notifications")))
		}
		return
	}
	about := topic{list: framing.ChangedList(n)}
	if n.Method() == framing.ResourceUpdated {
		about = topic{uri: n.Get("uri").Text()}
	}
	if l != nil {
		if _, agreed := l.heard[about]; !agreed {
			return
		}
		l.heard[about] = time.Now()
	}
	// A notification that says more than what changed is meant for its own listen.
	bare := n.WithoutMeta(framing.MetaSubscription).With("uri", "").Get() == "{}"
	if bare && about != (topic{}) && !m.pending[about] && (l == nil || len(m.open) > 1) {
		m.pending[about] = true
		since := time.Now().Add(-time.Millisecond)
		time.AfterFunc(copySpread, func() { m.passOn(n, about, since) })
	}
}

func (l *openListen) agree(filter framing.Filter) {
	for _, list := range filter.Lists {
		l.heard[topic{list: list}] = time.Time{}
	}
	for _, uri := range filter.URIs {
		l.heard[topic{uri: uri}] = time.Time{}
	}
}

// passOn copies a change to the listens that missed it, unless the server told several.
func (m *listenMender) passOn(n framing.Message, about topic, since time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.pending, about)
	var missed []*openListen
	told := 0
	for l := range m.open {
		if heard, agreed := l.heard[about]; agreed && heard.Before(since) {
			missed = append(missed, l)
		} else if agreed {
			told++
		}
	}
	for _, l := range missed {
		if told <= 1 {
			l.caller.Tell(n.WithMeta(framing.MetaSubscription, l.req.ID()))
		}
	}
}

// renew opens one listen of our own for all topics that are still wanted, if the server may have
// forgotten them. Our previous listen is ended first, since its end also makes the server forget.
func (m *listenMender) renew(ctx context.Context, forgotten bool) {
	m.renewing.Lock()
	defer m.renewing.Unlock()
	if m.keeper != nil {
		m.keeper.Close(nil)
		m.keeper, forgotten = nil, true
	}
	if !forgotten {
		return
	}
	if req := m.allWanted(); req.IsRequest() {
		keeper := wait.NewGroup(ctx)
		m.keeper = keeper
		_ = keeper.Go(func() {
			// If this fails the server is gone, and each listen is opened again.
			_, _, _ = m.listen(keeper, req, bridge.OnTell(bridge.Nobody, func(n framing.Message) { m.note(nil, n) }))
		})
	}
}

// allWanted returns a listen for the topics of all open listens, if they have any.
func (m *listenMender) allWanted() (req framing.Message) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var filter framing.Filter
	for l := range m.open {
		for about := range l.heard {
			req = l.req
			if about.list == "" {
				filter.URIs = append(filter.URIs, about.uri)
			} else {
				filter.Lists = append(filter.Lists, about.list)
			}
		}
	}
	slices.Sort(filter.URIs)
	filter.URIs = slices.Compact(filter.URIs)
	return req.With("notifications", filter.JSON())
}
