package httpout

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/net/http/httpproxy"

	"mcp-bridge/framing"
	"mcp-bridge/internal/memory"
	"mcp-bridge/internal/origin"
)

// NetworkConfig configures a Network. Its zero value follows the system and the environment.
type NetworkConfig struct {
	Proxy       *url.URL        // wins over HTTPS_PROXY and HTTP_PROXY
	Roots       *x509.CertPool  // all the authorities to trust
	Certificate tls.Certificate // for a server that asks for one
	Socket      string          // the path of a unix socket that takes all requests
}

// A Network is the http.RoundTripper under MCP and sign-in requests alike. It keeps cookies, and
// says what to do about the failures that are usual in a company. An error's outcome says whether
// the request went out: Unreached is worth another try, and NotRun is not.
type Network struct {
	proxy      func(*http.Request) (*url.URL, error)
	tls        *tls.Config
	socket     string
	sites      sync.Map // origin → *site, so that a cookie never goes to another origin
	trimming   sync.Once
	wantedCert atomic.Bool // a server asked for a client certificate, and there is none
}

// A site is what a Network keeps for one origin.
type site struct {
	cookies     http.CookieJar
	connections *connections
}

// NewNetwork returns a Network for the requests to server and to its OAuth issuer.
func NewNetwork(server *url.URL, config NetworkConfig) *Network {
	n := &Network{proxy: http.ProxyFromEnvironment, socket: config.Socket}
	if config.Proxy != nil {
		n.proxy = through(config.Proxy, server)
	}
	n.tls = &tls.Config{
		RootCAs: config.Roots,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			n.wantedCert.Store(config.Certificate.PrivateKey == nil)
			return &config.Certificate, nil
		},
	}
	return n
}

// through returns a proxy function that picks proxy for every request that NO_PROXY does not exempt.
func through(proxy, server *url.URL) func(*http.Request) (*url.URL, error) {
	if origin.IsLoopback(server.Hostname()) { // the usual rules would never use the proxy
		return http.ProxyURL(proxy)
	}
	config := httpproxy.FromEnvironment()
	config.HTTPProxy, config.HTTPSProxy = proxy.String(), proxy.String()
	choose := config.ProxyFunc()
	return func(req *http.Request) (*url.URL, error) { return choose(req.URL) }
}

// RoundTrip implements http.RoundTripper.
func (n *Network) RoundTrip(req *http.Request) (*http.Response, error) {
	site := n.siteOf(req)
	if cookies := site.cookies.Cookies(req.URL); len(cookies) > 0 {
		req = req.Clone(req.Context())
		for _, cookie := range cookies {
			req.AddCookie(cookie)
		}
	}
	resp, err := site.connections.RoundTrip(req)
	if err != nil {
		return nil, n.advise(req.URL, err)
	}
	if resp.TLS != nil {
		n.trimming.Do(memory.TrimSoon) // the first handshake has read all the system's certificates
	}
	site.cookies.SetCookies(req.URL, resp.Cookies())
	mendLostSession(req, resp)
	return resp, nil
}

func (n *Network) siteOf(req *http.Request) *site {
	name := origin.Of(req.URL)
	found, known := n.sites.Load(name)
	if !known {
		jar, _ := cookiejar.New(nil) // it cannot fail
		found, _ = n.sites.LoadOrStore(name, &site{jar, newConnections(n.newTransport)})
	}
	return found.(*site)
}

func (n *Network) newTransport() *http.Transport {
	t := NewTransport()
	t.Proxy, t.TLSClientConfig = n.proxy, n.tls.Clone()
	if n.socket != "" {
		t.Proxy = nil
		t.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx, "unix", n.socket) }
	}
	return t
}

const proxyHint = "a password goes in as --proxy http://USER:PASSWORD@HOST:PORT, and NO_PROXY lists the hosts to reach directly"

func checkTunnel(_ context.Context, proxy *url.URL, req *http.Request, resp *http.Response) error {
	if resp.StatusCode == http.StatusOK {
		return nil
	}
	return framing.Failf("the proxy %s answered HTTP %d when asked for %s", proxy.Host, resp.StatusCode, req.Host).
		WithHint(proxyHint).
		WithOutcome(framing.NotRun)
}

// advise recognises the TLS failures that a retry would not cure, and adds a hint on what to do.
func (n *Network) advise(target *url.URL, err error) error {
	const certHint = "the server asks for a client certificate; give one that it trusts with --client-cert and --client-key"
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, wrongName := errors.AsType[x509.HostnameError](err)
	_, badRecord := errors.AsType[tls.RecordHeaderError](err)
	_, alert, _ := strings.Cut(err.Error(), "remote error: tls: ") // crypto/tls does not export its type
	insecure := framing.Failf("cannot connect securely to %s: %w", origin.Of(target), err).WithOutcome(framing.NotRun)
	switch {
	case wrongName:
		return insecure
	case untrusted:
		return insecure.
			WithHint("for a private CA or a proxy that inspects TLS, give its certificate with --ca-file; desktop clients drop variables such as SSL_CERT_FILE")
	case badRecord && framing.DidNotRun(err):
		return framing.Failf("%s does not speak TLS", origin.Of(target)).WithHint("try the URL with http://").WithOutcome(framing.NotRun)
	case strings.Contains(alert, "certificate"): // TLS 1.3 says so only after we have sent the request
		return insecure.WithHint(certHint)
	case n.wantedCert.Load() && !errors.Is(err, context.Canceled):
		return framing.Wrap(err).WithHint(certHint)
	}
	return err
}
