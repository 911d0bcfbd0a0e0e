package main

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/go-jose/go-jose/v4"
)

// An issuer is the least authorization server that connect can sign in to and serve can trust.
type issuer struct {
	*httptest.Server
	key jose.JSONWebKey
}

func startIssuer() (*issuer, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, err
	}
	i := &issuer{key: jose.JSONWebKey{Key: key, KeyID: "bench", Algorithm: "RS256", Use: "sig"}}
	i.Server = httptest.NewServer(i)
	return i, nil
}

func (i *issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var reply any
	switch r.URL.Path {
	case "/keys":
		reply = jose.JSONWebKeySet{Keys: []jose.JSONWebKey{i.key.Public()}}
	case "/token":
		token, err := i.token(r.FormValue("resource"))
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		reply = map[string]any{"access_token": token, "token_type": "Bearer", "expires_in": 3600}
	default:
		reply = map[string]any{
			"issuer": i.URL, "jwks_uri": i.URL + "/keys", "token_endpoint": i.URL + "/token", "authorization_endpoint": i.URL + "/authorize",
			"grant_types_supported": []string{"client_credentials"}, "response_types_supported": []string{"code"},
		}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(reply) // The bridge reports a reply that is cut short.
}

func (i *issuer) token(audience string) (string, error) {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: i.key}, new(jose.SignerOptions).WithType("at+jwt"))
	if err != nil {
		return "", err
	}
	signed, err := signer.Sign(fmt.Appendf(nil, `{"iss":%q,"sub":"bench","aud":%q,"exp":%d}`, i.URL, audience, time.Now().Add(time.Hour).Unix()))
	if err != nil {
		return "", err
	}
	return signed.CompactSerialize()
}
