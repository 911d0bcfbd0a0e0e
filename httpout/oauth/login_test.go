package oauth

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/testdata/authmock"
)

func TestLoginOutlivesItsRequest(t *testing.T) {
	r := newRig(t, options{Manual: true})
	tr := r.start(Config{})
	ctx, cancel := context.WithCancel(t.Context())
	first := make(chan error)
	go func() { first <- send(ctx, tr, http.MethodPost, "call", nil) }()
	tab := r.NextTab()
	cancel()
	refused(t, <-first, "mcp-bridge login")
	retry := r.postLater(tr)
	if page := r.Approve(tab); !strings.Contains(page, "<h1>Signed in</h1>") {
		t.Errorf("the page is %s", page)
	}
	r.check(<-retry)
	r.Expect("tab", 1)
	r.awaitOutput(1, "\n"+tab+"\n")
}

// abandon begins a login and stops its Transport. It returns the tab.
func (r *rig) abandon(cfg Config) string {
	tr := r.start(cfg)
	done := r.postLater(tr)
	tab := r.NextTab()
	tr.Close()
	refused(r.t, <-done, "stopped")
	return tab
}

func TestNextCopyFinishesTheLogin(t *testing.T) {
	r := newRig(t, options{Manual: true})
	tab := r.abandon(Config{})
	done := r.postLater(r.start(Config{}))
	r.awaitOutput(2, tab)
	r.Approve(tab)
	r.check(<-done)
	r.Expect("tab", 1)
	r.Expect("register", 1)
}

func TestEitherTabFinishesTheLogin(t *testing.T) {
	for approved := range 2 {
		t.Run(fmt.Sprint("tab ", approved), func(t *testing.T) {
			r := newRig(t, options{Manual: true})
			tabs := []string{r.abandon(Config{})}
			r.edit(Config{}, func(rec *record) { rec.Attempts[0].Opened = time.Now().Add(-resumeWindow - time.Second) })
			done := r.postLater(r.start(Config{}))
			tabs = append(tabs, r.NextTab())
			r.Approve(tabs[approved])
			r.check(<-done)
			r.Expect("register", 1)
		})
	}
}

func TestOpenTabIsNotUsedForOtherFlags(t *testing.T) {
	r := newRig(t, options{Manual: true})
	r.abandon(Config{})
	done := r.postLater(r.start(Config{Resource: None}))
	r.Approve(r.NextTab())
	r.check(<-done)
}

func TestClientWhoseLoginNeverCameBackIsReplaced(t *testing.T) {
	r := newRig(t, options{NoRefresh: true})
	r.works(r.start(Config{}))
	r.age(Config{})
	r.ForgetClients()
	r.Set(func(o *options) { o.Manual = true })
	equal(t, "the page", r.Approve(r.abandon(Config{})), "unknown client or redirect\n")
	r.Set(func(o *options) { o.Manual = false })
	r.works(r.start(Config{}))
	r.Expect("register", 2)
}

func TestClientRefusedAtTheCallbackIsReplaced(t *testing.T) {
	r := newRig(t, options{NoRefresh: true})
	tr := r.works(r.start(Config{}))
	r.age(Config{})
	r.Set(func(o *options) {
		o.Callback = func(answer url.Values) {
			answer.Set("error", "invalid_client")
			o.Callback = nil
		}
	})
	r.works(tr)
	r.Expect("register", 2)
}

func TestLoginTimesOut(t *testing.T) {
	r := newRig(t, options{Manual: true})
	r.abandon(Config{})
	tr := r.start(Config{})
	l := &login{Transport: tr}
	r.edit(Config{}, func(rec *record) { l.attempts = rec.Attempts })
	l.latest().Ends = time.Now()
	_, err := l.awaitCallback(nil)
	refused(t, signInError(err), "not finished in time", "mcp-bridge login")
	r.edit(Config{}, func(rec *record) {
		if rec.Client != nil || rec.Attempts != nil {
			t.Errorf("the store keeps the client or the attempt: %+v", rec)
		}
	})
}

func deny(answer url.Values) {
	answer.Del("code")
	answer.Set("error", "access_denied")
	answer.Set("error_description", "<b>no</b>\x1b[2J")
}

func TestDenialEndsTheLoginForAllCopies(t *testing.T) {
	r := newRig(t, options{Manual: true, Callback: deny})
	a, b := r.start(Config{}), r.start(Config{})
	first := r.postLater(a)
	tab := r.NextTab()
	second := r.postLater(b)
	r.awaitOutput(2, tab)
	page := r.Approve(tab)
	if !strings.Contains(page, "Not signed in") || !strings.Contains(page, "access_denied: &lt;b&gt;no") {
		t.Errorf("the page is %s", page)
	}
	refused(t, <-first, `access_denied: <b>no</b>\x1b[2J`)
	refused(t, <-second, "access_denied")
	refused(t, r.post(a, "retry"), "access_denied")
	r.Expect("tab", 1)

	r.Set(func(o *options) { o.Manual, o.Callback = false, nil })
	r.works(r.start(Config{})) // a restart is the user's wish to try again
	r.works(a)
	r.Expect("register", 1)
}

func TestCallbackWithAnotherStateIsIgnored(t *testing.T) {
	r := newRig(t, options{Manual: true})
	done := r.postLater(r.start(Config{}))
	tab := r.NextTab()
	for _, query := range []string{"?code=x&state=wrong", "?code=x", "?error=access_denied&state="} {
		if page := r.Approve(mustParse(tab).Query().Get("redirect_uri") + query); !strings.Contains(page, "out of date") {
			t.Errorf("%s gave %s", query, page)
		}
	}
	r.Approve(tab)
	r.check(<-done)
	r.Expect("authorization_code", 1)
}

func TestIssIsCheckedFirst(t *testing.T) {
	const advertised = "authorization_response_iss_parameter_supported"
	for name, opts := range map[string]options{
		"missing":       {Issuer: set(advertised, true)},
		"wrong":         {Callback: func(a url.Values) { a.Set("iss", "https://other.test") }},
		"empty":         {Callback: func(a url.Values) { a.Set("iss", "") }},
		"wrong, denied": {Callback: func(a url.Values) { deny(a); a.Set("iss", "https://other.test") }},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, opts)
			err := r.post(r.start(Config{}), "call")
			refused(t, err, "the answer")
			if strings.Contains(err.Error(), "access_denied") {
				t.Errorf("the error repeats a stranger's words: %v", err)
			}
			r.Expect("authorization_code", 0)
		})
	}
}

func TestCallbackPort(t *testing.T) {
	r := newRig(t, options{NoRefresh: true})
	redirect := func(cfg Config) *url.URL {
		r.check(r.start(cfg).Login(t.Context()))
		tabs := r.Requests("tab")
		return mustParse(tabs[len(tabs)-1].Form.Get("redirect_uri"))
	}
	first := redirect(Config{})
	equal(t, "the host", first.Hostname(), "127.0.0.1")
	equal(t, "the second address", redirect(Config{}).Host, first.Host)
	r.Expect("register", 1)

	busy, err := net.Listen("tcp", first.Host)
	r.check(err)
	defer busy.Close()
	redirect(Config{})
	r.Expect("register", 2)
	equal(t, "the host", redirect(Config{CallbackHost: "localhost"}).Hostname(), "localhost")

	fixed := configured
	fixed.CallbackPort = busy.Addr().(*net.TCPAddr).Port
	refused(t, r.post(r.start(fixed), "call"), first.Port(), "--callback-port")
	busy.Close()
	equal(t, "the fixed address", redirect(fixed).Host, first.Host)
}

func TestBackgroundRequestsOpenNoTabs(t *testing.T) {
	r := newRig(t, options{})
	tr := r.start(Config{})
	session := http.Header{"Mcp-Session-Id": {"1"}}
	refused(t, send(t.Context(), tr, http.MethodDelete, "", session))
	r.Expect("tab", 0)
	r.check(send(t.Context(), tr, http.MethodGet, "", session))
	r.ExpireTokens()
	r.check(send(t.Context(), tr, http.MethodGet, "", session))
	r.RevokeGrants()
	refused(t, send(t.Context(), tr, http.MethodGet, "", session))
	r.Expect("tab", 1)
	r.check(send(t.Context(), tr, http.MethodGet, "", nil)) // opens an HTTP+SSE conversation, for a caller
	r.Expect("tab", 2)
}

func TestUnattendedRequestRefreshesButOpensNoTab(t *testing.T) {
	r := newRig(t, options{})
	tr := r.start(Config{})
	unattended := bridge.Unattended(t.Context())
	refused(t, send(unattended, tr, http.MethodPost, "", nil), "sign-in")
	r.Expect("tab", 0)
	r.works(tr)
	r.ExpireTokens()
	r.check(send(unattended, tr, http.MethodPost, "", nil))
	r.Expect("tab", 1)
}

func TestRequestsThatRepeatThemselvesDoNotRepeatADeniedLogin(t *testing.T) {
	for _, method := range []string{"subscriptions/listen", "initialize"} {
		t.Run(method, func(t *testing.T) {
			r := newRig(t, options{Callback: deny})
			tr := r.start(Config{})
			for range 3 {
				refused(t, send(t.Context(), tr, http.MethodPost, "", http.Header{"Mcp-Method": {method}}))
				r.edit(Config{}, func(rec *record) { rec.Failure = nil }) // as if the pause were over
			}
			r.Expect("tab", 1)
			r.Set(func(o *options) { o.Callback = nil })
			r.works(tr)
		})
	}
}

func TestStreamThatIsAlwaysRefusedCostsOneRefresh(t *testing.T) {
	r := newRig(t, options{Intercept: func(w http.ResponseWriter, req *http.Request) bool {
		if isListening(req) {
			w.WriteHeader(http.StatusUnauthorized)
		}
		return isListening(req)
	}})
	r.works(r.start(Config{}))
	tr := r.start(Config{})
	for range 3 {
		if send(t.Context(), tr, http.MethodGet, "", http.Header{"Mcp-Session-Id": {"1"}}) == nil {
			t.Fatal("the stream was not refused")
		}
	}
	r.works(tr)
	r.Expect("refresh_token", 1)
	r.Expect("tab", 1)
}

func TestStopLoginsLeavesTokensWorking(t *testing.T) {
	r := newRig(t, options{})
	tr := r.works(r.start(Config{}))
	tr.StopLogins()
	r.ExpireTokens()
	r.works(tr)
	r.RevokeGrants()
	refused(t, r.post(tr, "call"), "stopped")
	r.Expect("tab", 1)
}

func TestWaitingLoginHoldsUpNoRefresh(t *testing.T) {
	r := newRig(t, options{Needs: func(body string) string { return strings.TrimPrefix(body, "read") }})
	tr := r.start(Config{})
	r.check(r.post(tr, "read"))
	r.Set(func(o *options) { o.Manual = true })
	stepUp := r.postLater(tr)
	tab := r.NextTab()
	r.ExpireTokens()
	r.check(r.post(tr, "read"))
	r.Approve(tab)
	r.check(<-stepUp)
}

func TestDeviceLoginSurvivesItsCopy(t *testing.T) {
	r := newRig(t, options{Scope: "read"})
	cfg := configured
	cfg.Grant = Device
	tr := r.start(cfg)
	first := r.postLater(tr)
	r.awaitOutput(1, "enter the code")
	tr.Close()
	refused(t, <-first, "stopped")
	second := r.postLater(r.start(cfg))
	r.awaitOutput(2, "enter the code")
	r.Approve(regexp.MustCompile(`http://\S+`).FindString(r.output.String()))
	r.check(<-second)
	equal(t, "resource", r.Expect("device", 1)[0].Form.Get("resource"), r.URL)
	r.Expect("tab", 0)
}

func TestExplicitLoginAndLogout(t *testing.T) {
	r := newRig(t, options{Needs: func(body string) string {
		if body == "call" {
			return ""
		}
		return "-" // as at Google, only a tool call needs a token
	}})
	logout := func(want LogoutResult) {
		t.Helper()
		got, err := r.start(Config{}).Logout(t.Context())
		r.check(err)
		equal(t, "the outcome", got, want)
	}
	logout(NotSignedIn)
	r.check(r.start(Config{}).Login(t.Context()))
	running := r.works(r.start(Config{}))
	r.Expect("tab", 1)

	logout(Revoked)
	equal(t, "the first to be revoked", r.Expect("revoke", 2)[0].Form.Get("token_type_hint"), "refresh_token")
	logout(NotSignedIn)
	r.Set(func(o *options) { o.Issuer = set("revocation_endpoint", nil) })
	r.works(running)
	r.Expect("tab", 2)
	logout(Forgotten)
}

func TestLogoutForgetsEvenIfRevokingFails(t *testing.T) {
	r := newRig(t, options{Intercept: at("/revoke", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })})
	tr := r.works(r.start(Config{}))
	if got, err := tr.Logout(t.Context()); got != Forgotten || err == nil || tr.store.exists() {
		t.Errorf("got %v, %v; the file exists: %v", got, err, tr.store.exists())
	}
}

func TestClientIdentity(t *testing.T) {
	const document = "https://client.test/metadata.json"
	const methods = "token_endpoint_auth_methods_supported"
	t.Run("metadata URL", func(t *testing.T) {
		r := newRig(t, options{Issuer: set("client_id_metadata_document_supported", true)})
		r.works(r.start(Config{ClientMetadataURL: document}))
		equal(t, "client_id", r.Expect("tab", 1)[0].Form.Get("client_id"), document)
		r.Expect("register", 0)
	})
	t.Run("metadata URL unsupported", func(t *testing.T) {
		r := newRig(t, options{})
		r.works(r.start(Config{ClientMetadataURL: document}))
		r.Expect("register", 1)
	})
	t.Run("secret in the form", func(t *testing.T) {
		r := newRig(t, options{Issuer: set(methods, []string{secretPost})})
		r.works(r.start(configured))
		equal(t, "client_secret", r.Expect("authorization_code", 1)[0].Form.Get("client_secret"), authmock.ClientSecret)
	})
	t.Run("secret in the header", func(t *testing.T) {
		r := newRig(t, options{})
		r.works(r.start(configured))
		equal(t, "client_secret", r.Expect("authorization_code", 1)[0].Form.Get("client_secret"), "")
	})
	t.Run("no registration", func(t *testing.T) {
		r := newRig(t, options{Issuer: set("registration_endpoint", nil)})
		refused(t, r.post(r.start(Config{}), "call"), "--client-id")
	})
}

func TestLogoutWhereAccessTokensCannotBeRevoked(t *testing.T) {
	for want, opts := range map[LogoutResult]options{Revoked: {}, Forgotten: {NoRefresh: true}} {
		t.Run(fmt.Sprint("NoRefresh ", opts.NoRefresh), func(t *testing.T) {
			opts.Intercept = at("/revoke", func(w http.ResponseWriter, req *http.Request) {
				if req.Form.Get("token_type_hint") == "access_token" {
					authmock.Refuse(w, "unsupported_token_type", "")
				}
			})
			r := newRig(t, opts)
			got, err := r.works(r.start(Config{})).Logout(t.Context())
			r.check(err)
			equal(t, "the outcome", got, want)
		})
	}
}

func TestLoginSaysWhyThereIsNothingToSignInTo(t *testing.T) {
	for says, answer := range map[string]http.HandlerFunc{
		"asks for no sign-in (HTTP 404)": http.NotFound,
		"reach 127.0.0.1":                func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		t.Run(says, func(t *testing.T) {
			r := newRig(t, options{Intercept: at("/secret-key/mcp", answer)})
			r.URL = "http://" + r.ServerAddr + "/secret-key/mcp"
			refused(t, signInError(r.start(Config{}).Login(t.Context())), says)
			r.Expect("register", 0)
		})
	}
}

func TestAnswersOfNoUseGiveNoToken(t *testing.T) {
	answering := func(path string, answer fields) options {
		return options{Intercept: at(path, func(w http.ResponseWriter, _ *http.Request) { authmock.JSON(w, http.StatusOK, answer) })}
	}
	device := Config{Grant: Device}
	for says, c := range map[string]struct {
		opts options
		cfg  Config
	}{
		"no client_id":      {answering("/register", fields{"client_secret": "secret-1"}), Config{}},
		"no code":           {options{Callback: func(a url.Values) { a.Del("code") }}, Config{}},
		`type "dpop"`:       {answering("/token", fields{"access_token": "secret-1", "token_type": "dpop"}), Config{}},
		"as a bearer token": {answering("/token", fields{"access_token": "secret-1\r\nA: b", "token_type": "Bearer"}), Config{}},
		"no device sign-in": {options{Issuer: set("device_authorization_endpoint", nil)}, device},
		"no device_code":    {answering("/device", fields{"user_code": "A"}), device},
		"is not a URL":      {options{Resource: set("authorization_servers", []string{"https://auth.test/\x1b[2J"})}, Config{}},
		`xxx..."`:           {options{Callback: func(a url.Values) { a.Set("error", strings.Repeat("x", 5000)) }}, Config{}},
	} {
		t.Run(says, func(t *testing.T) {
			r := newRig(t, c.opts)
			refused(t, r.post(r.start(c.cfg), "call"), says)
			equal(t, "the stored token", r.stored(c.cfg).AccessToken, "")
			r.Expect("mcp", 1)
		})
	}
}

func TestClientRefusedADeviceCodeIsReplaced(t *testing.T) {
	r := newRig(t, options{})
	r.edit(Config{}, func(rec *record) {
		rec.Client = &client{Issuer: r.Issuer, ListedAs: r.Issuer, ID: "forgotten", Registered: true}
	})
	tr := r.start(Config{Grant: Device})
	done := r.postLater(tr)
	r.awaitOutput(1, "enter the code")
	tr.Close()
	refused(t, <-done, "stopped")
	equal(t, "the first client", r.Requests("device")[0].Form.Get("client_id"), "forgotten")
	r.Expect("register", 1)
}

func TestMachinesThatLogInTogetherShareAToken(t *testing.T) {
	r := newRig(t, options{})
	first, second := r.start(machine), r.start(machine)
	second.started = second.started.Add(-time.Second) // a coarse clock may not move before the first login
	r.check(first.Login(t.Context()))
	r.check(second.Login(t.Context()))
	r.Expect("client_credentials", 1)
}
