// Package oauth is the client side of MCP authorization, as an
// http.RoundTripper that gets, keeps and refreshes tokens.
//
// Start at Transport.RoundTrip. When the server refuses a request, renew.go
// tries the cheapest remedy first: a token that another process has stored, a
// refresh (refresh.go), and only then a login (login.go).
// Processes share nothing but the store (store.go), and any of them may be
// killed at any moment. entry.go says which of them share a sign-in, and
// secret.go where a client secret may go.
package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/origin"
	"mcp-bridge/internal/wait"
)

const (
	maxRenewals = 5 // for one request: room for a stored token, a refresh, a login and the step-ups
	maxStepUps  = 2
	closeGrace  = 2 * time.Second
)

var errStopped = errors.New("the server wants a sign-in, and the bridge stopped before that was done")

// A Transport signs requests to one MCP server. It is safe for concurrent use.
// A request with a body needs GetBody, since a refused one is sent again.
type Transport struct {
	cfg     Config
	store   *tokenStore
	client  *http.Client               // for sign-in requests, which go where metadata says
	open    func(address string) error // shows a page to the user
	started time.Time                  // a login that failed before this does not hold back a new one

	token       atomic.Pointer[token] // never nil
	triedLogin  atomic.Bool           // a login that involves a person has begun; see mayLogIn
	loginFailed atomic.Bool           // the last such login failed

	life        context.Context // the context of all work; Close ends it
	endLife     context.CancelFunc
	logins      context.Context // the context of work that waits for a person; StopLogins ends it
	cancelLogin context.CancelCauseFunc

	renewals singleflight.Group
	renewing *wait.Group // the renewals under way, so that Close can wait for them
}

// A token is the part of a grant that is needed to sign a request.
type token struct {
	value    string    // empty when there is none
	header   []string  // the Authorization header, made once
	renewAt  time.Time // when to look in the store, and refresh; zero for never
	issued   time.Time
	signedIn time.Time // the time of the login that it stems from
	// accepted is set once the server has served a request with a token from the same login.
	accepted atomic.Bool
	// loginInVain is set when the server answers 401 straight after the login that this
	// token stems from. Another login for that request would end the same way.
	loginInVain atomic.Bool
	// noProbe is set when server/discover is refused even with this newly issued
	// token, so that the next probe does not replace it again.
	noProbe atomic.Bool
	// noStream is set when the listening stream is refused even with this
	// newly issued token, so that reconnecting does not refresh for ever.
	noStream atomic.Bool
}

func newToken(value string) *token {
	return &token{value: value, header: []string{"Bearer " + value}}
}

// useless reports whether the server has only ever refused the tokens of this login.
func (tok *token) useless() bool { return tok.loginInVain.Load() && !tok.accepted.Load() }

func (tok *token) due(now time.Time) bool {
	return !tok.renewAt.IsZero() && !now.Before(tok.renewAt)
}

// New returns a Transport. It touches neither the store nor the network.
func New(cfg Config) *Transport {
	cfg.Grant = cmp.Or(cfg.Grant, Browser)
	cfg.CallbackHost = cmp.Or(cfg.CallbackHost, "127.0.0.1")
	t := &Transport{cfg: cfg, store: newStore(&cfg), client: newSignInClient(&cfg), open: cfg.openBrowser, started: time.Now()}
	t.renewing = wait.NewGroup(context.Background())
	t.life, t.endLife = context.WithCancel(context.Background())
	t.logins, t.cancelLogin = context.WithCancelCause(t.life)
	first := &token{}
	if cfg.checkPlainHTTP() == nil {
		first.renewAt = t.started // the first request looks for a stored token
	}
	t.token.Store(first)
	return t
}

// StopLogins ends any login under way and refuses new ones. Tokens are still
// sent and refreshed, and another process can finish a login that was begun.
func (t *Transport) StopLogins() { t.cancelLogin(errStopped) }

// Close stops all work and waits for it. A refresh gets closeGrace to finish, because its answer may
// hold the only refresh token that still works.
func (t *Transport) Close() {
	t.StopLogins()
	defer time.AfterFunc(closeGrace, t.endLife).Stop()
	t.renewing.Close(errStopped)
	t.endLife()
}

// RoundTrip sends req with the token, and again with a better one if the
// server refuses it. A failure to sign in has the outcome NotRun.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if !origin.Same(req.URL, t.cfg.Server) {
		return t.cfg.Base.RoundTrip(req)
	}
	began := time.Now()
	tok, err := t.currentToken(req.Context(), began)
	if err != nil {
		if req.Body != nil {
			req.Body.Close()
		}
		return nil, signInError(err)
	}
	body := req.Body
	for renewals, stepUps := 0, 0; ; renewals++ {
		resp, err := t.cfg.Base.RoundTrip(signed(req, body, tok))
		if err != nil {
			return nil, err
		}
		if resp.StatusCode/100 == 2 {
			tok.accepted.Store(true)
		}
		if !t.wantsBetterToken(resp) {
			return resp, nil
		}
		if isListening(req) && (tok.noStream.Load() || !tok.issued.Before(began)) {
			tok.noStream.Store(true)
			return resp, nil
		}
		n := t.describeRefusal(req, resp, tok, began)
		if n.status == http.StatusUnauthorized && !tok.signedIn.Before(began) {
			tok.loginInVain.Store(true)
		}
		if n.probe && n.status == http.StatusUnauthorized && (n.renewed || tok.noProbe.Load()) {
			tok.noProbe.Store(true)
			return resp, nil
		}
		resp.Body.Close()
		if n.status == http.StatusForbidden {
			stepUps++
		}
		if renewals == maxRenewals || stepUps > maxStepUps {
			return nil, signInError(fmt.Errorf("the server still answers %d after %d new tokens", n.status, renewals))
		}
		tok, err = t.renew(req.Context(), n)
		if err != nil {
			return nil, signInError(err)
		}
		body, err = rewind(req)
		if err != nil {
			return nil, signInError(err)
		}
	}
}

func (t *Transport) currentToken(ctx context.Context, now time.Time) (*token, error) {
	tok := t.token.Load()
	if tok.due(now) {
		return t.renew(ctx, renewalCause{stale: tok})
	}
	return tok, nil
}

// signed returns req with the given body and token. It shares what it does
// not change.
func signed(req *http.Request, body io.ReadCloser, tok *token) *http.Request {
	out := *req
	out.Body = body
	if tok.value != "" {
		out.Header = make(http.Header, len(req.Header)+1)
		maps.Copy(out.Header, req.Header)
		out.Header["Authorization"] = tok.header
	}
	return &out
}

func rewind(req *http.Request) (io.ReadCloser, error) {
	if req.Body == nil || req.Body == http.NoBody {
		return req.Body, nil
	}
	if req.GetBody == nil {
		return nil, errors.New("the request cannot be sent again: it has no GetBody")
	}
	return req.GetBody()
}

func (t *Transport) wantsBetterToken(resp *http.Response) bool {
	if resp.StatusCode == http.StatusForbidden {
		return t.cfg.TokenCommand == "" && parseChallenge(resp.Header).problem == "insufficient_scope"
	}
	return resp.StatusCode == http.StatusUnauthorized
}

// describeRefusal describes the refusal of a request that was first sent at began.
func (t *Transport) describeRefusal(req *http.Request, resp *http.Response, tok *token, began time.Time) renewalCause {
	return renewalCause{
		stale:     tok,
		status:    resp.StatusCode,
		challenge: parseChallenge(resp.Header),
		renewed:   !tok.issued.Before(began),
		mayLogIn:  t.mayLogIn(req, tok),
		probe:     req.Header.Get(framing.HeaderMethod) == framing.Discover,
	}
}

// mayLogIn reports whether req may open a browser tab for a login. The DELETE that closes a session may not.
// A listening stream reconnects by itself with nobody waiting, so it may begin only the first login, and
// only if it had no token. A handshake is replayed automatically too, so it does not repeat a failed login.
func (t *Transport) mayLogIn(req *http.Request, tok *token) bool {
	switch {
	case bridge.IsUnattended(req.Context()):
		return false
	case isListening(req):
		return tok.value == "" && !t.triedLogin.Load()
	case req.Method == http.MethodGet, req.Header.Get("Mcp-Method") == "initialize":
		return !t.loginFailed.Load()
	}
	return req.Method != http.MethodDelete
}

// isListening reports whether req opens a listening stream, in either era. A GET outside a
// conversation does not: it opens HTTP+SSE.
func isListening(req *http.Request) bool {
	return req.Header.Get("Mcp-Method") == "subscriptions/listen" || req.Method == http.MethodGet &&
		(req.Header.Get("Mcp-Session-Id") != "" || req.Header.Get("Mcp-Protocol-Version") != "")
}
