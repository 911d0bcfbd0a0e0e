package oauth

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"mcp-bridge/testdata/authmock"
)

func TestOpenServerLeavesNoFiles(t *testing.T) {
	r := newRig(t, options{Needs: func(string) string { return "-" }})
	r.works(r.start(Config{}))
	files, _ := os.ReadDir(r.dir)
	equal(t, "the number of files", len(files), 0)
	equal(t, "Authorization", r.Expect("", 1)[0].Header.Get("Authorization"), "")
}

func TestSignedInCallNeedsNoStore(t *testing.T) {
	r := newRig(t, options{})
	tr := r.works(r.start(Config{}))
	r.check(os.RemoveAll(r.dir))
	before := len(r.Requests(""))
	r.works(tr)
	r.Expect("", before+1)
	if _, err := os.Stat(r.dir); err == nil {
		t.Error("the store was touched")
	}
}

func TestExpiredTokenIsRefreshedBeforeUse(t *testing.T) {
	for _, reusable := range []bool{false, true} {
		t.Run(fmt.Sprint("reusable=", reusable), func(t *testing.T) {
			r := newRig(t, options{ExpiresIn: 3599, Reusable: reusable})
			r.works(r.start(Config{}))
			for range 2 {
				r.age(Config{})
				r.works(r.start(Config{}))
			}
			equal(t, "resource", r.Expect("refresh_token", 2)[1].Form.Get("resource"), r.URL)
			r.Expect("mcp", 4) // only the first met a 401
			r.Expect("tab", 1)
		})
	}
}

func TestRefusedTokenIsRefreshedOnceForAll(t *testing.T) {
	r := newRig(t, options{})
	copies := []*Transport{r.works(r.start(Config{})), r.works(r.start(Config{})), r.works(r.start(Config{}))}
	r.ExpireTokens()
	var calls []<-chan error
	for i := range 30 {
		calls = append(calls, r.postLater(copies[i%3]))
	}
	for _, done := range calls {
		r.check(<-done)
	}
	r.Expect("refresh_token", 1)
	r.Expect("tab", 1)
}

func TestRefreshWorksWhileMetadataIsDown(t *testing.T) {
	r := newRig(t, options{})
	tr := r.works(r.start(Config{}))
	r.Set(func(o *options) {
		o.Intercept = at("/.well-known/oauth-authorization-server", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	})
	r.ExpireTokens()
	r.works(tr)
}

func TestTokenEndpointOutage(t *testing.T) {
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a redirect took the refresh token elsewhere") }))
	t.Cleanup(elsewhere.Close)
	for name, answer := range map[string]http.HandlerFunc{
		"503 that echoes": func(w http.ResponseWriter, r *http.Request) {
			http.Error(w, r.Form.Encode(), http.StatusServiceUnavailable)
		},
		"429 with a code": func(w http.ResponseWriter, _ *http.Request) {
			authmock.JSON(w, http.StatusTooManyRequests, map[string]string{"error": "too_many_requests"})
		},
		"temporarily_unavailable": func(w http.ResponseWriter, r *http.Request) {
			authmock.Refuse(w, "temporarily_unavailable", "cannot check "+r.Form.Get("refresh_token"))
		},
		"captive portal": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>Welcome</html>") },
		"reset":          func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"redirect": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, elsewhere.URL, http.StatusTemporaryRedirect)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, options{})
			r.works(r.start(Config{}))
			r.age(Config{})
			r.Set(func(o *options) { o.Intercept = at("/token", answer) })
			tr := r.start(Config{})
			refused(t, r.post(tr, "call"), "refresh the token")
			r.Set(func(o *options) { o.Intercept = nil })
			r.works(tr)
			r.Expect("tab", 1)
		})
	}
}

func TestEndedGrantLeadsToOneLogin(t *testing.T) {
	for name, c := range map[string]struct {
		opts          options
		end           func(*authmock.Mock)
		cfg           Config
		registrations int
	}{
		"revoked":           {options{}, (*authmock.Mock).RevokeGrants, Config{}, 1},
		"no refresh token":  {options{NoRefresh: true}, (*authmock.Mock).ExpireTokens, Config{}, 2},
		"client forgotten":  {options{}, (*authmock.Mock).ForgetClients, Config{}, 2},
		"configured client": {options{}, (*authmock.Mock).RevokeGrants, configured, 0},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, c.opts)
			tr := r.works(r.start(c.cfg))
			c.end(r.Mock)
			r.works(tr)
			r.Expect("tab", 2)
			r.Expect("register", c.registrations)
		})
	}
}

func TestWrongSecretLosesNoToken(t *testing.T) {
	r := newRig(t, options{})
	r.works(r.start(configured))
	r.age(configured)
	refused(t, r.post(r.start(Config{ClientID: authmock.ClientID, ClientSecret: "typo"}), "call"), "invalid_client", "--client-secret")
	r.works(r.start(configured))
	r.Expect("tab", 1)
}

func TestStepUp(t *testing.T) {
	r := newRig(t, options{Scope: "read", Needs: func(body string) string { return body }})
	tr := r.start(Config{})
	for _, needs := range []string{"read", "write", "read", "write"} {
		r.check(r.post(tr, needs))
	}
	equal(t, "scope", r.Expect("tab", 2)[1].Form.Get("scope"), "read write")
	r.Expect("register", 1)
}

func TestStepUpIsBounded(t *testing.T) {
	var n atomic.Int32
	r := newRig(t, options{Needs: func(string) string { return fmt.Sprint("scope", n.Add(1)) }})
	refused(t, r.post(r.start(Config{}), "call"), "403")
	r.Expect("tab", 1+maxStepUps)
}

func TestForbiddenOpensNoTab(t *testing.T) {
	r := newRig(t, options{Scope: "admin"})
	tr := r.works(r.start(Config{}))
	forbid := func(header string) error {
		r.Set(func(o *options) {
			o.MCP = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("WWW-Authenticate", header)
				w.WriteHeader(http.StatusForbidden)
			})
		})
		return r.post(tr, "call")
	}
	refused(t, forbid(`Bearer error="insufficient_scope", scope="admin"`), "admin", "--scope")
	if err := forbid(""); err == nil || !strings.HasPrefix(err.Error(), "got 403") {
		t.Errorf("a plain 403 gave %v, want the response", err)
	}
	r.Expect("tab", 1)
}

func TestServerMovesToAnotherIssuer(t *testing.T) {
	move := func(r *rig) *authmock.Mock {
		next := authmock.Start(r.t, options{})
		r.Set(func(o *options) { o.Resource = set("authorization_servers", []string{next.Issuer}) })
		r.ExpireTokens()
		return next
	}
	t.Run("registered client", func(t *testing.T) {
		r := newRig(t, options{})
		tr := r.works(r.start(Config{}))
		next := move(r)
		refused(t, r.post(tr, "call"), "just issued") // the gate knows only the first issuer's tokens
		next.Expect("register", 1)
		next.Expect("authorization_code", 1)
		next.Expect("refresh_token", 0)
		if old := r.Requests("tab")[0].Form.Get("client_id"); strings.Contains(fmt.Sprint(next.Requests("")), old) {
			t.Error("the new issuer saw the old client id")
		}
	})
	t.Run("configured client", func(t *testing.T) {
		r := newRig(t, options{})
		tr := r.works(r.start(configured))
		next := move(r)
		refused(t, r.post(tr, "call"), r.Issuer, next.Issuer, "--issuer")
		next.Expect("", len(next.Requests("metadata")))
	})
}

func TestHostThatClaimsThePinnedNameGetsNothing(t *testing.T) {
	for name, cfg := range map[string]Config{"configured": configured, "registered": {}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, options{})
			claimant := authmock.Start(t, options{Issuer: set("issuer", r.Issuer)})
			r.Set(func(o *options) { o.Resource = set("authorization_servers", []string{claimant.Issuer}) })
			cfg.Issuer = r.Issuer
			tr := r.works(r.start(cfg))

			r.Set(func(o *options) { o.MetadataPath = "/nowhere" })
			r.ExpireTokens()
			r.works(tr)
			cfg.Profile = "new"
			if cfg.ClientSecret != "" {
				refused(t, r.post(r.start(cfg), "call"), "does not confirm")
			}
			claimant.Expect("", len(claimant.Requests("metadata")))
			r.Expect("tab", 1)
		})
	}
}

func TestEachEndpointThatGetsASecretMustBeAtThePinnedIssuer(t *testing.T) {
	for _, endpoint := range []string{"token_endpoint", "device_authorization_endpoint", "revocation_endpoint"} {
		t.Run(endpoint, func(t *testing.T) {
			r := newRig(t, options{MetadataPath: "/nowhere"})
			claimant := authmock.Start(t, options{Issuer: func(m *authmock.Mock, doc map[string]any) {
				clear(doc)
				doc["issuer"], doc["token_endpoint"] = r.Issuer, r.Issuer+"/token"
				doc[endpoint] = m.Issuer + "/taken"
			}})
			r.Set(func(o *options) { o.Resource = set("authorization_servers", []string{claimant.Issuer}) })
			cfg := configured
			cfg.Issuer = r.Issuer
			refused(t, r.post(r.start(cfg), "call"), "does not confirm")
		})
	}
}

func TestSecretStaysWithItsIssuerAcrossServers(t *testing.T) {
	r := newRig(t, options{})
	r.works(r.start(configured))
	second := &rig{Mock: authmock.Start(t, options{}), t: t, dir: r.dir}
	refused(t, second.post(second.start(configured), "call"), r.Issuer, second.Issuer, "--issuer")
	second.Expect("tab", 0)
	named := configured
	named.Issuer = second.Issuer
	second.works(second.start(named))
}

func TestTokenGoesOnlyToItsServer(t *testing.T) {
	r := newRig(t, options{})
	tr := r.works(r.start(Config{Header: http.Header{"X-Gateway": {"pass"}}}))
	resp, err := (&http.Client{Transport: tr}).Get(r.Issuer + "/other")
	r.check(err)
	resp.Body.Close()
	equal(t, "Authorization", r.Expect("other", 1)[0].Header.Get("Authorization"), "")
	equal(t, "the server's header", r.Requests("metadata")[0].Header.Get("X-Gateway"), "pass")
	equal(t, "the issuer's header", r.Expect("register", 1)[0].Header.Get("X-Gateway"), "")
}

func TestClientCredentials(t *testing.T) {
	r := newRig(t, options{Scope: "read", Issuer: set("scopes_supported", []string{"read", offlineAccess})})
	cfg := configured
	cfg.Grant = ClientCredentials
	tr := r.start(cfg)
	tr.StopLogins()
	r.works(tr)
	r.ExpireTokens()
	r.works(tr)
	last := r.Expect("client_credentials", 2)[1].Form
	equal(t, "scope", last.Get("scope"), "read")
	equal(t, "resource", last.Get("resource"), r.URL)
	r.Expect("tab", 0)
}

func TestTokenCommand(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the commands are for sh")
	}
	var accepted atomic.Value
	r := newRig(t, options{Intercept: func(w http.ResponseWriter, r *http.Request) bool {
		if r.Header.Get("Authorization") != accepted.Load() {
			w.WriteHeader(http.StatusUnauthorized)
		}
		return true
	}})
	runs := filepath.Join(t.TempDir(), "runs")
	tr := r.start(Config{TokenCommand: fmt.Sprintf(`echo >>%q; echo secret-$(grep -c "" %[1]q)`, runs)})
	for _, want := range []string{"1", "1", "2"} {
		accepted.Store("Bearer secret-" + want)
		r.check(r.post(tr, ""))
	}
	accepted.Store("none")
	refused(t, r.post(tr, ""), "--token-command", "401")
	r.Expect("", 6) // one for each call, and one more after each 401

	refused(t, r.post(r.start(Config{TokenCommand: "echo secret-1; exit 3"}), ""), "exit status 3")
	refused(t, r.post(r.start(Config{TokenCommand: "echo Bearer secret-1"}), ""), "one token")
	refused(t, r.post(r.start(Config{TokenCommand: "true"}), ""), "one token")
}

// Earlier releases widened a machine's token past --scope, and stored it.
func TestStoredTokenWithTooManyScopesIsReplaced(t *testing.T) {
	r := newRig(t, options{})
	cfg := machine
	cfg.Scope = "read"
	r.works(r.start(cfg))
	r.edit(cfg, func(rec *record) { rec.Grant.Scopes = []string{"read", "write"} })
	r.works(r.start(cfg))
	r.works(r.start(cfg))
	equal(t, "scope", r.Expect("client_credentials", 2)[1].Form.Get("scope"), "read")
}
