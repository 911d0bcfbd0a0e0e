package oauth

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"mcp-bridge/framing"
)

const offlineAccess = "offline_access"

// A client is the bridge's identity at one issuer.
type client struct {
	Issuer      string `json:"issuer"`
	ListedAs    string `json:"listed_as"` // the issuer as the MCP server names it
	ID          string `json:"id"`
	Secret      string `json:"secret,omitempty"`      // only from dynamic registration
	AuthMethod  string `json:"auth_method,omitempty"` // how the client sends its secret
	RedirectURI string `json:"redirect_uri,omitempty"`
	Scope       string `json:"scope,omitempty"`      // the scopes that it may ask for, if the issuer limited them
	Registered  bool   `json:"registered,omitempty"` // by the bridge, and not by the user
	// SecretDigest is the digest of the secret that the user gave at the login, or of "" if there was
	// none. It is empty for a registered client, and in version 1 of the store.
	SecretDigest string `json:"secret_digest,omitempty"`
}

// belongsTo reports whether c is a client of p's issuer. It compares where the metadata came from as well as
// the issuer that the metadata names. Under --issuer the two may differ, and any host can claim a name.
func (c *client) belongsTo(p *plan) bool {
	return c != nil && c.Issuer == p.Issuer && sameIssuer(c.ListedAs, p.listedAs)
}

// chooseClient picks the client for a login, in MCP's order: a configured id, a metadata URL, then
// dynamic registration. The known client is used in place of a new registration if it still fits.
func (t *Transport) chooseClient(ctx context.Context, p *plan, known *client, redirectURI string) (client, error) {
	c := client{Issuer: p.Issuer, ListedAs: p.listedAs, RedirectURI: redirectURI, AuthMethod: secretBasic}
	if !slices.Contains(p.AuthMethods, secretBasic) && slices.Contains(p.AuthMethods, secretPost) {
		c.AuthMethod = secretPost
	}
	switch {
	case t.cfg.ClientID != "":
		c.ID = t.cfg.ClientID
	case t.cfg.ClientMetadataURL != "" && p.TakesMetadataURL:
		c.ID = t.cfg.ClientMetadataURL
	case known.belongsTo(p) && known.Registered && known.RedirectURI == redirectURI &&
		(known.Scope == "" || covers(strings.Fields(known.Scope), p.scopes)):
		return *known, nil
	case p.RegistrationEndpoint == "":
		return c, framing.Failf("%s does not register clients by itself", p.Issuer).
			WithHint("register one there, and give --client-id (with --client-secret and --callback-port if it needs them)")
	default:
		return t.register(ctx, p, c)
	}
	c.SecretDigest = c.digest(t.cfg.ClientSecret)
	return c, nil
}

// registration returns the body of a registration request (RFC 7591).
func registration(p *plan, c client) map[string]any {
	grants := []string{deviceCodeGrant}
	r := map[string]any{
		"client_name": "mcp-bridge", "application_type": "native",
		"token_endpoint_auth_method": "none", "response_types": []string{},
	}
	if c.RedirectURI != "" {
		grants = []string{"authorization_code"}
		r["response_types"], r["redirect_uris"] = []string{"code"}, []string{c.RedirectURI}
	}
	if p.GrantTypes == nil || slices.Contains(p.GrantTypes, "refresh_token") || slices.Contains(p.scopes, offlineAccess) {
		grants = append(grants, "refresh_token")
	}
	r["grant_types"] = grants
	if p.AuthMethods != nil && !slices.Contains(p.AuthMethods, "none") {
		r["token_endpoint_auth_method"] = c.AuthMethod
	}
	// Some issuers allow only the scopes that a client registered; others
	// refuse to register one that they do not list.
	if len(p.scopes) > 0 && (p.ScopesSupported == nil || covers(p.ScopesSupported, p.scopes)) {
		r["scope"] = strings.Join(p.scopes, " ")
	}
	return r
}

func (t *Transport) register(ctx context.Context, p *plan, c client) (client, error) {
	// Prefer the secret in the form: issuers differ less in how they read that than HTTP Basic.
	if slices.Contains(p.AuthMethods, secretPost) {
		c.AuthMethod = secretPost
	}
	body, _ := json.Marshal(registration(p, c)) // strings always encode
	got, err := t.post(ctx, p.RegistrationEndpoint, http.Header{"Content-Type": {"application/json"}}, string(body))
	if err == nil && got.text("client_id") == "" {
		err = errors.New("the answer has no client_id")
	}
	switch {
	case err != nil && p.guessed:
		return c, framing.Failf("the server wants credentials (401), but publishes no OAuth metadata and registers no clients").
			WithHint("if it takes a fixed token, give it with --header or --token-command; if it uses OAuth, try --issuer or --client-id")
	case err != nil:
		return c, orHint(t.explain("register a client", err, &grant{Client: c}), "if the issuer takes only clients that it knows, give --client-id")
	}
	c.ID, c.Registered = got.text("client_id"), true
	c.Scope = strings.Join(got.words("scope"), " ")
	c.AuthMethod = cmp.Or(got.text("token_endpoint_auth_method"), c.AuthMethod)
	if c.AuthMethod != "none" {
		c.Secret = got.text("client_secret")
	}
	return c, nil
}
