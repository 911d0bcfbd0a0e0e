package httpout

// How servers say that they do not know our session. The table in internal/e2e/sdks_test.go has
// the words of each official SDK.

import (
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"

	"mcp-bridge/framing"
)

var errSessionLost = unavailable("the server does not know this session, also after a new handshake").WithOutcome(framing.NotRun)

// lostSession reports whether the server refused the session, and so did no work.
func (r refusal) lostSession(state legacyState) bool {
	if state.session == "" && state.endpoint == nil {
		return false
	}
	code, text := r.rpc.Code(), strings.ToLower(r.text)
	noSuchThing := r.StatusCode == http.StatusNotFound || r.StatusCode == http.StatusGone
	nowModern := code == framing.CodeUnsupportedVersion && r.rpc.Get("data", "supported") != "" ||
		strings.Contains(text, "supported versions: "+framing.ModernVersion)
	switch {
	case !noSuchThing && r.StatusCode != http.StatusBadRequest:
		return false
	case state.session != "" && nowModern:
		return true
	case r.rpc.ID().IsNumber():
		// An error that carries our request's id may be a tool's own, and be about some other kind of
		// session.
		return code != framing.CodeInvalidParams && sessionUnknown().MatchString(text)
	case strings.HasPrefix(text, "json rpc not handled"):
		return false // the Go SDK goes on to quote an unknown method, whose name may hold any word
	}
	return noSuchThing || strings.Contains(text, "session") || strings.Contains(text, "server not initialized")
}

var sessionUnknown = sync.OnceValue(func() *regexp.Regexp {
	const (
		before = `(invalid|unknown|expired|no valid)( or \w+)? (mcp.)?session`
		after  = `(the )?(mcp.)?session( id)?( \S+)? (is |has |was |has been )?(not found|not valid|invalid|unknown|expired|terminated)`
		header = `the mcp-session-id header is not supported`
	)
	return regexp.MustCompile(`^(bad request|not found)?\W*(` + before + `|` + after + `|` + header + `)`)
})

// mendLostSession turns the 401 with which the Rust SDK, before 0.17, refuses a lost session into the
// 404 that MCP asks for. That must happen below the sign-in, which would go looking for a token.
func mendLostSession(req *http.Request, resp *http.Response) {
	if resp.StatusCode != http.StatusUnauthorized || req.Header.Get(framing.HeaderSession) == "" || resp.Header.Get("Www-Authenticate") != "" {
		return
	}
	text := readErrorBody(resp)
	resp.Body = io.NopCloser(strings.NewReader(text))
	if strings.Contains(strings.ToLower(text), "session not found") {
		resp.StatusCode = http.StatusNotFound
	}
}
