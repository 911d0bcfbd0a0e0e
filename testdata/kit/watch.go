package kit

// Notifications that tests wait for.
const (
	Acknowledged = "notifications/subscriptions/acknowledged"
	ToolsChanged = "notifications/tools/list_changed"
	Updated      = "notifications/resources/updated"
	Progress     = "notifications/progress"
	Log          = "notifications/message"
	Cancelled    = "notifications/cancelled"
)

// Listen opens a subscriptions/listen with this filter, and waits for its acknowledgement.
func (c *Client) Listen(filter string) *Call {
	c.t.Helper()
	before := len(c.Seen(Acknowledged))
	call := c.Start("subscriptions/listen", `{"notifications":`+filter+`}`)
	c.Await(before+1, Acknowledged)
	return call
}

// Watch asks, in the manner of c's era, to hear of changes to the tools and to one resource.
func (b *Bridge) Watch(c *Client, uri string) {
	b.t.Helper()
	if c.Era == Modern {
		c.Listen(`{"toolsListChanged":true,"resourceSubscriptions":[` + Quote(uri) + `]}`)
		return
	}
	if c.Process == nil {
		b.HTTP.Stream(c)
	}
	Succeeded(b.t, c.Call("resources/subscribe", `{"uri":`+Quote(uri)+`}`))
}

// AwaitUpdate has the fixture announce a change to uri until c hears of one. It is for a
// subscription that is being restored, when nothing says that it is ready.
func (c *Client) AwaitUpdate(uri string) {
	c.t.Helper()
	before := len(c.Seen(Updated))
	Eventually(c.t, "an update of "+uri, func() bool {
		c.Tool("announce", `{"ms":50,"uri":`+Quote(uri)+`}`)
		return len(c.Seen(Updated)) > before
	})
}
