package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"mcp-bridge/httpout"
	"mcp-bridge/testdata/authmock"
)

// A fakeNetwork opens no socket. It resolves names by a table, asks httpout.CheckDial
// as a Network does, and serves api.test, whose metadata points where a test says.
type fakeNetwork struct {
	field, target string // the place in the metadata that points at target
	proxied       bool
	reached       []string
}

var fakeDNS = map[string]string{
	"rebound.test": "127.0.0.1", "linked.test": "169.254.0.7", "linked6.test": "fe80::7%eth0", "proxy.test": "127.0.0.1", "intranet.test": "10.0.0.7",
}

func (f *fakeNetwork) dial(ctx context.Context, host string) error {
	resolved := cmp.Or(fakeDNS[host], "192.0.2.7")
	if net.ParseIP(host) != nil {
		resolved = host
	}
	return httpout.CheckDial(ctx, net.JoinHostPort(host, "443"), net.JoinHostPort(resolved, "443"))
}

func (f *fakeNetwork) RoundTrip(req *http.Request) (*http.Response, error) {
	host := req.URL.Hostname()
	if f.proxied {
		host = "proxy.test"
	}
	if err := f.dial(req.Context(), host); err != nil {
		return nil, err
	}
	if req.URL.Host != "api.test" {
		f.reached = append(f.reached, req.URL.String())
		return nil, errors.New("reached")
	}
	origin := req.URL.Scheme + "://api.test"
	places := map[string]string{"resource_metadata": origin + "/resource", "issuer": origin, "token_endpoint": origin + "/token", "registration_endpoint": origin + "/register"}
	places[f.field] = f.target
	w := httptest.NewRecorder()
	switch {
	case req.URL.Path == "/mcp":
		w.Header().Set("WWW-Authenticate", fmt.Sprintf("Bearer resource_metadata=%q", places["resource_metadata"]))
		w.WriteHeader(http.StatusUnauthorized)
	case req.URL.Path == "/resource" && f.field == "redirect":
		http.Redirect(w, req, f.target, http.StatusFound)
	case req.URL.Path == "/resource":
		authmock.JSON(w, http.StatusOK, map[string]any{"resource": origin, "authorization_servers": []string{places["issuer"]}})
	case req.URL.Path == "/.well-known/oauth-authorization-server":
		places["device_authorization_endpoint"] = origin + "/device"
		authmock.JSON(w, http.StatusOK, places)
	default:
		w.WriteHeader(http.StatusNotFound)
	}
	return w.Result(), nil
}

func (f *fakeNetwork) signIn(t *testing.T, cfg Config) error {
	cfg.Server, cfg.Base, cfg.Dir, cfg.Prompt = cmp.Or(cfg.Server, mustParse("https://api.test/mcp")), f, t.TempDir(), io.Discard
	cfg.Grant, cfg.Log = Device, slog.New(slog.DiscardHandler)
	if f.field == "token_endpoint" {
		cfg.Grant, cfg.ClientID = ClientCredentials, "id"
	}
	tr := New(cfg)
	defer tr.Close()
	return send(t.Context(), tr, http.MethodPost, "", nil)
}

var pointers = []string{"resource_metadata", "redirect", "issuer", "registration_endpoint", "token_endpoint"}

func TestRemoteServerCannotPointAtLocalAddresses(t *testing.T) {
	for _, field := range pointers {
		for _, target := range []string{
			"https://127.0.0.1", "http://127.0.0.1:8080", "https://localhost", "https://LOCALHOST.", "https://a.localhost", "https://[::1]",
			"https://[::ffff:127.0.0.1]", "https://0.0.0.0", "https://[::]", "https://169.254.0.7", "https://[fe80::7]", "https://127.1", "https://0x7f000001",
			"https://rebound.test", "https://linked.test", "https://linked6.test", "http://auth.test", "ftp://auth.test",
			"https://%EF%BD%92ebound.test", // a full-width r, which is dialled as a plain one
		} {
			f := &fakeNetwork{field: field, target: target}
			refused(t, f.signIn(t, Config{AllowHTTP: true}), "refusing")
			if f.reached != nil {
				t.Errorf("%s led to %s", field, f.reached)
			}
		}
	}
}

func TestRemoteServerCanPointElsewhere(t *testing.T) {
	for _, field := range pointers {
		for _, c := range []struct {
			network fakeNetwork
			cfg     Config
		}{
			{fakeNetwork{target: "https://auth.test"}, Config{}},
			{fakeNetwork{target: "https://intranet.test"}, Config{}},
			{fakeNetwork{target: "https://auth.test", proxied: true}, Config{}},
			{fakeNetwork{target: "http://auth.test"}, Config{Server: mustParse("http://api.test/mcp"), AllowHTTP: true}},
		} {
			c.network.field = field
			if err := c.network.signIn(t, c.cfg); c.network.reached == nil {
				t.Errorf("%s did not lead to %s: %v", field, c.network.target, err)
			}
		}
	}
	f := &fakeNetwork{field: "issuer", target: "https://rebound.test"}
	if err := f.signIn(t, Config{Issuer: f.target}); f.reached == nil {
		t.Errorf("the issuer that the user named was not reached: %v", err)
	}
}

func TestNoTokenOverPlainHTTP(t *testing.T) {
	for _, command := range []string{"", "echo secret-1"} {
		err := new(fakeNetwork).signIn(t, Config{Server: mustParse("http://api.test/mcp"), TokenCommand: command})
		refused(t, err, "--allow-http")
	}
}

func TestRemoteServerCannotOpenLocalPages(t *testing.T) {
	cfg := Config{Server: mustParse("https://api.test/mcp")}
	for _, page := range []string{"http://127.0.0.1/admin", "https://localhost/", "https://169.254.0.7/"} {
		if err := cfg.checkPage(page); err == nil || !strings.Contains(err.Error(), "link-local") {
			t.Errorf("%s gave %v", page, err)
		}
	}
}
