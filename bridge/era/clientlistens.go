package era

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

const unsubscribeWithin = 5 * time.Second

var errListenLost = framing.Errorf(framing.CodeUnavailable, "the conversation with the server ended")

// clientListens passes a legacy server's change notifications to the modern listens that want them.
type clientListens struct {
	mu   sync.Mutex
	open map[*clientListen]bool

	subscribed map[string]int // listens for each URI; guarded by modernFace.setting
}

type clientListen struct {
	id     framing.JSON
	filter framing.Filter
	stream bridge.Relay // holds back what comes before the acknowledgement
}

// listen serves a modern listen for as long as the process lasts. The listen is then opened again on
// the next process.
func (f *modernFace) listen(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	if !req.Get("notifications").IsObject() {
		return framing.Message{}, framing.Errorf(framing.CodeInvalidParams, `subscriptions/listen needs a "notifications" object`)
	}
	l := &clientListen{id: req.ID(), filter: f.greeting.offered(framing.ParseFilter(req.Get("notifications")))}
	defer f.listens.add(l)()

	agreed := framing.Filter{Lists: l.filter.Lists}
	defer func() { f.unsubscribe(agreed.URIs) }()
	for _, uri := range l.filter.URIs {
		ok, err := f.subscribe(ctx, uri)
		if err != nil {
			return framing.Message{}, err
		}
		if ok {
			agreed.URIs = append(agreed.URIs, uri)
		}
	}
	caller.Reached(bridge.Sent)
	caller.Tell(framing.Acknowledgement(l.id, agreed))
	l.stream.Attach(caller)
	return framing.Message{}, cmp.Or[error](wait.For(ctx, f.Done()), errListenLost)
}

// offered returns the part of wanted that the server can announce.
func (g *greeting) offered(wanted framing.Filter) framing.Filter {
	changing := framing.ChangingLists(g.capabilities)
	wanted.Lists = slices.DeleteFunc(wanted.Lists, func(list string) bool { return !slices.Contains(changing, list) })
	if g.capabilities.Get("resources", "subscribe") != "true" {
		wanted.URIs = nil
	}
	return wanted
}

// subscribe counts one more listen for uri, and reports whether the server sends its updates.
func (f *modernFace) subscribe(ctx context.Context, uri string) (bool, error) {
	if f.setting.Acquire(ctx, 1) != nil {
		return false, context.Cause(ctx)
	}
	defer f.setting.Release(1)
	if f.listens.subscribed[uri] == 0 {
		resp, err := f.Conn.Call(ctx, framing.NewRequest(framing.Subscribe, framing.Object("uri", framing.Quote(uri))), f.unsolicited)
		if err != nil || resp.IsError() {
			return false, err
		}
	}
	f.listens.subscribed[uri]++
	return true, nil
}

func (f *modernFace) unsubscribe(uris []string) {
	ctx, cancel := context.WithTimeout(context.Background(), unsubscribeWithin)
	defer cancel()
	// Whatever fails here, the server only sends updates that go to nobody.
	if len(uris) == 0 || f.setting.Acquire(ctx, 1) != nil {
		return
	}
	defer f.setting.Release(1)
	for _, uri := range uris {
		f.listens.subscribed[uri]--
		if f.listens.subscribed[uri] == 0 {
			delete(f.listens.subscribed, uri)
			_, _ = f.Conn.Call(ctx, framing.NewRequest(framing.Unsubscribe, framing.Object("uri", framing.Quote(uri))), f.unsolicited)
		}
	}
}

func (ls *clientListens) add(l *clientListen) (remove func()) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.open[l] = true
	return func() {
		ls.mu.Lock()
		defer ls.mu.Unlock()
		delete(ls.open, l)
	}
}

// tell passes on a change to a list or a resource.
func (ls *clientListens) tell(n framing.Message) {
	list, uri := framing.ChangedList(n), n.Get("uri").Text()
	coversUpdate := func(subscribed string) bool { return list == "" && covers(subscribed, uri) }
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for l := range ls.open {
		if slices.Contains(l.filter.Lists, list) || slices.ContainsFunc(l.filter.URIs, coversUpdate) {
			l.stream.Tell(n.WithMeta(framing.MetaSubscription, l.id))
		}
	}
}

// covers reports whether uri is parent or a sub-resource of it. A server may send updates for either.
func covers(parent, uri string) bool {
	rest, ok := strings.CutPrefix(uri, strings.TrimSuffix(parent, "/"))
	return ok && (rest == "" || rest[0] == '/' || rest[0] == '#')
}
