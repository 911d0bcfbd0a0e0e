package oauth

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/oauth2"
)

// earlyRefresh is how long before its expiry a token is replaced.
const earlyRefresh = 30 * time.Second

// A grant is the outcome of one login: the tokens, and all that is needed to
// refresh or revoke them without asking the MCP server where to go.
type grant struct {
	Type               Grant     `json:"type"`
	Client             client    `json:"client"`
	TokenEndpoint      string    `json:"token_endpoint"`
	RevocationEndpoint string    `json:"revocation_endpoint,omitempty"`
	Resource           string    `json:"resource,omitempty"`
	Scopes             []string  `json:"scopes,omitempty"` // as asked for
	AccessToken        string    `json:"access_token,omitempty"`
	RefreshToken       string    `json:"refresh_token,omitempty"`
	SignedIn           time.Time `json:"signed_in,omitzero"`
	Issued             time.Time `json:"issued,omitzero"`
	Expiry             time.Time `json:"expiry,omitzero"`
}

// newGrant returns the grant that a login by plan p will fill with tokens.
func (t *Transport) newGrant(p *plan, c client) grant {
	return grant{
		Type: t.cfg.Grant, Client: c, Resource: p.resource, Scopes: p.scopes,
		TokenEndpoint: p.TokenEndpoint, RevocationEndpoint: p.RevocationEndpoint,
	}
}

// accept takes the tokens from a token endpoint's answer.
func (g *grant) accept(tok *oauth2.Token) error {
	if strings.EqualFold(tok.TokenType, "DPoP") || !printable(tok.AccessToken) {
		return fmt.Errorf("the token, of type %s, cannot be sent as a bearer token", quote(tok.TokenType))
	}
	// Round drops the monotonic clock, which stands still while a laptop sleeps.
	g.Issued, g.Expiry = time.Now().Round(0), tok.Expiry.Round(0)
	g.AccessToken, g.RefreshToken = tok.AccessToken, tok.RefreshToken
	if g.SignedIn.IsZero() {
		g.SignedIn = g.Issued
	}
	return nil
}

func (g *grant) token() *token {
	tok := newToken(g.AccessToken)
	tok.issued, tok.signedIn = g.Issued, g.SignedIn
	if g.refreshable() && !g.Expiry.IsZero() {
		tok.renewAt = g.Expiry.Add(-min(earlyRefresh, g.Expiry.Sub(g.Issued)/4))
	}
	return tok
}

func (g *grant) refreshable() bool { return g.RefreshToken != "" || g.Type == ClientCredentials }

func (g *grant) expired() bool { return !g.Expiry.IsZero() && time.Now().After(g.Expiry) }

// replaces reports whether g has a token to try in place of stale.
func (g *grant) replaces(stale *token) bool {
	return g.AccessToken != "" && g.AccessToken != stale.value
}

// oauthConfig describes g to x/oauth2. The style is always set: left to
// guess, the library sends a failed request twice, single-use token and all.
func (t *Transport) oauthConfig(g *grant) *oauth2.Config {
	c := &oauth2.Config{
		ClientID: g.Client.ID, ClientSecret: g.Client.Secret, RedirectURL: g.Client.RedirectURI,
		Endpoint: oauth2.Endpoint{TokenURL: g.TokenEndpoint, AuthStyle: oauth2.AuthStyleInParams},
	}
	if g.Client.ID == t.cfg.ClientID && t.cfg.ClientSecret != "" {
		c.ClientSecret = t.cfg.ClientSecret // a secret from a flag is never stored
	}
	if c.ClientSecret != "" && g.Client.AuthMethod != secretPost {
		c.Endpoint.AuthStyle = oauth2.AuthStyleInHeader
	}
	return c
}

func (t *Transport) withClient(ctx context.Context) context.Context {
	return context.WithValue(ctx, oauth2.HTTPClient, t.client)
}

// resourceOption returns the RFC 8707 parameter, if g has one, after more.
func (g *grant) resourceOption(more ...oauth2.AuthCodeOption) []oauth2.AuthCodeOption {
	if g.Resource == "" {
		return more
	}
	return append(more, oauth2.SetAuthURLParam("resource", g.Resource))
}

func union(a, b []string) []string {
	all := slices.Clone(a)
	for _, s := range b {
		if !slices.Contains(all, s) {
			all = append(all, s)
		}
	}
	return all
}

func covers(have, want []string) bool { return len(union(have, want)) == len(have) }

func unlessNone(s string) string {
	if s == None {
		return ""
	}
	return s
}
