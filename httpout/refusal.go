package httpout

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/secret"
)

const (
	maxRefusal    = 1 << 20
	refusalWithin = 5 * time.Second
)

// A refusal is a reply with an error status. takeRefusal or failure says what it means for a call.
type refusal struct {
	*http.Response
	rpc     framing.Message // the body, if that is a JSON-RPC error
	text    string          // the body's message; it may quote secrets, so only Error may show it
	secrets []string        // the secrets that the request carried
}

// readErrorBody reads as much of an error's body as arrives within refusalWithin, and closes it.
func readErrorBody(resp *http.Response) string {
	body := resp.Body
	defer body.Close()
	defer time.AfterFunc(refusalWithin, func() { _ = body.Close() }).Stop()
	text, _ := io.ReadAll(io.LimitReader(body, maxRefusal)) // the status is enough
	return string(text)
}

func (c *conn) readRefusal(resp *http.Response) refusal {
	r := refusal{Response: resp, text: readErrorBody(resp)}
	m, err := framing.Parse(r.text)
	switch {
	case err == nil && m.IsError():
		r.rpc, r.text = m, m.Get("message").Text()
	case strings.Contains(resp.Header.Get("Content-Type"), "html"):
		r.text = ""
	case json.Valid([]byte(r.text)): // the Java SDK sends a whole exception, whose message comes last
		r.text = cmp.Or(framing.JSON(strings.TrimSpace(r.text)).Get("message").Text(), r.text)
	}
	r.secrets = slices.Concat(c.remote.secrets(), resp.Request.Header["Authorization"], resp.Request.Header["Cookie"])
	return r
}

// secrets returns the values of our headers, and what may be a key in the URL.
func (r *Remote) secrets() []string {
	secrets := secret.InURL(r.URL)
	for name, values := range r.Header {
		if name != "User-Agent" {
			secrets = append(secrets, values...)
		}
	}
	return secrets
}

func (r refusal) Error() string {
	status := fmt.Sprintf("HTTP %d %s", r.StatusCode, http.StatusText(r.StatusCode))
	if text := strings.TrimSpace(r.text); text != "" {
		return fmt.Sprintf("%s: %.300q", status, secret.Mask(text, r.secrets...))
	}
	return status
}

// aboutMessage reports whether the status is about what was sent, not about access or the
// server's health.
func (r refusal) aboutMessage() bool {
	switch r.StatusCode {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusProxyAuthRequired, http.StatusRequestTimeout, http.StatusTooManyRequests:
		return false
	}
	return 400 <= r.StatusCode && r.StatusCode < 500
}

// takeRefusal settles x with the server's own JSON-RPC error, or returns ours.
func (c *conn) takeRefusal(x *bridge.Exchange, r refusal) error {
	state, method := c.legacy(), x.Request.Method()
	// A 5xx in answer to an opening message is not passed on, or it would be taken as evidence of the
	// server's era.
	opening := method == framing.Initialize || method == framing.Discover
	if r.rpc.IsError() && !r.lostSession(state) && (r.aboutMessage() || r.StatusCode >= 500 && !opening) {
		c.link.Deliver(r.rpc.WithID(x.Request.ID()), x)
		return nil
	}
	return c.failure(r)
}

// failure returns the bridge's own error for a refusal. If the refusal says that the session is lost,
// failure also ends the conversation.
func (c *conn) failure(r refusal) error {
	if r.lostSession(c.legacy()) {
		c.disable()
		return errSessionLost
	}
	answered := func(advice string) *framing.Error { return unavailable("%s answered %s%s", c.remote.origin, r, advice) }
	switch status := r.StatusCode; {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return answered("").AsDenied().
			WithHint("check the credentials; a token goes in as --header 'Authorization: Bearer ${TOKEN}'")
	case status == http.StatusTooManyRequests && retryAfter(r.Response) > 0:
		return answered(fmt.Sprintf("; the call did not run, try again in %v", retryAfter(r.Response).Round(time.Second))).WithOutcome(framing.NotRun)
	case status == http.StatusTooManyRequests:
		return answered("; the call did not run, try again later").WithOutcome(framing.NotRun)
	case status == http.StatusProxyAuthRequired:
		return answered("").WithOutcome(framing.NotRun).WithHint(proxyHint)
	case status >= 500:
		return answered("; the call may have run, so it was not sent again")
	case status == http.StatusNotFound || status == http.StatusMethodNotAllowed:
		return answered("").WithOutcome(framing.Rejected).WithHint("check that the URL is the server's MCP endpoint, which often ends in /mcp")
	case r.aboutMessage():
		return answered("").WithOutcome(framing.Rejected)
	}
	return answered("")
}
