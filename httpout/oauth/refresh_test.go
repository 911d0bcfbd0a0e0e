package oauth

import (
	"net/http"
	"testing"
	"time"

	"mcp-bridge/testdata/authmock"
)

// answer returns a handler that refuses with a status, and with an OAuth error if code is not empty.
func answer(status int, code string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if code == "" {
			http.Error(w, "no", status)
			return
		}
		authmock.JSON(w, status, fields{"error": code})
	}
}

// failFor makes the refresh seem to have been failing for that much longer.
func (r *rig) failFor(d time.Duration) {
	r.edit(Config{}, func(rec *record) { rec.Grant.FailingSince = rec.Grant.FailingSince.Add(-d) })
}

// What the server side of each official SDK needs, and how it refuses, as its source read in
// August 2026. Only the TypeScript and Python SDKs ship an issuer. Those of Go, C# and Rust are
// test or example code that people copy. The Java and Ruby SDKs have none.
func TestIssuersOfTheOfficialSDKs(t *testing.T) {
	for _, sdk := range []struct {
		name, source         string
		methods              []string
		accepts              func(*http.Request, string) bool
		deadToken, badClient http.HandlerFunc
		unclear              bool // a dead token looks like an outage
	}{
		{
			"TypeScript", "packages/server-legacy/src/auth: handlers/token.ts, middleware/clientAuth.ts",
			[]string{secretPost, "none"}, readsOnlyTheForm, answer(400, "invalid_grant"), answer(400, "invalid_client"), false,
		},
		{
			"TypeScript, its proxy, or a provider that throws a plain Error", "packages/server-legacy/src/auth/providers/proxyProvider.ts",
			[]string{secretPost, "none"}, readsOnlyTheForm, answer(500, "server_error"), answer(400, "invalid_client"), true,
		},
		{
			"Python 1.28", "mcp/server/auth: handlers/token.py, middleware/client_auth.py",
			[]string{secretPost, secretBasic}, readsIDFromTheForm, answer(400, "invalid_grant"), answer(401, "unauthorized_client"), false,
		},
		{
			"Python, main branch", "src/mcp/server/auth: handlers/token.py, middleware/client_auth.py",
			[]string{secretPost, secretBasic}, readsIDFromTheForm, answer(400, "invalid_grant"), answer(401, "invalid_client"), false,
		},
		{
			"Go", "internal/oauthtest/fake_authorization_server.go",
			[]string{secretPost, secretBasic}, nil, answer(400, ""), answer(401, ""), false,
		},
		{
			"C#", "tests/ModelContextProtocol.TestOAuthServer/Program.cs",
			[]string{secretPost}, readsOnlyTheForm, answer(400, "invalid_grant"), answer(401, ""), false,
		},
		{ // It refuses every refresh, before it looks at the client.
			"Rust", "examples/servers/src/complex_auth_streamhttp.rs",
			nil, readsOnlyTheForm, answer(400, "unsupported_grant_type"), answer(400, "unsupported_grant_type"), false,
		},
	} {
		t.Run(sdk.name, func(t *testing.T) {
			t.Log("the source is", sdk.source)
			r := newRig(t, options{
				Scope: "read", Issuer: set("token_endpoint_auth_methods_supported", sdk.methods),
				Method: "asked", Accepts: sdk.accepts, DeadToken: sdk.deadToken, BadClient: sdk.badClient,
			})
			tr := r.works(r.start(Config{}))
			r.ExpireTokens()
			r.works(tr)
			r.Expect("tab", 1)

			r.RevokeGrants()
			if sdk.unclear {
				refused(t, r.post(tr, "call"), "refresh the token")
				r.failFor(unclearLoginDelay)
			}
			r.works(r.start(Config{}))
			r.Expect("tab", 2)

			r.ForgetClients()
			r.works(r.start(Config{}))
			r.Expect("tab", 3)
		})
	}
}

func TestFailingRefreshEndsInOneLogin(t *testing.T) {
	for name, c := range map[string]struct {
		answer   http.HandlerFunc
		patience time.Duration
	}{
		"bare 401":                {answer(401, ""), 0},
		"invalid_request":         {answer(400, "invalid_request"), 0},
		"invalid_target":          {answer(400, "invalid_target"), 0},
		"GitHub's refusal in 200": {answer(200, "bad_refresh_token"), 0},
		"500":                     {answer(500, ""), unclearLoginDelay},
		"a firewall's 403":        {answer(403, ""), unclearLoginDelay},
		"503":                     {answer(503, ""), outageLoginDelay},
		"429":                     {answer(429, "slow_down"), outageLoginDelay},
		"no token in 200":         {answer(200, ""), outageLoginDelay},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, options{})
			r.works(r.start(Config{}))
			kept := r.stored(Config{}).RefreshToken
			r.Set(func(o *options) {
				o.Callback = deny
				o.Intercept = func(w http.ResponseWriter, req *http.Request) bool {
					return req.Form.Has("refresh_token") && at("/token", c.answer)(w, req)
				}
			})
			r.age(Config{})
			if c.patience > 0 {
				for range 2 {
					refused(t, r.post(r.start(Config{}), "call"), "refresh the token", "mcp-bridge login")
					r.Expect("tab", 1)
					r.failFor(c.patience / 2)
				}
			}
			tr := r.start(Config{})
			refused(t, r.post(tr, "call"), "access_denied")
			refused(t, r.post(tr, "call"))
			r.Expect("tab", 2)
			equal(t, "the refresh token", r.stored(Config{}).RefreshToken, kept)

			r.Set(func(o *options) { o.Intercept = nil })
			r.works(tr)
			r.Expect("tab", 2)
			equal(t, "the failure is forgotten", r.stored(Config{}).FailingSince.IsZero(), true)
		})
	}
}

func TestFailingRefreshOpensNoTabWhileTheTokenWorks(t *testing.T) {
	r := newRig(t, options{})
	r.works(r.start(Config{}))
	r.Set(func(o *options) { o.Intercept = at("/token", answer(401, "")) })
	r.edit(Config{}, func(rec *record) { rec.Grant.Expiry = rec.Grant.Issued })
	r.works(r.start(Config{}))
	r.Expect("refresh_token", 1)
	r.Expect("tab", 1)
}

func TestOnlyInvalidGrantErases(t *testing.T) {
	r := newRig(t, options{DeadToken: answer(401, "invalid_grant")})
	r.works(r.start(Config{}))
	r.RevokeGrants()
	for range 2 {
		refused(t, r.post(r.startWithoutLogins(Config{}), "call"), "stopped")
	}
	r.Expect("refresh_token", 1)
	equal(t, "the refresh token", r.stored(Config{}).RefreshToken, "")
}

func TestScopeInARefresh(t *testing.T) {
	for name, c := range map[string]struct {
		refuses   http.HandlerFunc
		withScope bool // which request it refuses
		requests  int  // for two refreshes
	}{
		"Entra needs it":             {answer(400, "invalid_request"), false, 3},
		"Entra, behind a proxy":      {answer(500, "server_error"), false, 3},
		"less was granted than that": {answer(400, "invalid_scope"), true, 2},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, options{Scope: "read write", Intercept: func(w http.ResponseWriter, req *http.Request) bool {
				return req.Form.Has("refresh_token") && (req.Form.Get("scope") == "read write") == c.withScope && at("/token", c.refuses)(w, req)
			}})
			r.works(r.start(Config{}))
			for range 2 {
				r.age(Config{})
				r.works(r.start(Config{}))
			}
			r.Expect("refresh_token", c.requests)
			r.Expect("tab", 1)
		})
	}
}

// With no refresh token, nothing would say that the issuer has forgotten the client too.
func TestIssuerThatLostATokenGetsANewClient(t *testing.T) {
	r := newRig(t, options{NoRefresh: true})
	r.works(r.start(Config{}))
	r.age(Config{})
	tr := r.works(r.start(Config{}))
	r.Expect("register", 1)
	r.ForgetClients()
	r.works(tr)
	r.Expect("register", 2)
}
