package guard

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"mcp-bridge/bridge"
	"mcp-bridge/bridge/era"
	"mcp-bridge/bridge/guard/schema"
	"mcp-bridge/framing"
	"mcp-bridge/internal/bounded"
	"mcp-bridge/internal/wait"
)

// A list of tools is cached for as long as the server says, within these bounds. The lower bound keeps
// a burst of calls from each fetching the list.
const (
	minListAge   = time.Second
	maxListAge   = time.Minute
	maxListBytes = 64 << 20
)

// A tool is a definition from the server, with what guards work out from it on first need.
type tool struct {
	name          string
	definition    framing.JSON
	canonical     func() framing.JSON            // the same for clients of both eras
	input, output func() (*schema.Schema, error) // nil if the tool declares none
}

func newTool(definition framing.JSON) *tool {
	compile := func(key string) func() (*schema.Schema, error) {
		return sync.OnceValues(func() (*schema.Schema, error) {
			if text := definition.Get(key); text.IsSet() {
				return schema.Compile(text)
			}
			return nil, nil
		})
	}
	return &tool{
		name: definition.Get("name").Text(), definition: definition,
		canonical: sync.OnceValue(func() framing.JSON { return era.LegacyTool(definition).Canonical() }),
		input:     compile("inputSchema"), output: compile("outputSchema"),
	}
}

// A catalogue knows the server's tools, as each kind of client would see them listed.
type catalogue struct {
	lists     *bounded.Map[bounded.Key, *toolList] // by identity, client and capabilities
	listings  singleflight.Group                   // those under way
	changes   atomic.Int64                         // a list from before the last change is stale
	announces atomic.Bool                          // a legacy server has promised to tell of changes
	forgotten *atomic.Int64                        // the changes that concern all catalogues
}

type toolList struct {
	tools   map[string]*tool // nil for a name with two definitions
	changes int64            // the catalogue's count when the listing began
	expires time.Time
}

func newCatalogue(forgotten *atomic.Int64) *catalogue {
	return &catalogue{lists: bounded.New[bounded.Key, *toolList](maxListAge, maxListBytes), forgotten: forgotten}
}

// changeCount returns a counter that goes up whenever the tools may have changed.
func (cat *catalogue) changeCount() int64 { return cat.changes.Load() + cat.forgotten.Load() }

// watch wraps caller so that the catalogue also sees each notification that the tools have changed.
func (cat *catalogue) watch(caller bridge.Caller) bridge.Caller {
	return bridge.OnTell(caller, func(n framing.Message) {
		if n.Method() == framing.ToolsChanged {
			cat.changes.Add(1)
		}
		caller.Tell(n)
	})
}

// find returns the tool that c names, from a list that is fresh enough.
func (cat *catalogue) find(ctx context.Context, c *call) (*tool, error) {
	name := toolName(c.req)
	client := bounded.KeyOf(bridge.Identity(ctx), string(c.req.Meta(framing.MetaClient)), string(c.req.Meta(framing.MetaCapabilities)))
	list, ok := cat.lists.Get(client)
	if !ok || list.tools[name] == nil || cat.isStale(list) {
		fresh, err := cat.refresh(ctx, c.pipeline, c.req, client)
		if err != nil {
			return nil, err
		}
		list = fresh
	}
	t, listed := list.tools[name]
	if !listed {
		return nil, refusal("the server lists no tool %.200q", name)
	}
	if t == nil {
		return nil, refusal("the server lists two different tools as %.200q", name)
	}
	return t, nil
}

func (cat *catalogue) isStale(list *toolList) bool {
	return list.changes != cat.changeCount() || time.Until(list.expires) < 0
}

// refresh fetches the list once for all callers that wait for it. The listing's goroutine belongs to none of
// them, since any may leave first. It ends with its answer, at a timeout, or when the server does.
func (cat *catalogue) refresh(ctx context.Context, p *pipeline, req framing.Message, client bounded.Key) (*toolList, error) {
	changes := cat.changeCount()
	id := fmt.Sprint(client, changes)
	list, err := wait.Share(ctx, &cat.listings, id, func() (*toolList, error) {
		definitions, stalest, err := p.listTools(context.WithoutCancel(ctx), nil, req)
		if err != nil {
			return nil, err
		}
		return cat.keep(client, changes, definitions, stalest.Get("ttlMs").Int()), nil
	})
	if ctx.Err() != nil {
		cat.listings.Forget(id) // it may be stuck, so the next call asks anew
	}
	return list, err
}

func (cat *catalogue) keep(client bounded.Key, changes int64, definitions []framing.JSON, ttlMs int64) *toolList {
	list, size := &toolList{tools: map[string]*tool{}, changes: changes}, 0
	for _, definition := range definitions {
		t := newTool(definition)
		if other, repeated := list.tools[t.name]; repeated && (other == nil || other.definition != definition) {
			list.tools[t.name] = nil
		} else {
			list.tools[t.name] = t
		}
		size += len(definition)
	}
	age := time.Duration(min(ttlMs, maxListAge.Milliseconds())) * time.Millisecond
	if cat.announces.Load() {
		age = maxListAge
	}
	list.expires = time.Now().Add(max(age, minListAge))
	cat.lists.Put(client, list, size)
	// A session can outlast its client by far, and must not hold a list all that time.
	time.AfterFunc(maxListAge, cat.lists.DropExpired)
	return list
}

// listTools lists the tools through steps, as the client of req would. It returns the tools of all
// pages, and the page that expires first.
func (p *pipeline) listTools(ctx context.Context, steps []step, req framing.Message) (tools []framing.JSON, stalest framing.Message, err error) {
	tools, err = framing.Tools.ListAll(req, func(list framing.Message) (framing.Message, error) {
		page, err := p.run(ctx, steps, list, bridge.Nobody)
		if !stalest.IsResponse() || page.IsError() || page.Get("ttlMs").Int() < stalest.Get("ttlMs").Int() {
			stalest = page
		}
		return page, err
	})
	return tools, stalest, err
}

// asOnePage turns a page into the whole answer to req.
func asOnePage(req, page framing.Message, tools ...framing.JSON) framing.Message {
	if !page.IsError() {
		page = page.With("tools", framing.Array(tools...), "nextCursor", "")
	}
	return page.WithID(req.ID())
}
