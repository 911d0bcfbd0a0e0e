package oauth

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"mcp-bridge/framing"
)

// Login signs in now, whether or not a token is stored, and checks that the
// server takes the new one. Cancelling ctx stops the Transport's logins.
func (t *Transport) Login(ctx context.Context) error {
	defer context.AfterFunc(ctx, t.StopLogins)()
	if err := t.cfg.checkPlainHTTP(); err != nil {
		return err
	}
	// A server may say where its metadata is only in a challenge, and may
	// send no challenge before the first tool call.
	resp, err := t.ping(ctx, &token{})
	if err != nil {
		return err
	}
	p, err := t.discover(ctx, parseChallenge(resp.Header))
	if err != nil {
		return err
	}
	turnedAway := resp.StatusCode/100 == 3 || resp.StatusCode == http.StatusForbidden
	switch {
	case p.guessed && turnedAway:
		return framing.Failf("%s answers HTTP %d, and publishes no OAuth metadata", t.cfg.Server.Host, resp.StatusCode).
			WithHint("check the URL; if a gateway stands in front of the server, give connect its credentials with --header or --token-command")
	case p.guessed && resp.StatusCode != http.StatusUnauthorized:
		return framing.Failf("%s asks for no sign-in (HTTP %d) and publishes no OAuth metadata", t.cfg.Server.Host, resp.StatusCode).
			WithHint("check the URL; a server that is open needs no login")
	}
	p.explicit = true
	g, err := t.signIn(p, func(g *grant) bool { return g.SignedIn.After(t.started) })
	if err != nil {
		return err
	}
	t.token.Store(g.token())
	if resp, err := t.ping(ctx, g.token()); err == nil && resp.StatusCode == http.StatusUnauthorized {
		return errFreshTokenRefused
	}
	return nil
}

// ping sends a request that opens no session and changes nothing. Only the
// answer's status and header are of use.
func (t *Transport) ping(ctx context.Context, tok *token) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, t.cfg.Server.String(), strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}`))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json, text/event-stream")
	resp, err := t.client.Do(signed(req, req.Body, tok))
	if err != nil {
		return nil, fmt.Errorf("reach %s: %w", t.cfg.Server.Host, withoutURL(err))
	}
	return resp, resp.Body.Close()
}

// A LogoutResult says what Logout did.
type LogoutResult int

// The results of Logout.
const (
	NotSignedIn LogoutResult = iota
	Forgotten                // the tokens are deleted, but not revoked
	Revoked
)

// Logout deletes what is stored for these flags, and revokes the tokens if their issuer
// offers that. When revoking fails, it returns Forgotten and the error.
func (t *Transport) Logout(ctx context.Context) (LogoutResult, error) {
	if !t.store.exists() {
		return NotSignedIn, nil
	}
	var g *grant
	err := t.store.update(ctx, func(rec *record) error {
		g = rec.Grant
		*rec = record{}
		return nil
	})
	if err != nil || g == nil || g.AccessToken == "" {
		return NotSignedIn, err
	}
	t.token.Store(&token{})
	if g.RevocationEndpoint == "" {
		return Forgotten, nil
	}
	if g.RefreshToken != "" {
		err = t.revoke(ctx, g, "refresh_token", g.RefreshToken)
	}
	accessErr := t.revoke(ctx, g, "access_token", g.AccessToken)
	// An issuer that cannot recall access tokens says so (RFC 7009 §2.2.1).
	if errorCode(accessErr) != "unsupported_token_type" {
		err = cmp.Or(err, accessErr)
	} else if g.RefreshToken == "" {
		return Forgotten, nil
	}
	if err != nil {
		return Forgotten, t.explain("revoke the tokens", err, g)
	}
	return Revoked, nil
}

func (t *Transport) revoke(ctx context.Context, g *grant, kind, value string) error {
	_, err := t.postTryingMethods(ctx, &g.Client, g.RevocationEndpoint, url.Values{"token": {value}, "token_type_hint": {kind}})
	return err
}

// A SignIn describes a stored sign-in.
type SignIn struct {
	Flags    string // the flags that select it; empty if it was made with none
	OtherURL bool   // its URL differs from ours in the query or a last slash
}

// OtherSignIns returns the sign-ins to the same server that this Transport does not use.
func (t *Transport) OtherSignIns() (others []SignIn) {
	for path, file := range t.store.allFiles() {
		if strings.TrimSuffix(file.Server, "/") != strings.TrimSuffix(t.store.server, "/") {
			continue
		}
		withProfile := t.cfg
		withProfile.Profile = file.Profile
		otherURL := path != newStore(&withProfile).path()
		for _, key := range file.keysInUse(&t.cfg) {
			if path == t.store.path() && key == t.cfg.entryKey() {
				continue
			}
			if file.Profile != "" {
				key = strings.TrimSpace(fmt.Sprintf("--profile %q %s", file.Profile, key))
			}
			others = append(others, SignIn{key, otherURL})
		}
	}
	slices.SortStableFunc(others, func(a, b SignIn) int { return cmp.Compare(a.Flags, b.Flags) })
	return others
}
