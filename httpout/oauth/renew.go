package oauth

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

// refreshPause is how long requests use the old token after an early refresh
// failed, so that they do not each wait for a token endpoint that is down.
const refreshPause = 30 * time.Second

// A renewalCause says why a request wants another token.
type renewalCause struct {
	stale     *token // the token that the request has, which may be empty
	status    int    // 401 or 403; 0 when stale is only about to expire
	challenge challenge
	renewed   bool // stale was issued while this request waited
	mayLogIn  bool // the request may open a browser tab for a login
	probe     bool // the request is server/discover, which some gateways refuse whatever the token
}

// renew returns a token to use in place of n.stale. Requests with the same cause share one renewal,
// which continues even if they all give up. Close waits for it.
func (t *Transport) renew(ctx context.Context, n renewalCause) (*token, error) {
	key := fmt.Sprintf("%p %d %q %t %t %t", n.stale, n.status, n.challenge.scope, n.renewed, n.mayLogIn, n.probe)
	tok, err := wait.Share(ctx, &t.renewals, key, func() (*token, error) { return t.replaceToken(n) })
	if err != nil && ctx.Err() != nil {
		return nil, fmt.Errorf("the sign-in is not finished yet: %w", context.Cause(ctx))
	}
	return tok, err
}

func (t *Transport) replaceToken(n renewalCause) (*token, error) {
	leave, err := t.renewing.Join()
	if err != nil {
		return nil, err
	}
	defer leave()
	if current := t.token.Load(); current.value != n.stale.value {
		return current, nil
	}
	tok, err := t.obtain(n)
	if err != nil {
		return nil, err
	}
	if tok.signedIn.Equal(n.stale.signedIn) {
		tok.accepted.Store(n.stale.accepted.Load())
		tok.loginInVain.Store(n.stale.loginInVain.Load())
	}
	t.token.Store(tok)
	return tok, nil
}

func (t *Transport) obtain(n renewalCause) (*token, error) {
	if err := t.cfg.checkPlainHTTP(); err != nil {
		return nil, err
	}
	switch {
	case t.cfg.TokenCommand != "" && n.renewed:
		return nil, framing.Failf("the server refused the token from --token-command (401)").
			WithHint("check that the command prints a current access token for this server")
	case t.cfg.TokenCommand != "":
		return t.cfg.runTokenCommand(t.life)
	case n.status == 0:
		return t.refreshEarly(n.stale), nil
	}
	g, err := t.answerRefusal(n)
	if err != nil {
		return nil, err
	}
	t.loginFailed.Store(false)
	return g.token(), nil
}

// refreshEarly loads the stored token and refreshes it if it is about to expire. It returns no error:
// the request goes out with the old token, or with none, and the server decides.
func (t *Transport) refreshEarly(stale *token) *token {
	if !t.store.exists() {
		return &token{}
	}
	tok := newToken(stale.value)
	err := t.store.update(t.life, func(rec *record) (err error) {
		g := rec.grantOrEmpty()
		if limit, isLimited := t.cfg.scopeLimit(); isLimited && !covers(limit, g.Scopes) { // an earlier release asked for more than --scope
			g.Scopes, g.AccessToken, g.Expiry = limit, "", g.Issued
		}
		if g.token().due(time.Now()) {
			_, err = t.refresh(rec)
		}
		tok = g.token()
		return err
	})
	if err != nil {
		t.cfg.Log.Warn("could not refresh the token ahead of time", "error", err)
		tok.renewAt = time.Now().Add(refreshPause)
	}
	return tok
}

// answerRefusal finds a grant after a 401 or a 403.
func (t *Transport) answerRefusal(n renewalCause) (*grant, error) {
	limit, isLimited := t.cfg.scopeLimit()
	if isLimited && n.status == http.StatusForbidden && !covers(limit, strings.Fields(n.challenge.scope)) {
		return nil, framing.Failf("the server wants the scope %s for this request (403), and --scope does not allow it", quote(n.challenge.scope)).
			WithHint("add it to --scope if this client is meant to have it").AsDenied()
	}
	// Discovery comes first because the server may have moved to another
	// issuer. If it fails, a refresh can still work.
	p, discoveryErr := t.discover(t.life, n.challenge)
	var old *grant
	var found bool
	err := t.store.update(t.life, func(rec *record) (err error) {
		old = rec.grantOrEmpty()
		switch {
		case p == nil:
		case old.Client.belongsTo(p):
			old.TokenEndpoint = p.TokenEndpoint
		case p.unconfirmed != nil && old.refreshable(): // more likely an outage than a move to another issuer
			p, discoveryErr = nil, p.unconfirmed
		default:
			old = &grant{}
			return nil
		}
		found, err = t.findWithoutLogin(rec, n)
		return err
	})
	switch {
	case err != nil:
		return nil, err
	case found:
		return old, nil
	case discoveryErr != nil:
		return nil, discoveryErr
	}
	if err := n.checkLoginHelps(old); err != nil {
		return nil, err
	}
	if !n.mayLogIn && t.cfg.Grant != ClientCredentials {
		return nil, errors.New("the server wants a new sign-in")
	}
	p.scopes = union(old.Scopes, p.scopes)
	if n.status == http.StatusForbidden {
		p.scopes = union(p.scopes, strings.Fields(n.challenge.scope))
	}
	return t.signIn(p, func(g *grant) bool { return g.Client.belongsTo(p) && g.SignedIn.After(old.SignedIn) })
}

// findWithoutLogin reports whether rec has a token to try in place of n.stale: one
// that another process stored, or one from a refresh.
func (t *Transport) findWithoutLogin(rec *record, n renewalCause) (bool, error) {
	g := rec.grantOrEmpty()
	storedIsOther := g.AccessToken != "" && g.AccessToken != n.stale.value
	storedIsRefused := g.AccessToken != "" && !storedIsOther && n.status == http.StatusUnauthorized
	if !g.refreshable() {
		if storedIsRefused && !g.expired() {
			rec.Client = nil // an issuer that lost the token may have lost the client too
		}
		return storedIsOther, nil
	}
	justIssued := n.renewed || n.stale.useless()
	if g.token().due(time.Now()) || storedIsRefused && !justIssued {
		needsLogin, err := t.refresh(rec)
		if needsLogin {
			t.cfg.Log.Warn("the stored sign-in no longer works", "error", err)
			return false, nil
		}
		return err == nil, err
	}
	return storedIsOther, nil
}

// checkLoginHelps returns an error if a new login would not change the server's answer. Without it, a
// server that refuses every token would open tab after tab.
func (n renewalCause) checkLoginHelps(old *grant) error {
	switch {
	case old.AccessToken == "" || old.expired():
		return nil
	case n.status == http.StatusForbidden && covers(old.Scopes, strings.Fields(n.challenge.scope)):
		return framing.Failf("the server answers 403 insufficient_scope, though the sign-in asked for all that it names (%s)", quote(n.challenge.scope)).
			WithHint("the account may lack that right; --scope sets the scopes to ask for").AsDenied()
	case n.status == http.StatusForbidden:
		return nil
	case n.probe: // initialize follows, and signs in if the token is at fault
		return errProbeRefused
	case n.stale.useless() || n.renewed && n.stale.loginInVain.Load():
		return errFreshTokenRefused
	}
	return nil
}
