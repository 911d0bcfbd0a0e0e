package oauth

import (
	"context"
	"net/http"
)

// Needs is what a server says about signing in.
type Needs struct {
	Required     bool   // it refuses a request that has no token
	Issuer       string // empty if it publishes no OAuth metadata
	Scopes       []string
	Registration bool // the issuer offers dynamic registration
	MetadataURL  bool // the issuer takes client metadata documents
}

// Describe reads the server's metadata. It sends no token, and neither registers nor signs in.
func (t *Transport) Describe(ctx context.Context) (Needs, error) {
	resp, err := t.ping(ctx, &token{})
	if err != nil {
		return Needs{}, err
	}
	required := resp.StatusCode == http.StatusUnauthorized
	p, err := t.discover(ctx, parseChallenge(resp.Header))
	if err != nil || p.guessed {
		return Needs{Required: required}, err
	}
	return Needs{required, p.Issuer, p.scopes, p.RegistrationEndpoint != "", p.TakesMetadataURL}, nil
}
