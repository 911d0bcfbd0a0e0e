package e2e

// Gateways that refuse some requests whatever the credentials, or that ask for a sign-in in a way of their own.

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"mcp-bridge/testdata/authmock"
	"mcp-bridge/testdata/kit"
)

// refuse makes the gateway answer with status to each request that has credentials and holds text.
func (g gated) refuse(text string, status int, challenge string) {
	g.Set(func(o *authmock.Options) {
		o.Intercept = func(w http.ResponseWriter, r *http.Request) bool {
			body, _ := io.ReadAll(r.Body)
			r.Body = io.NopCloser(strings.NewReader(string(body)))
			if r.Header.Get("Authorization") == "" || !strings.Contains(string(body), text) {
				return false
			}
			w.Header().Set("WWW-Authenticate", challenge)
			w.WriteHeader(status)
			return true
		}
	})
}

func TestGatewayRefusesTheProbeButTakesOurKey(t *testing.T) {
	for _, status := range []int{http.StatusUnauthorized, http.StatusForbidden} {
		for _, flags := range [][]string{{"--header", "Authorization: Bearer key"}, {"--token-command", "echo key"}} {
			t.Run(fmt.Sprint(status, flags[0]), func(t *testing.T) {
				g := startGated(t, authmock.Options{Needs: func(string) string { return "-" }}, "-era", "legacy")
				g.refuse("server/discover", status, "")
				g.works(g.connect(kit.Modern, flags...).Open())
				g.run(0, "hi", slices.Concat([]string{"call"}, flags, []string{"say", "text=hi"})...)
				g.run(0, "legacy", slices.Concat([]string{"check"}, flags)...)
			})
		}
	}
}

func TestGatewayRefusesTheProbeButTakesOurToken(t *testing.T) {
	for name, test := range map[string]struct {
		status    int
		challenge string
		noRefresh bool
		tabs      int // for two starts
	}{
		"401":                   {http.StatusUnauthorized, `Bearer error="invalid_token"`, false, 1},
		"401, no refresh token": {http.StatusUnauthorized, "Bearer", true, 1},
		"403":                   {http.StatusForbidden, "", false, 1},
		"403 for a scope":       {http.StatusForbidden, `Bearer error="insufficient_scope", scope="unknown"`, false, 2},
	} {
		t.Run(name, func(t *testing.T) {
			g := startGated(t, authmock.Options{NoRefresh: test.noRefresh}, "-era", "legacy")
			g.refuse("server/discover", test.status, test.challenge)
			first := g.works(g.connect(kit.Modern).Open())
			g.works(g.connect(kit.Modern).Open()).Process.Stop()
			g.Expect("tab", test.tabs)

			refreshes := len(g.Requests("refresh_token"))
			kit.Equal(t, "at most one refresh for the second start", refreshes <= 1, true)
			g.ExpireTokens()
			g.works(first)
			if test.noRefresh {
				g.Expect("tab", test.tabs+1)
			} else {
				g.Expect("tab", test.tabs)
			}
		})
	}
}

func TestRefusedToolDoesNotCondemnTheToken(t *testing.T) {
	g := startGated(t, authmock.Options{})
	g.refuse(`"info"`, http.StatusUnauthorized, "Bearer")
	c := g.works(g.connect(kit.Legacy).Open())
	for range 3 {
		kit.Failed(t, c.Tool("info", "{}"), "refused the token")
		g.works(c)
		g.ExpireTokens()
		g.works(c)
	}
	g.Expect("tab", 2) // the first sign-in, and one to learn that another does not help
}

// The probe cannot tell a revoked token from a gateway's refusal, so the handshake signs in.
func TestRevokedTokenDoesNotHideTheModernEra(t *testing.T) {
	for _, era := range []string{"modern", "both"} {
		t.Run(era, func(t *testing.T) {
			g := startGated(t, authmock.Options{NoRefresh: true}, "-era", era)
			g.run(0, "Signed in", "login")
			g.ExpireTokens()
			g.works(g.connect(kit.Modern).Open())
			g.Expect("tab", 2)
			requests := g.Requests("mcp")
			call := slices.IndexFunc(requests, func(r authmock.Request) bool { return strings.Contains(r.Body, "tools/call") })
			kit.Equal(t, "the call's revision", requests[call].Header.Get("Mcp-Protocol-Version"), "2026-07-28")
		})
	}
}

func TestWrongKeyIsStillReported(t *testing.T) {
	g := startGated(t, authmock.Options{})
	g.fails(g.connect(kit.Modern, "--header", "Authorization: Bearer wrong"), "401", "check the credentials")
}

// startBehindCloudflareAccess plays Access as its users' logs show it. Without a token that it takes,
// every path but that of its own metadata answers with status and a challenge of its own scheme.
func startBehindCloudflareAccess(t *testing.T, status int) gated {
	const metadataPath = "/.well-known/cloudflare-access-protected-resource/v1/mcp"
	g := startGated(t, authmock.Options{})
	challenge := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", g.Issuer+"/cdn-cgi/access/login")
		w.Header().Set("WWW-Authenticate", `Cloudflare-Access resource_metadata="http://`+g.ServerAddr+metadataPath+`"`)
		w.WriteHeader(status)
	}
	g.Set(func(o *authmock.Options) {
		o.NoToken = challenge
		o.Intercept = func(w http.ResponseWriter, r *http.Request) bool {
			switch {
			case r.URL.Path == metadataPath:
				authmock.JSON(w, http.StatusOK, map[string]any{"resource": g.URL, "protected": true, "authorization_servers": []string{g.Issuer}})
			case r.Host == g.ServerAddr && strings.HasPrefix(r.URL.Path, "/.well-known/"):
				challenge(w, r)
			default:
				return false
			}
			return true
		}
	})
	return g
}

func TestSignInBehindCloudflareAccess(t *testing.T) {
	for _, status := range []int{http.StatusFound, http.StatusUnauthorized} {
		for _, era := range kit.Eras {
			t.Run(fmt.Sprint(status, era), func(t *testing.T) {
				g := startBehindCloudflareAccess(t, status)
				g.run(1, `run "mcp-bridge login"`, "check")
				g.run(1, "check the credentials", "call", "--no-oauth")
				c := g.works(g.connect(era).Open())
				g.ExpireTokens()
				g.works(c)
				g.Expect("refresh_token", 1)
				g.run(0, "Signed in", "login")
				g.Expect("tab", 2)
			})
		}
	}
}

func TestLoginDoesNotCallAGuardedServerOpen(t *testing.T) {
	for _, status := range []int{http.StatusFound, http.StatusForbidden} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			g := startGated(t, authmock.Options{
				Resource: func(_ *authmock.Mock, doc map[string]any) { clear(doc) },
				NoToken: func(w http.ResponseWriter, _ *http.Request) {
					w.Header().Set("Location", "/sign-in")
					w.WriteHeader(status)
				},
			})
			g.run(1, "--header", "login")
		})
	}
}
