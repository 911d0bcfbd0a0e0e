package era

import (
	"context"
	"sync"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

const (
	// listsWithin is how long notifications/initialized waits for the first acknowledgement.
	listsWithin = 2 * time.Second

	maxUpstreamListens = 1024
)

var (
	errUnsubscribed = framing.Errorf(framing.CodeUnavailable, "the client unsubscribed")
	errNoUpdates    = framing.Errorf(framing.CodeMethodNotFound, "the server sends no updates for this resource")
)

// upstreamListens are the listens that bring a legacy client its change notifications: one for the
// lists, and one for each resource. They are separate so that changing one subscription leaves no gap
// in the others.
type upstreamListens struct {
	mu   sync.Mutex
	open map[string]*upstreamListen // by URI; "" is the lists
}

type upstreamListen struct {
	stop    context.CancelCauseFunc
	first   sync.Once
	ready   chan struct{} // closed on the first acknowledgement or failure
	refusal error         // that failure
}

func (l *upstreamListen) settle(refusal error) {
	l.first.Do(func() {
		l.refusal = refusal
		close(l.ready)
	})
}

func (f *legacyFace) watchLists(ctx context.Context) {
	lists := framing.ChangingLists(f.agreed().serverCapabilities)
	if len(lists) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, listsWithin)
	defer cancel()
	_ = f.watch(ctx, "", framing.Filter{Lists: lists}) // the listen goes on trying, and there is no request to fail
}

func (f *legacyFace) subscribe(ctx context.Context, uri string) error {
	if uri == "" {
		return framing.Errorf(framing.CodeInvalidParams, `resources/subscribe needs a "uri"`)
	}
	err := f.watch(ctx, uri, framing.Filter{URIs: []string{uri}})
	if err != nil {
		f.unsubscribe(uri)
	}
	return err
}

func (f *legacyFace) unsubscribe(uri string) {
	f.listens.mu.Lock()
	defer f.listens.mu.Unlock()
	if l := f.listens.open[uri]; l != nil && uri != "" {
		delete(f.listens.open, uri)
		l.stop(errUnsubscribed)
	}
}

// watch opens the listen for key unless it is open, and waits for the server to agree.
func (f *legacyFace) watch(ctx context.Context, key string, filter framing.Filter) error {
	l, err := f.openListen(key, filter)
	if err != nil {
		return err
	}
	ctx, release := wait.Either(ctx, f.life)
	defer release()
	if err := wait.For(ctx, l.ready); err != nil {
		return err
	}
	return l.refusal
}

func (f *legacyFace) openListen(key string, filter framing.Filter) (*upstreamListen, error) {
	f.listens.mu.Lock()
	defer f.listens.mu.Unlock()
	switch l := f.listens.open[key]; {
	case l != nil:
		return l, nil
	case len(f.listens.open) >= maxUpstreamListens:
		return nil, framing.Overloaded("this session has %d subscriptions; end some first", maxUpstreamListens)
	}
	ctx, stop := context.WithCancelCause(f.life)
	l := &upstreamListen{stop: stop, ready: make(chan struct{})}
	f.listens.open[key] = l
	return l, f.life.Go(func() { f.keepListening(ctx, l, filter) })
}

// keepListening listens until ctx ends. A legacy client cannot be told that a subscription
// has ended, so one that the server ends is opened again.
func (f *legacyFace) keepListening(ctx context.Context, l *upstreamListen, filter framing.Filter) {
	listener := bridge.OnTell(bridge.Nobody, func(n framing.Message) {
		switch {
		case n.Method() != framing.Acknowledged:
			f.unsolicited.Tell(n.WithoutMeta(framing.MetaSubscription))
		case wait.IsClosed(l.ready): // the first attempt failed, and any list may have changed since
			for _, list := range framing.ParseFilter(n.Get("notifications")).Lists {
				f.unsolicited.Tell(framing.ListChanged(list))
			}
		case len(framing.ParseFilter(n.Get("notifications")).URIs) < len(filter.URIs):
			l.settle(errNoUpdates)
		default:
			l.settle(nil)
		}
	})
	req := f.agreed().toModern(framing.NewRequest(framing.Listen, framing.Object("notifications", filter.JSON())))
	listen := bridge.LastingListen{Request: req.WithMeta(framing.MetaLogLevel, ""), Send: f.server.Call}
	listen.IsFinal = func(resp framing.Message, err error, acknowledged bool) bool {
		_, err = framing.Result(resp, err)
		l.settle(err)
		return resp.IsError() && l.refusal != nil && !acknowledged
	}
	_, _ = listen.Run(ctx, listener) // l has the first outcome, and there is no request to fail with a later one
}
