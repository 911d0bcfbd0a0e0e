package httpin

import (
	"cmp"
	"crypto/subtle"
	"net/http"
	"slices"
	"strings"

	"mcp-bridge/bridge"
)

// An Authenticator decides who is calling.
type Authenticator interface {
	// Authenticate returns the caller's identity, or "" if callers are not told apart. If it reports
	// false, it has written the refusal.
	Authenticate(w http.ResponseWriter, r *http.Request) (identity string, ok bool)
}

// Require lets only authenticated requests through to next.
func Require(auth Authenticator, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		identity, ok := auth.Authenticate(w, r)
		if !ok {
			return
		}
		if identity != "" {
			r = r.WithContext(bridge.WithIdentity(r.Context(), identity))
		}
		next.ServeHTTP(w, r)
	})
}

// Tokens are the secrets that admit a caller, as a bearer token or as X-API-Key. All callers share one
// identity.
type Tokens []string

// TokenChallenge is the WWW-Authenticate of a request that has none of the Tokens.
const TokenChallenge = `Bearer realm="mcp-bridge"`

// Authenticate implements Authenticator.
func (t Tokens) Authenticate(w http.ResponseWriter, r *http.Request) (string, bool) {
	if t.include(bearerToken(r)) || t.include(r.Header.Get("X-Api-Key")) {
		return "", true
	}
	logBadToken(r)
	w.Header().Set("WWW-Authenticate", TokenChallenge)
	http.Error(w, `mcp-bridge: the token is missing or wrong; send "Authorization: Bearer TOKEN" with what "mcp-bridge token" prints`, http.StatusUnauthorized)
	return "", false
}

// logBadToken logs why a token was refused. It never quotes the token, which may be another server's secret.
func logBadToken(r *http.Request) {
	switch presented := cmp.Or(bearerToken(r), r.Header.Get("X-Api-Key")); {
	case !strings.HasSuffix(strings.TrimSuffix(r.URL.Path, "/"), "/mcp"): // not an endpoint: the client may be looking for OAuth's documents, and gets 404
	case presented == "":
		logRefusal(r, "a client that sent no token", `have it send "Authorization: Bearer TOKEN", with what "mcp-bridge token" prints`)
	case strings.HasPrefix(presented, "$"):
		logRefusal(r, "a client that did not expand the variable in its token",
			`set that variable where the client starts, or give the client what "mcp-bridge token" prints`)
	default:
		logRefusal(r, "a client that sent a wrong token",
			`give it what "mcp-bridge token" prints, with the same MCP_BRIDGE_HOME and MCP_BRIDGE_TOKEN as serve has`)
	}
}

func (t Tokens) include(presented string) bool {
	return presented != "" && slices.ContainsFunc(t, func(token string) bool {
		return subtle.ConstantTimeCompare([]byte(token), []byte(presented)) == 1
	})
}

func bearerToken(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}
