package httpout

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

const (
	maxReadAtOnce  = 256 << 10
	drainWithin    = time.Second
	maxIdleResumes = 3 // how many resumptions in a row may bring no new event
)

func isEventStream(resp *http.Response) bool {
	return strings.HasPrefix(strings.ToLower(resp.Header.Get("Content-Type")), "text/event-stream")
}

// readReply reads resp until x has its response. If resp is a stream that is still open then,
// readReply returns it for the caller to drain.
func (c *conn) readReply(ctx context.Context, x *bridge.Exchange, resp *http.Response) (*http.Response, error) {
	switch {
	case resp.StatusCode >= 300:
		return nil, c.readRefusal(resp)
	case c.legacy().endpoint != nil:
		return resp, nil // the response comes on the one stream of HTTP+SSE
	case isEventStream(resp):
		return c.readStream(ctx, x, resp)
	}
	defer resp.Body.Close()
	if resp.ContentLength > int64(c.remote.MaxMessage) {
		return nil, framing.BadResponse(framing.TooLarge(c.remote.MaxMessage, "--max-message"))
	}
	size := resp.ContentLength
	if size > maxReadAtOnce {
		size = -1 // a large body may be paced, so it takes memory only as it is read
	}
	body, err := framing.ReadBody(resp.Body, size, c.remote.MaxMessage, "--max-message")
	if bad, ok := errors.AsType[*framing.BadMessage](err); ok {
		return nil, framing.BadResponse(bad)
	} else if err != nil {
		return nil, c.remote.broken(err)
	}
	c.link.Receive(body, x)
	if x.Settled() {
		return nil, nil
	}
	if ended := c.legacy().streamEnded; ended != nil && resp.StatusCode == http.StatusAccepted && !x.Request.IsModern() {
		return nil, c.awaitOnStream(ctx, x, ended) // where the Ruby SDK used to put the response
	}
	return nil, unavailable("%s answered HTTP %d (%.60q, %d bytes) without a valid response to this request; the call may have run",
		c.remote.origin, resp.StatusCode, resp.Header.Get("Content-Type"), len(body)).
		WithHint("check that the URL is the server's MCP endpoint, which often ends in /mcp").
		WithOutcome(framing.Rejected)
}

// drain lets a server finish a stream, so that its connection can be used again.
func drain(resp *http.Response, hangUp func()) {
	defer hangUp()
	defer time.AfterFunc(drainWithin, hangUp).Stop()
	_, _ = io.Copy(io.Discard, resp.Body)
	_ = resp.Body.Close()
}

// discard drains a reply of which only the status matters. An event stream would not end soon, so it
// is closed instead.
func discard(resp *http.Response) {
	hangUp := func() { _ = resp.Body.Close() }
	if isEventStream(resp) && resp.StatusCode == http.StatusOK {
		hangUp()
		return
	}
	drain(resp, hangUp)
}

// A cursor is how far a stream has got, across the connections that carry it.
type cursor struct {
	lastID string        // of the last event read
	retry  time.Duration // the pause that the server asks for
}

// readStream follows a reply's events. A legacy stream with event ids is resumed by GET.
// The request itself is never sent again.
func (c *conn) readStream(ctx context.Context, x *bridge.Exchange, resp *http.Response) (*http.Response, error) {
	var at cursor
	for idle := 0; ; {
		before := at.lastID
		err := c.readEvents(resp, x, &at)
		if x.Settled() {
			return resp, nil
		}
		_ = resp.Body.Close()
		idle++
		if at.lastID != before || at.retry > 0 {
			idle = 0
		}
		resumable := failedInTransport(err) && !x.Request.IsModern() && at.lastID != ""
		if !resumable || idle > maxIdleResumes || ctx.Err() != nil {
			return nil, err
		}
		if err := wait.Sleep(ctx, max(at.retry, shortestPause<<idle)); err != nil {
			return nil, err
		}
		resp, err = c.get(ctx, at)
		if err == nil && (resp.StatusCode != http.StatusOK || !isEventStream(resp)) {
			err = errors.New("the server would not resume the stream: " + c.readRefusal(resp).Error())
		}
		if err != nil {
			return nil, c.remote.broken(err)
		}
	}
}

func (c *conn) get(ctx context.Context, at cursor) (*http.Response, error) {
	h := c.header(c.legacy(), headerEvents)
	if at.lastID != "" {
		h.Set("Last-Event-Id", at.lastID)
	}
	return c.remote.send(c.traced(ctx), http.MethodGet, c.remote.URL, h, "")
}

var errStreamEnded = errors.New("the stream ended")

// readEvents delivers events until the stream ends or via is settled. via may be nil. The error is
// worded for a call that was waiting on the stream.
func (c *conn) readEvents(resp *http.Response, via *bridge.Exchange, at *cursor) error {
	events := framing.NewEventReader(resp.Body, c.remote.MaxMessage)
	defer events.Release()
	events.LastID, events.Retry = at.lastID, at.retry
	defer func() { *at = cursor{events.LastID, events.Retry} }()
	return c.deliverEvents(events, via)
}

func (c *conn) deliverEvents(events *framing.EventReader, via *bridge.Exchange) error {
	for via == nil || !via.Settled() {
		event, err := events.Next()
		bad, tooLarge := errors.AsType[*framing.BadMessage](err)
		switch {
		case tooLarge:
			c.link.Reject(bad)
			if via != nil && !bad.Request && bad.ID == "" {
				return framing.BadResponse(bad) // most likely the response, so there is nothing to wait for
			}
		case errors.Is(err, io.EOF):
			return c.remote.broken(errStreamEnded)
		case err != nil:
			return c.remote.broken(err)
		case event.Type == "endpoint" && via != nil:
			return unavailable("%s opened an HTTP+SSE stream instead of answering", c.remote.origin).WithOutcome(framing.Rejected)
		case event.Type == "" || event.Type == "message":
			understood := c.link.Receive(event.Data, via)
			if !understood {
				c.remote.Log.Debug("ignored an event that is no JSON-RPC", "size", len(event.Data))
			}
		}
	}
	return nil
}
