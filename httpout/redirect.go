package httpout

import (
	"net/http"
	"net/url"
	"strings"

	"mcp-bridge/framing"
	"mcp-bridge/internal/origin"
	"mcp-bridge/internal/secret"
)

const maxRedirects = 5

// checkRedirect allows a redirect only if it keeps the request's body and stays on the server's
// origin, so that credentials go nowhere else.
func (r *Remote) checkRedirect(resp *http.Response, target *url.URL, earlier int) error {
	status := resp.StatusCode
	keepsBody := status == http.StatusTemporaryRedirect || status == http.StatusPermanentRedirect
	permanent := status == http.StatusMovedPermanently || status == http.StatusPermanentRedirect
	var reason string
	switch {
	case origin.Of(target) != r.origin:
		reason = "which is another origin"
	case !keepsBody && resp.Request.Method != http.MethodGet:
		reason = "which would lose the request's body"
	case earlier == maxRedirects:
		reason = "after five others"
	default:
		return nil
	}

	// The error shows the target's path only if the redirect is permanent or leads to the same endpoint. Any
	// other target may be a sign-in page or a link to a single result, and its path is then a secret.
	place := origin.Of(target)
	hint := "that address seems to be for this one request; check the URL and the credentials, and that the server answers a POST itself"
	if permanent || sameEndpoint(target, resp.Request.URL) {
		place += secret.Mask(target.EscapedPath(), r.secrets()...)
		hint = "if you trust it, use that URL, or the same path on " + r.origin
	}
	const refused = "refused to follow a redirect (HTTP %d) to %s, %s"
	if !keepsBody && !permanent { // 302 and 303 are also how a server points to the result of its work
		return unavailable(refused+"; the call may have run", status, place, reason).WithHint("%s", hint)
	}
	return unavailable(refused, status, place, reason).WithHint("%s", hint).WithOutcome(framing.NotRun)
}

// sameEndpoint reports whether a and b differ at most in their origin and a last slash.
func sameEndpoint(a, b *url.URL) bool {
	return strings.TrimSuffix(a.Path, "/") == strings.TrimSuffix(b.Path, "/") && a.RawQuery == b.RawQuery
}
