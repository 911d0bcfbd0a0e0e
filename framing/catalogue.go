package framing

import (
	"fmt"
	"slices"
)

// A Catalogue is a kind of definition that a server lists, each with a name and an inputSchema.
// Its value is the key of the list in a page.
type Catalogue string

// The catalogues. Events are those of the events extension.
const (
	Tools  Catalogue = "tools"
	Events Catalogue = "events"
)

// Methods of the events extension, beside StreamEvents.
const (
	ListEvents        = "events/list"
	PollEvents        = "events/poll"
	SubscribeEvents   = "events/subscribe"
	UnsubscribeEvents = "events/unsubscribe"
)

// maxPages stops a server whose cursors never end.
const maxPages = 1000

// Catalogue returns the catalogue that defines the tool or event type which the request m names, or ""
// if m names none.
func (m Message) Catalogue() Catalogue {
	switch m.Method() {
	case CallTool:
		return Tools
	case PollEvents, StreamEvents, SubscribeEvents, UnsubscribeEvents:
		return Events
	}
	return ""
}

// lists returns the catalogue that the request m asks for a page of, or "".
func (m Message) lists() Catalogue {
	switch m.Method() {
	case ListTools:
		return Tools
	case ListEvents:
		return Events
	}
	return ""
}

// ListAll fetches every page of c through call, and returns the definitions. Its requests carry the
// protocol version, client info and capabilities of req.
func (c Catalogue) ListAll(req Message, call func(list Message) (Message, error)) ([]JSON, error) {
	list := NewRequest(string(c)+"/list", "{}")
	for _, key := range []string{MetaVersion, MetaClient, MetaCapabilities} {
		list = list.WithMeta(key, req.Meta(key))
	}
	var definitions []JSON
	followed := map[JSON]bool{}
	for range maxPages {
		page, err := Result(call(list))
		if err != nil {
			return nil, fmt.Errorf("list the server's %s: %w", c, err)
		}
		definitions = slices.AppendSeq(definitions, page.Get(string(c)).Items())
		cursor := page.Get("nextCursor")
		if cursor.Text() == "" {
			return definitions, nil
		}
		if followed[cursor] {
			return nil, fmt.Errorf("the server's list of %s goes in a circle: it gave the same nextCursor twice", c)
		}
		followed[cursor] = true
		list = list.With("cursor", cursor)
	}
	return nil, fmt.Errorf("the server's list of %s has more than %d pages", c, maxPages)
}
