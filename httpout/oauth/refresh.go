package oauth

import (
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"mcp-bridge/framing"
)

// How long a refresh has to keep failing before the bridge opens a browser tab for a new login.
const (
	// unclearLoginDelay applies to an answer that may mean an outage or a dead token: the TypeScript
	// SDK's proxy turns every refusal into a 500.
	unclearLoginDelay = 30 * time.Second
	outageLoginDelay  = 10 * time.Minute
)

// refresh renews rec.Grant in place. The caller holds the store's lock, so a
// single-use refresh token is used once.
//
// With an error, needsLogin says that a login is the next thing to try. The tokens are kept until a
// login succeeds. They are deleted sooner only if the issuer answers invalid_grant to a request that
// had the same credentials as the login.
func (t *Transport) refresh(rec *record) (needsLogin bool, _ error) {
	const step = "refresh the token"
	g := rec.Grant
	if g.Type == ClientCredentials {
		return false, t.explain(step, t.requestClientToken(g), g)
	}
	if _, err := t.cfg.secretFor(&g.Client); err != nil {
		return false, err
	}
	err := t.redeemRefreshToken(g)
	explained := t.explain(step, err, g)
	switch code := errorCode(err); {
	case err == nil:
		g.FailingSince = time.Time{}
		return false, nil
	case code == "invalid_grant":
		if t.cfg.showsSameSecret(&g.Client) {
			g.AccessToken, g.RefreshToken = "", ""
		}
		return true, explained
	case code == "invalid_client" && t.cfg.ClientID != "": // a login would be refused too
		return false, explained
	}
	if g.FailingSince.IsZero() {
		g.FailingSince = time.Now().Round(0)
	}
	if left := loginDelayAfter(err) - time.Since(g.FailingSince); left > 0 {
		return false, framing.Wrap(explained).WithHint(
			`if it still fails in %v, a call opens a new sign-in; for one now, run "mcp-bridge login" with the same URL and flags`,
			left.Round(time.Second))
	}
	rec.Client = nil // the issuer may have forgotten the client, and would then never redirect back
	return true, explained
}

// loginDelayAfter returns how long refreshes must keep failing with err before a login is tried. Until
// then the failure is treated as an outage.
func loginDelayAfter(err error) time.Duration {
	e, answered := errors.AsType[*issuerError](err)
	switch {
	case answered && e.status == http.StatusInternalServerError:
		return unclearLoginDelay
	case !answered, e.isOutage():
		return outageLoginDelay
	case e.code != "", e.status == http.StatusBadRequest, e.status == http.StatusUnauthorized:
		return 0
	}
	return unclearLoginDelay // such as a firewall's 403, or a 404 during a deployment
}

// redeemRefreshToken asks for new tokens, with or without the scopes. RFC 6749 §6 allows both, but
// Entra needs the scopes, and an issuer that granted fewer refuses them. So after a refusal that the
// scopes may have caused, it tries the other way.
func (t *Transport) redeemRefreshToken(g *grant) error {
	err := t.requestRefresh(g, g.RefreshWithScope)
	otherCause := errorCode(err) == "invalid_grant" || refusesClient(err) || loginDelayAfter(err) == outageLoginDelay
	if err == nil || otherCause || len(g.Scopes) == 0 {
		return err
	}
	second := t.requestRefresh(g, !g.RefreshWithScope)
	if second == nil || errorCode(second) == "invalid_grant" || loginDelayAfter(second) > loginDelayAfter(err) {
		return second
	}
	return err
}

func (t *Transport) requestRefresh(g *grant, withScope bool) error {
	form := url.Values{"grant_type": {"refresh_token"}, "refresh_token": {g.RefreshToken}, "resource": {g.Resource}}
	if withScope {
		form.Set("scope", strings.Join(g.Scopes, " "))
	}
	answer, err := t.postAs(t.life, g.Client, g.TokenEndpoint, form)
	if err != nil {
		return err
	}
	g.RefreshWithScope = withScope
	return g.accept(answer)
}

// requestClientToken gets a token with the client's own credentials.
func (t *Transport) requestClientToken(g *grant) error {
	return t.requestFirstToken(t.life, g, url.Values{"grant_type": {"client_credentials"}, "scope": {strings.Join(g.Scopes, " ")}})
}
