package oauth

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"mcp-bridge/framing"
	"mcp-bridge/testdata/authmock"
)

func param(name, value string) Config { return Config{AuthorizeParams: url.Values{name: {value}}} }

var machine = Config{Grant: ClientCredentials, ClientID: authmock.ClientID, ClientSecret: authmock.ClientSecret}

// tokenOf makes a call as a new copy of an entry, and returns the token that it sent.
func (r *rig) tokenOf(cfg Config) string {
	r.t.Helper()
	r.works(r.start(cfg))
	calls := r.Requests("mcp")
	return calls[len(calls)-1].Header.Get("Authorization")
}

func TestEachEntryHasItsOwnSignIn(t *testing.T) {
	r := newRig(t, options{})
	entries := []Config{
		{Scope: "read write"}, {Scope: "read"}, {Scope: None}, param("login_hint", "a"), param("login_hint", "b"),
		{Resource: "api://a"}, {Resource: "api://b"}, {Resource: None}, {Issuer: r.Issuer}, {Profile: "work"},
		{ClientMetadataURL: "https://client.test/client.json"}, configured, machine, {},
	}
	var tokens []string
	for _, cfg := range entries {
		token := r.tokenOf(cfg)
		if slices.Contains(tokens, token) {
			t.Errorf("%+v acts as an earlier entry", cfg)
		}
		tokens = append(tokens, token)
	}
	for i, cfg := range entries {
		equal(t, fmt.Sprintf("the token of %+v", cfg), r.tokenOf(cfg), tokens[i])
		result, err := r.start(cfg).Logout(t.Context())
		r.check(err)
		equal(t, "the result of logout", result, Revoked)
	}
	files, _ := filepath.Glob(filepath.Join(r.dir, "*.json"))
	equal(t, "the number of files", len(files), 0)
}

func TestFlagsThatChangeNoTokenShareASignIn(t *testing.T) {
	r := newRig(t, options{})
	r.check(r.start(Config{Scope: "a b", Issuer: r.Issuer}).Login(t.Context()))
	r.works(r.start(Config{Scope: "b  a a", Issuer: r.Issuer + "/", Grant: Device, AssumePKCE: true, CallbackHost: "localhost"}))
	r.Expect("tab", 1)
}

func TestOneEntrysTabHoldsUpNoOther(t *testing.T) {
	r := newRig(t, options{Manual: true})
	first := r.postLater(r.start(param("login_hint", "a")))
	tab := r.NextTab()
	second := r.postLater(r.start(param("login_hint", "b")))
	r.Approve(r.NextTab())
	r.check(<-second)
	r.Approve(tab)
	r.check(<-first)
}

func TestNothingIsRefreshedOrErasedWithoutItsSecret(t *testing.T) {
	// Some issuers give the same answer to a missing secret as to a dead token.
	r := newRig(t, options{BadClient: func(w http.ResponseWriter, _ *http.Request) { authmock.Refuse(w, "invalid_grant", "") }})
	r.works(r.start(configured))
	r.age(configured)
	for says, cfg := range map[string]Config{
		"stopped":         {},
		"--client-secret": {ClientID: authmock.ClientID},
		"--issuer":        {ClientID: authmock.ClientID, ClientSecret: "another client's", SecretFromEnv: true},
	} {
		refused(t, r.post(r.startWithoutLogins(cfg), "call"), says)
	}
	r.Expect("refresh_token", 0)
	refused(t, r.post(r.startWithoutLogins(Config{ClientID: authmock.ClientID, ClientSecret: "typo"}), "call"))
	r.works(r.start(configured))
	r.Expect("tab", 1)
}

func TestSecretFromTheEnvironment(t *testing.T) {
	inherited := configured
	inherited.SecretFromEnv = true
	t.Run("goes to no issuer that only the server names", func(t *testing.T) {
		r := newRig(t, options{})
		cfg := inherited
		for _, cfg.Grant = range []GrantType{Browser, Device, ClientCredentials} {
			refused(t, r.post(r.start(cfg), "call"), "--issuer "+r.Issuer)
		}
		r.Expect("", len(r.Requests("metadata"))+len(r.Requests("mcp")))
	})
	t.Run("is tied to its issuer by a login", func(t *testing.T) {
		r := newRig(t, options{})
		named := inherited
		named.Issuer = r.Issuer
		r.works(r.start(named))
		tr := r.works(r.start(inherited))
		r.ExpireTokens()
		r.works(tr)
		r.Expect("refresh_token", 1)

		second := &rig{Mock: authmock.Start(t, options{}), t: t, dir: r.dir}
		refused(t, second.post(second.start(inherited), "call"), "--issuer "+second.Issuer)
		second.Expect("tab", 0)
	})
	t.Run("is not tied by a login that had no secret", func(t *testing.T) {
		r := newRig(t, options{})
		r.Adopt("public", "", "secret-unused", "")
		r.works(r.start(Config{ClientID: "public"}))
		inherited := inherited
		inherited.ClientID = "public"
		r.ExpireTokens()
		tr := r.works(r.start(inherited))
		if refresh := r.Expect("refresh_token", 1)[0]; refresh.Form.Has("client_secret") || refresh.Header.Get("Authorization") != "" {
			t.Errorf("the refresh had a secret: %v", refresh)
		}
		r.RevokeGrants()
		refused(t, r.post(tr, "call"), "--issuer")
	})
	t.Run("is not tied by an issuer that hands out the same id", func(t *testing.T) {
		r := newRig(t, options{})
		r.Set(func(o *options) {
			o.Intercept = at("/register", func(w http.ResponseWriter, _ *http.Request) {
				authmock.JSON(w, http.StatusCreated, fields{"client_id": authmock.ClientID, "client_secret": authmock.ClientSecret})
			})
		})
		r.works(r.start(Config{}))
		refused(t, r.post(r.start(inherited), "call"), "--issuer")
	})
	t.Run("has no hint that a shell would run", func(t *testing.T) {
		r := newRig(t, options{IssuerPath: "/$HOME;x"})
		if hint := framing.HintOf(r.post(r.start(inherited), "call")); !strings.Contains(hint, "--issuer") || strings.Contains(hint, "$HOME") {
			t.Errorf("the hint is %q", hint)
		}
	})
}

// mockNetwork stands for the hosts mcp.test and auth.test.
type mockNetwork struct{ *authmock.Mock }

func (n mockNetwork) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.URL.Scheme, req.URL.Host = "http", map[string]string{"mcp.test": n.ServerAddr, "auth.test": n.IssuerAddr}[req.URL.Host]
	return (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
}

// newVersion1Rig starts from a store that the first release wrote. See testdata/version1/README.md.
func newVersion1Rig(t *testing.T, name string) *rig {
	r := newRig(t, options{ServerURL: "https://mcp.test", IssuerURL: "https://auth.test", Scope: "read"})
	r.base = mockNetwork{r.Mock}
	r.check(os.CopyFS(r.dir, os.DirFS(filepath.Join("testdata", "version1", name))))
	files, _ := filepath.Glob(filepath.Join(r.dir, "*.json"))
	data, err := os.ReadFile(files[0])
	r.check(err)
	var file struct{ Grant grant }
	r.check(json.Unmarshal(data, &file))
	g := file.Grant
	r.Adopt(g.Client.ID, g.Resource, g.AccessToken, g.RefreshToken)
	return r
}

func TestVersion1SignInsOpenWhereTheyFit(t *testing.T) {
	inherited := configured
	inherited.SecretFromEnv = true
	upgraded := inherited
	upgraded.Issuer = "https://auth.test"
	for name, c := range map[string]struct{ fit, misfit []Config }{
		"plain": {
			[]Config{{}, {Scope: "read"}},
			[]Config{{Scope: "read write"}, {Resource: None}, {Issuer: "https://other.test"}, {Profile: "work"}, param("login_hint", "a"), configured},
		},
		"unexpired":    {fit: []Config{{}}},
		"profile":      {[]Config{{Profile: "work"}}, []Config{{}}},
		"device":       {fit: []Config{{Grant: Device}, {}}},
		"scope":        {[]Config{{Scope: "write read"}}, []Config{{Scope: "read"}, {Scope: None}}},
		"resource":     {[]Config{{Resource: "api://tenant-a"}}, []Config{{Resource: "api://tenant-b"}, {}}},
		"no-resource":  {[]Config{{Resource: None}}, []Config{{}}},
		"issuer":       {fit: []Config{{Issuer: "https://auth.test"}}},
		"offline":      {fit: []Config{param("access_type", "offline")}},
		"login-hint":   {misfit: []Config{param("login_hint", "b")}},
		"secret":       {[]Config{configured, inherited, upgraded}, []Config{{}, {ClientID: authmock.ClientID}}},
		"machine":      {[]Config{machine}, []Config{configured, {}}},
		"metadata-url": {[]Config{{ClientMetadataURL: "https://client.test/client.json"}}, []Config{{}}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newVersion1Rig(t, name)
			if name == "secret" {
				r.ExpireTokens() // else the one without the secret gets by on the access token
			}
			for _, cfg := range c.misfit {
				if r.post(r.startWithoutLogins(cfg), "call") == nil {
					t.Errorf("%+v took the sign-in", cfg)
				}
			}
			for range 2 {
				for _, cfg := range c.fit {
					if err := r.post(r.startWithoutLogins(cfg), "call"); err != nil {
						t.Errorf("%+v: %v", cfg, err)
					}
					r.ExpireTokens()
				}
			}
			if len(c.fit) > 0 {
				result, err := r.start(c.fit[0]).Logout(t.Context())
				r.check(err)
				equal(t, "the result of logout", result, Revoked)
				equal(t, "the token after logout", r.stored(c.fit[len(c.fit)-1]).AccessToken, "")
			}
		})
	}
}

func TestVersion1SignInSurvivesAnotherEntrysLogin(t *testing.T) {
	r := newVersion1Rig(t, "secret")
	r.works(r.start(machine))
	equal(t, "the other sign-ins", fmt.Sprint(r.start(machine).OtherSignIns()), `[{--client-id "configured-client" false}]`)
	r.works(r.startWithoutLogins(configured))
}

func TestLoginReplacesAVersion1SignIn(t *testing.T) {
	r := newVersion1Rig(t, "machine")
	r.check(r.start(machine).Login(t.Context()))
	_, err := r.start(machine).Logout(t.Context())
	r.check(err)
	equal(t, "the file exists", r.start(machine).store.exists(), false)
}

func TestLogoutNamesTheResourceOfAVersion1SignIn(t *testing.T) {
	for name, want := range map[string]string{"resource": `[{--resource "api://tenant-a" false}]`, "no-resource": `[{--resource "none" false}]`} {
		t.Run(name, func(t *testing.T) {
			r := newVersion1Rig(t, name)
			equal(t, "the other sign-ins", fmt.Sprint(r.start(Config{}).OtherSignIns()), want)
		})
	}
}
