package httpout

import (
	"context"
	"net/http"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

const (
	// closeWithin is how long Close may take to send the last cancellations and the DELETE. A client's
	// SIGKILL may come a second after Close is called, and a new TLS connection takes three round
	// trips to its first reply.
	closeWithin = 900 * time.Millisecond

	// deleteDelay is how long the DELETE waits for the cancellations, which have no effect once the
	// session is deleted.
	deleteDelay = 250 * time.Millisecond

	cancelWithin = 10 * time.Second

	// cancelDelay is the least time between a request and its cancellation. The cancellation takes
	// another connection, and could otherwise arrive first.
	cancelDelay = 100 * time.Millisecond
)

var errClosed = unavailable("the conversation with the server was closed; the call may have run")

// Abandon implements bridge.Wire. It sends a cancellation only for a legacy request: a modern one has
// already been cancelled by hanging up.
func (c *conn) Abandon(x *bridge.Exchange, cancelled framing.Message) (sent bool) {
	if err, failed := x.Ticket.(error); failed && framing.DidNotRun(err) {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !x.Request.IsModern() && c.usable.Err() == nil {
		earlier, over := c.cancelsOver, make(chan struct{})
		c.cancelsOver = over
		go func() { // Close waits for it, through cancelsOver
			defer close(over)
			c.sendCancellation(x, cancelled)
			<-earlier
		}()
	}
	return true
}

func (c *conn) sendCancellation(x *bridge.Exchange, cancelled framing.Message) {
	ctx, cancel := context.WithTimeout(c.link.Life(), cancelWithin)
	defer cancel()
	if wait.Sleep(ctx, cancelDelay-time.Since(x.Began)) == nil {
		_ = c.Send(ctx, cancelled) // a cancellation may always come too late
	}
}

// awaitCancellations waits for the cancellations that are being sent. Each has a time limit.
func (c *conn) awaitCancellations() {
	c.mu.Lock()
	over := c.cancelsOver
	c.mu.Unlock()
	<-over
}

// startReader runs read, which must end with the link, in a goroutine that Close waits for.
func (c *conn) startReader(read func()) {
	if err := c.readers.Go(read); err != nil {
		read() // the link has ended, so read only cleans up
	}
}

// Close implements bridge.Conn. It ends the session at the server, if that is quick.
func (c *conn) Close() {
	c.closing.Do(func() {
		c.mu.Lock()
		hasSession := c.state.session != "" && c.usable.Err() == nil
		c.disable()
		cancelled := c.cancelsOver
		c.mu.Unlock()
		defer time.AfterFunc(closeWithin, c.end).Stop()
		if hasSession {
			wait.ClosedWithin(cancelled, deleteDelay)
			c.deleteSession()
		}
		<-cancelled
		c.end()
		c.readers.Close(errClosed)
	})
}

func (c *conn) end() { c.link.End(errClosed) }

func (c *conn) deleteSession() {
	resp, err := c.remote.sendOnce(c.traced(c.link.Life()), http.MethodDelete, c.remote.URL, c.header(c.legacy(), headerBoth), "")
	if err == nil {
		discard(resp)
	}
}
