package keep

// Under --lazy, this file fills a view from a process's answers, and compares it with each new process.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

// errToolsNotListed means that the tools could not be compared. It fails only tool calls, and the next
// request tries the comparison again.
var errToolsNotListed = errors.New("this call was not run, since the tool may have changed, and the server did not list its tools")

// learn stores in v the answer that p gave to a client. Only what a process says before it is used
// belongs in a record, since a tool call may add other tools.
func (c *Conversation) learn(ctx context.Context, v *view, p *process, req, resp framing.Message) {
	if v == nil || p.used.Load() {
		return
	}
	switch method := req.Method(); {
	case method == framing.Discover, method == framing.Initialize && !resp.IsError():
		v.beginOpening()
		v.keep(method, resp)
	case method == framing.SetLevel && resp.Code() == framing.CodeMethodNotFound:
		v.keep(method, resp)
	case !slices.Contains(listMethods, method) || !isPlainList(req) || req.Get("cursor").Text() != "" || !v.isOpening(method):
	case resp.Get("nextCursor").Text() == "":
		keepList(v, p, method, []framing.Message{resp})
	default: // the client may never ask for the other pages
		pages, _ := listPages(ctx, v, p, method) // if that fails there are none, and nothing is kept
		keepList(v, p, method, pages)
	}
}

func (v *view) beginOpening() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.openedAt, v.listed = time.Now(), nil
}

func (v *view) isOpening(method string) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.mayKeep(method)
}

// keepList stores a complete list, or the error that the server has no such list. An empty list of
// tools is not stored: the server may announce its tools later, and nothing would wake it to do so.
// Its process counts as used instead, so that it keeps running.
func keepList(v *view, p *process, method string, pages []framing.Message) {
	switch {
	case method == framing.ListTools && len(itemsOf(pages)) == 0:
		p.used.Store(true)
		v.keep(method)
	case len(pages) == 0, pages[len(pages)-1].IsError() && pages[0].Code() != framing.CodeMethodNotFound:
		v.keep(method)
	default:
		v.keep(method, pages...)
	}
}

// listPages fetches every page of a list from p, in the client's name. If the server answers with an
// error, that is the only page.
func listPages(ctx context.Context, v *view, p *process, method string) (pages []framing.Message, err error) {
	list := framing.Catalogue(strings.TrimSuffix(method, "/list"))
	_, err = list.ListAll(v.discover, func(req framing.Message) (framing.Message, error) {
		page, err := p.Call(ctx, req, bridge.Nobody)
		pages = append(pages, page)
		return page, err
	})
	if last := pages[len(pages)-1]; last.IsError() {
		return []framing.Message{last}, nil
	}
	if err != nil {
		return nil, err
	}
	return pages, nil
}

func itemsOf(pages []framing.Message) (items []framing.JSON) {
	for _, page := range pages {
		list := page.Get("tools").Or(page.Get("prompts")).Or(page.Get("resources")).Or(page.Get("resourceTemplates"))
		items = slices.AppendSeq(items, list.Items())
	}
	return items
}

// compare fetches from p the lists that v holds, and announces those that differ. It does so once for each
// process. It returns when the tools have been compared; no request needs to wait for the other lists.
func (c *Conversation) compare(caller context.Context, v *view, p *process) error {
	if v == nil || v.checked.Load() == int64(p.id) {
		return nil
	}
	_, err := wait.Share(caller, &v.checking, fmt.Sprint(p.id), func() (bool, error) {
		if v.checked.Load() == int64(p.id) {
			return true, nil
		}
		ctx, isUnused := bridge.OnBehalfOf(caller, c.life), !p.used.Load()
		if err := c.compareList(ctx, v, p, framing.ListTools, isUnused); err != nil {
			return false, err
		}
		v.checked.Store(int64(p.id))
		c.follow(v, p.version)
		_ = c.life.Go(func() { c.compareRest(ctx, v, p, isUnused) }) // Go fails only if the conversation is closed
		return true, nil
	})
	if err != nil {
		return framing.NotSent(err)
	}
	return nil
}

// compareRest compares everything but the tools. If it cannot fetch something, v keeps the old answer.
func (c *Conversation) compareRest(ctx context.Context, v *view, p *process, isUnused bool) {
	if p.greeting.IsResponse() {
		v.keep(framing.Initialize, p.greeting)
	}
	for _, method := range listMethods[1:] {
		_ = c.compareList(ctx, v, p, method, isUnused)
	}
	if v.kept(framing.Discover) == nil {
		return
	}
	if discovery, err := p.Call(ctx, v.discover, bridge.Nobody); err == nil {
		v.keep(framing.Discover, discovery)
	}
}

func (c *Conversation) compareList(ctx context.Context, v *view, p *process, method string, isUnused bool) error {
	shown := v.kept(method)
	if shown == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, replayWithin)
	defer cancel()
	pages, err := listPages(ctx, v, p, method)
	if err != nil {
		return err
	}
	if method == framing.ListTools && pages[0].IsError() && !shown[0].IsError() {
		return framing.Errorf(framing.CodeUnavailable, "%w: %.200s", errToolsNotListed, pages[0].Get("message").Text())
	}
	before, now := itemsOf(shown), itemsOf(pages)
	differs := !slices.Equal(before, now) && !pages[0].IsError()
	if method == framing.ListTools {
		for _, page := range pages {
			c.keeper.readOnly.learn(page.Get("tools"))
		}
	}
	if method == framing.ListTools && differs {
		v.noteChanges(before, now)
	}
	if isUnused {
		keepList(v, p, method, pages)
	}
	if differs {
		list, _, _ := strings.Cut(method, "/")
		c.announce(list)
	}
	return nil
}
