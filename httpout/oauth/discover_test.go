package oauth

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"mcp-bridge/testdata/authmock"
)

func TestScopeSelection(t *testing.T) {
	published := set("scopes_supported", []string{"a", "b"})
	offline := set("scopes_supported", []string{"openid", "api", offlineAccess})
	for name, c := range map[string]struct {
		opts options
		cfg  Config
		want string
	}{
		"challenge first":      {options{Scope: "api", Resource: published}, Config{}, "[api] []"},
		"then metadata":        {options{Resource: published}, Config{}, "[a b] []"},
		"none invented":        {options{Issuer: offline}, Config{}, "[] []"},
		"offline_access":       {options{Scope: "api", Issuer: offline}, Config{}, "[api offline_access] [consent]"},
		"prompt removed":       {options{Scope: "api", Issuer: offline}, Config{AuthorizeParams: url.Values{"prompt": {""}}}, "[api offline_access] []"},
		"flag taken as it is":  {options{Scope: "api", Issuer: offline}, Config{Scope: "x y"}, "[x y] []"},
		"flag asks for no one": {options{Scope: "api"}, Config{Scope: None}, "[] []"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, c.opts)
			r.works(r.start(c.cfg))
			form := r.Expect("tab", 1)[0].Form
			equal(t, "scope and prompt", fmt.Sprint(form["scope"], form["prompt"]), c.want)
			if body := r.Expect("register", 1)[0].Body; !strings.Contains(body, `"refresh_token"`) || !strings.Contains(body, `"native"`) {
				t.Errorf("the registration is %s", body)
			}
		})
	}
}

// Each vendor is refused with the name of an override, which then works.
func TestOverrides(t *testing.T) {
	bare := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(bare.Close)
	tenant := bare.URL
	for name, c := range map[string]struct {
		opts     options
		says     []string
		override Config
	}{
		"no PKCE in the metadata": {
			options{Issuer: set("code_challenge_methods_supported", nil)},
			[]string{"code_challenge_methods_supported", "--assume-pkce"}, Config{AssumePKCE: true},
		},
		"only plain PKCE": {
			options{Issuer: set("code_challenge_methods_supported", []string{"plain"})},
			[]string{"S256", "--assume-pkce"}, Config{AssumePKCE: true},
		},
		"another issuer": {
			options{IssuerPath: "/tenant", Issuer: set("issuer", tenant)},
			[]string{"/tenant", tenant, "--issuer"}, Config{Issuer: tenant},
		},
		"another resource": {
			options{Resource: set("resource", tenant)},
			[]string{tenant, "--resource"}, Config{Resource: tenant},
		},
		"resource rejected": {
			options{Intercept: func(w http.ResponseWriter, r *http.Request) bool {
				bad := r.URL.Path == "/token" && r.Form.Has("resource")
				if bad {
					authmock.Refuse(w, "invalid_request", "AADSTS9010010: no match")
				}
				return bad
			}},
			[]string{"AADSTS9010010", "--resource none"}, Config{Resource: None},
		},
		"audience needed": {
			options{Audience: "api"},
			[]string{"401", "--authorize-param"}, Config{AuthorizeParams: url.Values{"audience": {"api"}}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, c.opts)
			strict := r.start(Config{})
			for range 3 {
				refused(t, r.post(strict, "call"), c.says...)
			}
			if tabs := len(r.Requests("tab")); tabs > 1 {
				t.Errorf("%d tabs for three refusals", tabs)
			}
			tr := r.works(r.start(c.override))
			r.ExpireTokens()
			r.works(tr) // by a refresh, for which the mock wants the same resource
			if tabs := len(r.Requests("tab")); tabs > 2 {
				t.Errorf("%d tabs in all", tabs)
			}
		})
	}
}

func TestPublishedResourceIsSentByteForByte(t *testing.T) {
	for _, path := range []string{"", "/", "/v1", "/v1/mcp/"} {
		t.Run("path "+path, func(t *testing.T) {
			r := newRig(t, options{})
			resource := "http://" + r.ServerAddr + path
			r.Set(func(o *options) { o.Resource = set("resource", resource) })
			r.works(r.start(Config{}))
			equal(t, "resource", r.Expect("authorization_code", 1)[0].Form.Get("resource"), resource)
		})
	}
}

func TestResourceCovers(t *testing.T) {
	for resource, want := range map[string]bool{
		"https://API.test:443/v1": true, "https://api.test/v": false, "https://api.test/v1/mcp/x": false,
		"http://api.test/v1/mcp": false, "https://api.test:8443": false, "https://api.test/#x": false, "": false,
	} {
		equal(t, resource, resourceCovers(resource, mustParse("https://api.test/v1/mcp")), want)
	}
}

func TestOnlyAnEmptyPathEqualsASlash(t *testing.T) {
	listWithSlash := func(m *authmock.Mock, doc map[string]any) { doc["authorization_servers"] = []string{m.Issuer + "/"} }
	t.Run("empty path", func(t *testing.T) {
		r := newRig(t, options{Resource: listWithSlash})
		r.Set(func(o *options) { o.Callback = func(a url.Values) { a.Set("iss", r.Issuer+"/") } })
		refused(t, r.post(r.start(Config{}), "call"), "comes from the issuer")
		r.Set(func(o *options) { o.Callback = func(a url.Values) { a.Set("iss", r.Issuer) } })
		r.works(r.start(Config{}))
	})
	t.Run("tenant", func(t *testing.T) {
		r := newRig(t, options{IssuerPath: "/tenant", Resource: listWithSlash})
		refused(t, r.post(r.start(Config{}), "call"), "--issuer")
	})
}

func TestMetadataOrder(t *testing.T) {
	const realm = "/auth/realms/r"
	r := newRig(t, options{
		IssuerPath: realm, MetadataPath: realm + "/.well-known/openid-configuration",
		Intercept: at("/.well-known/openid-configuration"+realm, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") }),
	})
	r.works(r.start(Config{}))
	for i, want := range []string{
		"/.well-known/oauth-protected-resource/v1/mcp", "/.well-known/oauth-authorization-server" + realm,
		"/.well-known/openid-configuration" + realm, realm + "/.well-known/openid-configuration",
	} {
		equal(t, "the path", r.Expect("metadata", 4)[i].Path, want)
	}

	r.Set(func(o *options) { o.MetadataPath = "/nowhere" })
	refused(t, r.post(r.start(Config{Profile: "other"}), "call"), "no metadata")
	r.Expect("register", 1) // and none at a guessed address
}

func TestServerWithoutMetadata(t *testing.T) {
	unpublished := func(_ *authmock.Mock, doc map[string]any) { clear(doc) }
	t.Run("default endpoints", func(t *testing.T) {
		r := newRig(t, options{Resource: unpublished})
		toIssuer := httputil.NewSingleHostReverseProxy(mustParse(r.Issuer))
		r.Set(func(o *options) {
			o.Intercept = func(w http.ResponseWriter, req *http.Request) bool {
				endpoint := strings.Count(req.URL.Path, "/") == 1 && req.Host == r.ServerAddr
				if endpoint {
					req.Host = r.IssuerAddr
					toIssuer.ServeHTTP(w, req)
				}
				return endpoint
			}
		})
		r.works(r.start(Config{}))
	})
	t.Run("issuer from the flag", func(t *testing.T) {
		r := newRig(t, options{Resource: unpublished})
		r.works(r.start(Config{Issuer: r.Issuer}))
	})
	t.Run("no OAuth at all", func(t *testing.T) {
		r := newRig(t, options{Resource: unpublished})
		refused(t, r.post(r.start(Config{}), "call"), "--header")
	})
	t.Run("outage", func(t *testing.T) {
		r := newRig(t, options{Intercept: at("/.well-known/oauth-protected-resource/v1/mcp", func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusServiceUnavailable)
		})})
		refused(t, r.post(r.start(Config{}), "call"), "503")
		r.Expect("register", 0)
	})
}

func TestErrorsShowNoKeyFromThePath(t *testing.T) {
	for name, metadata := range map[string]http.HandlerFunc{
		"outage": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) },
		"reset":  func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"absent": http.NotFound,
		"another origin": func(w http.ResponseWriter, _ *http.Request) {
			authmock.JSON(w, http.StatusOK, fields{"resource": "https://other.test/secret-key/mcp", "authorization_servers": "https://unused.test"})
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, options{Intercept: func(w http.ResponseWriter, req *http.Request) bool {
				if req.Method == http.MethodGet {
					metadata(w, req)
				} else {
					w.Header().Set("WWW-Authenticate", `Bearer resource_metadata="http://`+req.Host+`/secret-key/metadata"`)
					w.WriteHeader(http.StatusUnauthorized)
				}
				return true
			}})
			r.URL = "http://" + r.ServerAddr + "/secret-key/mcp"
			refused(t, r.post(r.start(Config{}), "call"), "metadata")
		})
	}
}

func TestOnlyWebPagesAreOpened(t *testing.T) {
	for _, page := range []string{
		"file:///tmp/page", "app://sign-in", "javascript:1", "http://auth.test/", "-flag", "https://auth.test/?a b", "https://auth.test/?\u009b", "https:///x", "",
	} {
		t.Run(page, func(t *testing.T) {
			r := newRig(t, options{Manual: true, Issuer: set("authorization_endpoint", page)})
			refused(t, r.post(r.start(Config{}), "call"), "refusing")
			r.Expect("tab", 0)
		})
	}
}

func TestMetadataThatCannotBeReachedIsNotGuessed(t *testing.T) {
	for says, intercept := range map[string]func(http.ResponseWriter, *http.Request) bool{
		"too many redirects": at("/.well-known/oauth-protected-resource/v1/mcp", func(w http.ResponseWriter, req *http.Request) {
			http.Redirect(w, req, req.URL.Path, http.StatusFound)
		}),
		"not a URL": at("/v1/mcp", func(w http.ResponseWriter, req *http.Request) {
			w.Header().Set("WWW-Authenticate", `Bearer resource_metadata="http://`+req.Host+`/secret-key/%zz"`)
			w.WriteHeader(http.StatusUnauthorized)
		}),
	} {
		t.Run(says, func(t *testing.T) {
			r := newRig(t, options{Intercept: intercept})
			refused(t, r.post(r.start(Config{}), "call"), says)
			r.Expect("register", 0)
		})
	}
}

func TestKeysComeOnlyFromTheIssuersOwnMetadata(t *testing.T) {
	another := func(m *authmock.Mock, doc map[string]any) {
		doc["issuer"], doc["jwks_uri"] = "https://other.test", m.Issuer+"/keys"
	}
	for says, opts := range map[string]options{"names the issuer": {Issuer: another}, "no jwks_uri": {}} {
		t.Run(says, func(t *testing.T) {
			r := newRig(t, opts)
			_, err := FindKeys(t.Context(), &http.Transport{DisableKeepAlives: true}, mustParse(r.Issuer))
			if !strings.Contains(fmt.Sprint(err), says) {
				t.Errorf("got %v", err)
			}
		})
	}
}
