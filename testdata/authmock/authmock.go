// Package authmock is a strict authorization server, a gate in front of an MCP server, and a
// user with a browser, for tests. Start at Start. Its options bend it as vendors do.
package authmock

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Options shape a Mock. The zero value follows the specification.
type Options struct {
	MCP http.Handler // behind the gate; by default it echoes the request's body

	TLS                  *tls.Config
	ServerURL, IssuerURL string // the origins that the documents name, when a proxy stands between
	IssuerPath           string
	MetadataPath         string // the only place where the issuer's metadata is

	// Resource and Issuer edit the two metadata documents. An emptied one is not served.
	Resource, Issuer func(m *Mock, doc map[string]any)
	// Callback edits the parameters with which the browser is sent back.
	Callback func(url.Values)
	// Intercept sees each request first, and reports whether it has answered.
	Intercept func(w http.ResponseWriter, r *http.Request) bool

	// Method is the token_endpoint_auth_method that a registration is given; "asked" grants the
	// client's wish. By default the answer names none, and has no secret.
	Method string
	// Accepts reports whether a request shows its client's credentials in a way that the issuer
	// reads, given the client's method. By default every way will do.
	Accepts func(r *http.Request, method string) bool
	// BadClient and DeadToken replace the answers invalid_client and invalid_grant.
	BadClient, DeadToken http.HandlerFunc
	// NoToken replaces the gate's 401.
	NoToken http.HandlerFunc

	Scope     string                   // in the 401 challenge
	Needs     func(body string) string // the scope that a request needs; "-" for no token at all
	Audience  string                   // an authorize parameter without which a token is of no use
	ExpiresIn int                      // seconds; 3600 by default
	NoRefresh bool
	Reusable  bool // refresh tokens do not rotate
	Manual    bool // tabs wait for Approve
}

// The client that the issuer knows from the start.
const (
	ClientID     = "configured-client"
	ClientSecret = "configured secret+1"
)

// A Mock is a running pair of servers. All its tokens and codes start with "secret-".
type Mock struct {
	URL    string // of the MCP endpoint
	Issuer string
	// ServerAddr and IssuerAddr are where the two really listen.
	ServerAddr, IssuerAddr string

	t        testing.TB
	tabs     chan string
	tabsURL  string
	browsing sync.WaitGroup
	browser  *http.Client

	mu       sync.Mutex
	opts     Options
	requests []Request
	clients  map[string]registration
	codes    map[string]*family
	access   map[string]*family
	refresh  map[string]*family
}

// A Request is one that a server got. Kind is "mcp", "tab", a grant type, or else the last
// element of the path.
type Request struct {
	Kind, Path, Proto, Body string
	Form                    url.Values
	Header                  http.Header
}

// Start starts the servers, until the test ends.
func Start(t testing.TB, opts Options) *Mock {
	m := &Mock{
		t: t, opts: opts, tabs: make(chan string, 1000), clients: map[string]registration{ClientID: {secret: ClientSecret}},
		codes: map[string]*family{}, access: map[string]*family{}, refresh: map[string]*family{},
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	server, issuer := m.listen(m.serveResource), m.listen(m.serveIssuer)
	m.ServerAddr, m.IssuerAddr = server.Listener.Addr().String(), issuer.Listener.Addr().String()
	m.URL = cmp.Or(opts.ServerURL, server.URL) + "/v1/mcp"
	m.Issuer = cmp.Or(opts.IssuerURL, issuer.URL) + opts.IssuerPath
	m.startBrowser()
	return m
}

func (m *Mock) listen(serve func(http.ResponseWriter, *http.Request, Request)) *httptest.Server {
	s := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		_ = r.ParseForm()
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		kind := cmp.Or(r.Form.Get("grant_type"), r.URL.Path[strings.LastIndex(r.URL.Path, "/")+1:])
		if strings.Contains(r.URL.Path, "/.well-known/") {
			kind = "metadata"
		}
		req := Request{Kind: kind, Path: r.URL.Path, Proto: r.Proto, Body: string(body), Form: r.Form, Header: r.Header}
		if intercept := m.record(req).Intercept; intercept == nil || !intercept(w, r) {
			serve(w, r, req)
		}
	}))
	s.TLS, s.EnableHTTP2 = m.opts.TLS.Clone(), true
	if s.TLS != nil {
		s.StartTLS()
	} else {
		s.Start()
	}
	m.t.Cleanup(func() {
		s.CloseClientConnections()
		s.Close()
	})
	return s
}

func (m *Mock) record(r Request) Options {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.requests = append(m.requests, r)
	return m.opts
}

// Requests returns those of one kind so far; "" gives all.
func (m *Mock) Requests(kind string) []Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(m.requests), func(r Request) bool { return kind != "" && r.Kind != kind })
}

// Expect fails the test unless there were exactly n requests of a kind.
func (m *Mock) Expect(kind string, n int) []Request {
	m.t.Helper()
	got := m.Requests(kind)
	if len(got) != n {
		m.t.Fatalf("%d requests of kind %q, want %d", len(got), kind, n)
	}
	return got
}

// Set changes the options of a running Mock.
func (m *Mock) Set(change func(*Options)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.opts)
}

// ExpireTokens makes the gate refuse each access token issued so far.
func (m *Mock) ExpireTokens() { m.Set(func(*Options) { clear(m.access) }) }

// RevokeGrants ends the refresh tokens too.
func (m *Mock) RevokeGrants() { m.Set(func(*Options) { clear(m.access); clear(m.refresh) }) }

// ForgetClients drops each dynamic registration, and all access tokens.
func (m *Mock) ForgetClients() {
	m.Set(func(*Options) {
		clear(m.access)
		maps.DeleteFunc(m.clients, func(id string, _ registration) bool { return id != ClientID })
	})
}

// Adopt makes the Mock know a client and the tokens of a login that another Mock gave it.
func (m *Mock) Adopt(client, resource, accessToken, refreshToken string) {
	m.Set(func(*Options) {
		if !m.knows(client) {
			m.clients[client] = registration{}
		}
		f := &family{client: client, asked: url.Values{"resource": {resource}}, refresh: refreshToken}
		m.access[accessToken], m.refresh[refreshToken] = f, f
	})
}

const resourcePath = "/.well-known/oauth-protected-resource/v1/mcp"

func (m *Mock) serveResource(w http.ResponseWriter, r *http.Request, req Request) {
	m.mu.Lock()
	opts, f := m.opts, m.access[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")]
	valid := f != nil && !f.revoked && f.asked.Get("audience") == opts.Audience
	m.mu.Unlock()
	needs := ""
	if opts.Needs != nil {
		needs = opts.Needs(req.Body)
	}
	switch {
	case r.URL.Path == resourcePath:
		m.document(w, opts.Resource, map[string]any{"resource": m.URL, "authorization_servers": []string{m.Issuer}})
	case r.URL.Path != "/v1/mcp" && r.URL.Path != "/messages": // the second is for HTTP+SSE
		http.NotFound(w, r)
	case needs != "-" && !valid && opts.NoToken != nil:
		opts.NoToken(w, r)
	case needs != "-" && !valid:
		w.Header().Set("WWW-Authenticate", fmt.Sprintf("Bearer scope=%q", opts.Scope))
		w.WriteHeader(http.StatusUnauthorized)
	case needs != "-" && needs != "" && !slices.Contains(strings.Fields(f.asked.Get("scope")), needs):
		w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer error="insufficient_scope", scope=%q`, needs))
		w.WriteHeader(http.StatusForbidden)
	case opts.MCP != nil:
		opts.MCP.ServeHTTP(w, r)
	default:
		fmt.Fprint(w, req.Body)
	}
}

func (m *Mock) document(w http.ResponseWriter, edit func(*Mock, map[string]any), doc map[string]any) {
	if edit != nil {
		edit(m, doc)
	}
	if len(doc) == 0 {
		w.WriteHeader(http.StatusNotFound)
		return
	}
	JSON(w, http.StatusOK, doc)
}

// JSON sends an answer.
func JSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value)
}

// Refuse sends an OAuth error.
func Refuse(w http.ResponseWriter, code, description string) {
	JSON(w, http.StatusBadRequest, map[string]string{"error": code, "error_description": description})
}
