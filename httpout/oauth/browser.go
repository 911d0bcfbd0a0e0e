package oauth

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"time"

	"mcp-bridge/framing"

	"golang.org/x/oauth2"
)

const callbackPath = "/callback"

// byBrowser runs the authorization code flow.
func (l *login) byBrowser() (*grant, error) {
	if !slices.Contains(l.plan.ChallengeMethods, "S256") && !l.cfg.AssumePKCE {
		return nil, framing.Failf("the metadata of %s does not list S256 in code_challenge_methods_supported", l.plan.Issuer).
			WithHint("if it supports PKCE all the same, pass --assume-pkce")
	}
	if err := l.cfg.checkPage(l.plan.AuthorizationEndpoint); err != nil {
		return nil, err
	}
	listeners, err := l.listen()
	if err != nil {
		return nil, err
	}
	defer func() {
		for _, ln := range listeners {
			ln.Close()
		}
	}()
	port := listeners[0].Addr().(*net.TCPAddr).Port
	a, err := l.newAttempt(fmt.Sprintf("http://%s:%d%s", l.cfg.CallbackHost, port, callbackPath))
	if err != nil {
		return nil, err
	}
	if l.tabIsOpen(a) {
		l.prompt(l.latest())
		return l.awaitCallback(listeners)
	}
	a.State, a.Verifier, a.NeedsIss = rand.Text(), oauth2.GenerateVerifier(), l.plan.SendsIss
	a.Page = l.authorizeURL(a)
	if err := l.begin(a); err != nil {
		return nil, err
	}
	l.prompt(&a)
	if err := l.open(a.Page); err != nil {
		l.cfg.warnNoBrowser(a.Page, err)
	}
	return l.awaitCallback(listeners)
}

// tabIsOpen reports whether the page that a would open is probably open already: a process that has
// since ended opened the same page within resumeWindow.
func (l *login) tabIsOpen(a attempt) bool {
	last := l.latest()
	if last == nil || l.plan.explicit || time.Since(last.Opened) > resumeWindow {
		return false
	}
	a.State, a.Verifier = last.State, last.Verifier
	return l.authorizeURL(a) == last.Page
}

func (l *login) authorizeURL(a attempt) string {
	g := &a.Grant
	c := oauth2.Config{
		ClientID: g.Client.ID, RedirectURL: g.Client.RedirectURI, Scopes: g.Scopes,
		Endpoint: oauth2.Endpoint{AuthURL: l.plan.AuthorizationEndpoint},
	}
	options := []oauth2.AuthCodeOption{oauth2.S256ChallengeOption(a.Verifier)}
	if g.Resource != "" {
		options = append(options, oauth2.SetAuthURLParam("resource", g.Resource))
	}
	// OpenID Connect Core §11: without this, offline_access is ignored.
	if slices.Contains(c.Scopes, offlineAccess) && !l.cfg.AuthorizeParams.Has("prompt") {
		options = append(options, oauth2.SetAuthURLParam("prompt", "consent"))
	}
	for name := range l.cfg.AuthorizeParams {
		if value := l.cfg.AuthorizeParams.Get(name); value != "" {
			options = append(options, oauth2.SetAuthURLParam(name, value))
		}
	}
	return c.AuthCodeURL(a.State, options...)
}

// listen opens the callback's port: the one that the flag fixes, else the one
// that an open tab or the stored client expects, else any.
func (l *login) listen() ([]net.Listener, error) {
	known := cmp.Or(l.known, &client{})
	if last := l.latest(); last != nil {
		known = &last.Grant.Client
	}
	port := "0"
	if l.cfg.CallbackPort != 0 {
		port = strconv.Itoa(l.cfg.CallbackPort)
	} else if u, err := url.Parse(known.RedirectURI); err == nil {
		port = cmp.Or(u.Port(), port)
	}
	ln, err := net.Listen("tcp4", "127.0.0.1:"+port)
	if err != nil && l.latest() != nil {
		time.Sleep(100 * time.Millisecond) // a killed process may release its lock before its port
		ln, err = net.Listen("tcp4", "127.0.0.1:"+port)
	}
	if err != nil && l.cfg.CallbackPort == 0 {
		ln, err = net.Listen("tcp4", "127.0.0.1:0")
	}
	if err != nil {
		return nil, framing.Failf("wait for the browser: %w", err).
			WithHint("end the program that has the port, or register another and give it as --callback-port")
	}
	listeners := []net.Listener{ln}
	if l.cfg.CallbackHost == "localhost" { // a browser may try IPv6 first, where there is any
		if ln6, err := net.Listen("tcp6", fmt.Sprintf("[::1]:%d", ln.Addr().(*net.TCPAddr).Port)); err == nil {
			listeners = append(listeners, ln6)
		}
	}
	return listeners, nil
}

// awaitCallback serves the callback URL until the browser returns for an open attempt. The login ends
// exactly once: by that callback, or else when its time is up or the bridge stops.
func (l *login) awaitCallback(listeners []net.Listener) (g *grant, err error) {
	ctx, cancel := context.WithDeadlineCause(l.logins, l.latest().Ends, errLoginTimeout)
	defer cancel()
	ended := make(chan struct{}) // closed once g and err are set, and the page is sent
	stopWaiting := context.AfterFunc(ctx, func() {
		defer close(ended)
		g, err = l.finish(l.latest(), cmp.Or(l.logins.Err(), context.Cause(ctx)))
	})
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+callbackPath, func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		a := l.attemptWith(query.Get("state"))
		// An unknown state does not end the login: any web page can make the browser ask for this address.
		inTime := a != nil && stopWaiting() // true at most once
		if !inTime {
			writePage(w, http.StatusBadRequest, "This sign-in is out of date",
				"mcp-bridge is not waiting for the sign-in that this tab belongs to.", "Close this tab, and use the newest one.")
			return
		}
		defer close(ended)
		g, err = l.finish(a, l.redeem(a, query), query.Get("code"), a.Verifier)
		writeResult(w, l.cfg.Server.Host, err)
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: requestTimeout}
	var serving sync.WaitGroup
	for _, ln := range listeners {
		serving.Go(func() { _ = server.Serve(ln) }) // it ends when the server is closed
	}
	defer serving.Wait()
	defer server.Close()
	<-ended
	return g, err
}

// attemptWith returns the open attempt that has this state, or nil.
func (l *login) attemptWith(state string) *attempt {
	for i := range l.attempts {
		if subtle.ConstantTimeCompare([]byte(l.attempts[i].State), []byte(state)) == 1 {
			return &l.attempts[i]
		}
	}
	return nil
}

// redeem trades the code in the callback's query for a's tokens. It first checks which issuer answered
// (RFC 9207), before it trusts anything else in the query.
func (l *login) redeem(a *attempt, query url.Values) error {
	g := &a.Grant
	switch {
	case !query.Has("iss") && a.NeedsIss:
		return fmt.Errorf("the answer has no iss, which %s says it always sends", g.Client.Issuer)
	case query.Has("iss") && query.Get("iss") != g.Client.Issuer:
		return fmt.Errorf("the answer comes from the issuer %s, not from %q", quote(query.Get("iss")), g.Client.Issuer)
	case query.Get("error") != "":
		return &issuerError{code: query.Get("error"), description: query.Get("error_description")}
	case query.Get("code") == "":
		return errors.New("the answer has no code")
	}
	return l.requestFirstToken(l.life, g, url.Values{
		"grant_type": {"authorization_code"}, "code": {query.Get("code")},
		"code_verifier": {a.Verifier}, "redirect_uri": {g.Client.RedirectURI},
	})
}
