package era

import (
	"context"
	"slices"
	"sync"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
)

const (
	// listsWithin is how long notifications/initialized waits for the first acknowledgement.
	listsWithin = 2 * time.Second

	// endEcho is how long to look for a response to a cancelled listen.
	endEcho = 100 * time.Millisecond
)

var errUnsubscribed = framing.Errorf(framing.CodeUnavailable, "the client unsubscribed")

// feeds are the listens that bring a legacy client its change notifications: one for the
// lists, and one for each resource. That way a change to one leaves no gap in the others.
type feeds struct {
	mu   sync.Mutex
	open map[string]*feed // by URI; "" is the lists
}

type feed struct {
	stop     context.CancelCauseFunc
	ready    chan struct{} // closed on the first acknowledgement or failure
	refusal  error
	done     chan struct{}
	answered bool // the server responded after the listen was cancelled
}

func (c *legacyClient) watchLists(ctx context.Context) {
	var filter framing.JSON
	for _, list := range framing.Lists {
		if c.agreed().serverCapabilities.Get(list, "listChanged") == "true" {
			filter = filter.With(list+"ListChanged", "true")
		}
	}
	if filter != "" {
		ctx, cancel := context.WithTimeout(ctx, listsWithin)
		defer cancel()
		_ = c.watch(ctx, "", filter) // the feed goes on trying, and there is no request to fail
	}
}

func (c *legacyClient) subscribe(ctx context.Context, uri framing.JSON) error {
	if uri.Text() == "" {
		return framing.Errorf(framing.CodeInvalidParams, `resources/subscribe needs a "uri"`)
	}
	err := c.watch(ctx, uri.Text(), framing.Object("resourceSubscriptions", framing.Array(uri)))
	if err != nil {
		c.unsubscribe(ctx, uri)
	}
	return err
}

func (c *legacyClient) unsubscribe(ctx context.Context, uri framing.JSON) {
	// The Go SDK's stdio servers forget all list subscriptions when any listen ends. They
	// also respond to a cancelled listen, as others do not, which tells when to renew.
	if uri.Text() != "" && c.unwatch(uri.Text()) && c.own != nil && c.unwatch("") {
		c.watchLists(ctx)
	}
}

// watch opens the feed for key unless it is open, and waits for the server to agree.
func (c *legacyClient) watch(ctx context.Context, key string, filter framing.JSON) error {
	c.feeds.mu.Lock()
	f := c.feeds.open[key]
	if f == nil {
		f = &feed{ready: make(chan struct{}), done: make(chan struct{})}
		if c.feeds.open == nil {
			c.feeds.open = map[string]*feed{}
		}
		c.feeds.open[key] = f
		var life context.Context
		life, f.stop = context.WithCancelCause(c.life)
		go c.run(life, f, filter)
	}
	c.feeds.mu.Unlock()
	select {
	case <-f.ready:
		return f.refusal
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// unwatch ends a feed, and reports whether the server responded to that.
func (c *legacyClient) unwatch(key string) bool {
	c.feeds.mu.Lock()
	f := c.feeds.open[key]
	delete(c.feeds.open, key)
	c.feeds.mu.Unlock()
	if f == nil {
		return false
	}
	f.stop(bridge.Linger{Cause: errUnsubscribed, For: endEcho})
	<-f.done
	return f.answered
}

// run listens until the feed is stopped. A legacy client cannot be told that a
// subscription has ended, so one that the server ends is opened again.
func (c *legacyClient) run(ctx context.Context, f *feed, filter framing.JSON) {
	defer close(f.done)
	var once sync.Once
	settle := func(refusal error) { once.Do(func() { f.refusal = refusal; close(f.ready) }) }
	listener := bridge.OnTell(bridge.Nobody, func(n framing.Message) {
		if n.Method() != framing.Acknowledged {
			c.home.Tell(withoutMeta(n, framing.MetaSubscription))
		} else if filter.Get("resourceSubscriptions") != "" && len(slices.Collect(n.Get("notifications", "resourceSubscriptions").Items())) == 0 {
			settle(framing.Errorf(framing.CodeMethodNotFound, "the server sends no updates for this resource"))
		} else {
			settle(nil)
		}
	})
	listen := c.agreed().toModern(framing.NewRequest(framing.Listen, framing.Object("notifications", filter))).WithMeta(framing.MetaLogLevel, "")
	bridge.Persist(ctx, func() bool {
		resp, err := bridge.Result(bridge.KeepListening(c.server).Call(ctx, listen, listener))
		f.answered = ctx.Err() != nil && resp.IsResponse()
		settle(err)
		return ctx.Err() != nil || resp.IsError() || bridge.IsClosed(c.Done())
	})
}
