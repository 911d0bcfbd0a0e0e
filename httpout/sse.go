package httpout

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/origin"
)

const endpointWithin = 5 * time.Second

// suggestsSSE reports whether the failure of initialize may come from a server on the 2024-11-05
// transport. The specification names 400, 404 and 405, but web frameworks answer a POST to a GET route
// in other ways too: with another 4xx, a 500, a page, or the stream itself.
func suggestsSSE(err error) bool {
	r, refused := errors.AsType[refusal](err)
	if !refused {
		return err != nil && framing.OutcomeOf(err) == framing.Rejected
	}
	switch r.rpc.Code() { // how a modern server refuses
	case framing.CodeHeaderMismatch, framing.CodeMissingCapability, framing.CodeUnsupportedVersion:
		return false
	case framing.CodeMethodNotFound:
		return r.StatusCode == http.StatusMethodNotAllowed || !r.rpc.ID().IsSet()
	}
	return r.aboutMessage() || r.StatusCode == http.StatusInternalServerError || r.StatusCode == http.StatusNotImplemented
}

// openSSE tries HTTP+SSE, where one GET stream carries all that the server says, and an
// early event names the URL to POST to. It reports false if the server has no such stream.
func (c *conn) openSSE(opening context.Context) (opened bool, err error) {
	ctx, hangUp := context.WithCancel(bridge.OnBehalfOf(opening, c.link.Life()))
	defer context.AfterFunc(opening, hangUp)()
	resp, err := c.get(ctx, cursor{})
	if err != nil {
		hangUp()
		return false, err
	}
	events := framing.NewEventReader(resp.Body, c.remote.MaxMessage)
	release := func() {
		hangUp()
		_ = resp.Body.Close()
		events.Release()
	}
	var endpoint *url.URL
	if resp.StatusCode == http.StatusOK && isEventStream(resp) {
		timeout := time.AfterFunc(endpointWithin, hangUp)
		endpoint, err = c.readEndpoint(events, resp.Request.URL)
		timeout.Stop()
	} else if resp.StatusCode == http.StatusUnauthorized || resp.StatusCode == http.StatusForbidden {
		err = c.failure(c.readRefusal(resp))
	}
	if endpoint == nil {
		release()
		return false, err
	}
	c.update(func(s *legacyState) { s.endpoint = endpoint })
	known := c.remote.usesSSE.Swap(true)
	if !known {
		c.remote.Log.Warn("this server uses the HTTP+SSE transport, which is deprecated; see whether it has a Streamable HTTP URL")
	}
	c.startReader(func() {
		defer release()
		err := c.deliverEvents(events, nil)
		c.link.End(err)
	})
	return true, nil
}

func (c *conn) readEndpoint(events *framing.EventReader, stream *url.URL) (*url.URL, error) {
	event, err := events.Next()
	for err == nil && event.Type != "endpoint" { // some open with a ping or a greeting
		event, err = events.Next()
	}
	if err != nil {
		return nil, nil // not this transport
	}
	endpoint, err := stream.Parse(strings.TrimSpace(event.Data))
	if err != nil {
		return nil, unavailable("%s named an HTTP+SSE endpoint that is no URL", c.remote.origin)
	}
	if other := origin.Of(endpoint); other != c.remote.origin {
		return nil, unavailable("refused the HTTP+SSE endpoint on %q, which is another origin than %s", other, c.remote.origin)
	}
	return endpoint, nil
}
