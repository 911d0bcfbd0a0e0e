package oauth

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"mcp-bridge/framing"
	"mcp-bridge/httpout"
	"mcp-bridge/internal/origin"
)

const (
	requestTimeout = 30 * time.Second
	maxRedirects   = 5
	localHint      = "a remote server may not point at this machine or its link; if you run that issuer, name it with --issuer"
)

// isLocal reports whether host may mean this machine or its link. That covers more than loopback,
// because cloud metadata services listen on link-local addresses.
func isLocal(host string) bool {
	if addr, err := netip.ParseAddr(host); err == nil {
		addr = addr.Unmap().WithZone("")
		return addr.IsLoopback() || addr.IsUnspecified() || addr.IsLinkLocalUnicast() || addr.IsLinkLocalMulticast()
	}
	// A browser or a proxy reads a name that ends in a number, such as 127.1
	// or 0x7f000001, as an address. No real domain does.
	name := strings.TrimSuffix(strings.ToLower(host), ".")
	last := name[strings.LastIndexByte(name, '.')+1:]
	return last == "localhost" || strings.Trim(last, "0123456789") == "" || strings.HasPrefix(last, "0x")
}

func hasOriginOf(address, other string) bool {
	a, errA := url.Parse(address)
	b, errB := url.Parse(other)
	return errA == nil && errB == nil && origin.Same(a, b)
}

// checkPlainHTTP refuses to sign in to a server that would get the token in the clear.
func (cfg *Config) checkPlainHTTP() error {
	if cfg.Server.Scheme == "http" && !origin.IsLoopback(cfg.Server.Hostname()) && !cfg.AllowHTTP {
		return framing.Failf("%s wants a token, which would cross the network unencrypted", cfg.Server.Host).
			WithHint("use an https URL, or --allow-http on a network that you trust")
	}
	return nil
}

// mayBeLocal reports whether u is allowed to lead to this machine or its link. It is if the user named
// its origin, or if the server itself is on this machine.
func (cfg *Config) mayBeLocal(u *url.URL) bool {
	issuer, err := url.Parse(cfg.Issuer)
	return origin.IsLoopback(cfg.Server.Hostname()) || origin.Same(u, cfg.Server) || err == nil && origin.Same(u, issuer)
}

// checkTarget says whether the bridge may go to u, which a server chose.
func (cfg *Config) checkTarget(u *url.URL) error {
	where := quote(origin.Of(u))
	switch {
	case u.Scheme != "https" && u.Scheme != "http", u.Hostname() == "":
		return fmt.Errorf("refusing %s: not an https address", where)
	case isLocal(u.Hostname()) && !cfg.mayBeLocal(u):
		return framing.Failf("refusing %s: a loopback or link-local address", where).WithHint(localHint)
	case u.Scheme == "http" && !origin.IsLoopback(u.Hostname()) && (!cfg.AllowHTTP || cfg.Server.Scheme != "http"):
		return framing.Failf("refusing %s: sign-in over plain http", where).
			WithHint("--allow-http permits it, but only for a server that is on plain http itself")
	}
	return nil
}

// checkPage says whether the user may be sent to address.
func (cfg *Config) checkPage(address string) error {
	u, err := url.Parse(address)
	if err != nil || !printable(address) || u.Scheme != "https" && (u.Scheme != "http" || !origin.IsLoopback(u.Hostname())) {
		return framing.Failf("refusing the sign-in page %s: only https, or http on loopback, is opened", quote(address)).
			WithHint("the authorization server's metadata is wrong; tell its operator")
	}
	return cfg.checkTarget(u)
}

// A targetPolicy is the RoundTripper for sign-in requests. It checks each hop.
type targetPolicy struct{ cfg *Config }

func newSignInClient(cfg *Config) *http.Client {
	return &http.Client{Transport: targetPolicy{cfg}, CheckRedirect: checkRedirect, Timeout: requestTimeout}
}

func (p targetPolicy) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := p.cfg.checkTarget(req.URL); err != nil {
		if req.Body != nil {
			req.Body.Close()
		}
		return nil, err
	}
	ctx := req.Context()
	if !p.cfg.mayBeLocal(req.URL) {
		if !printable(req.URL.Host) { // it would be dialled under another spelling
			return nil, fmt.Errorf("refusing %s: the host is not in ASCII form", quote(req.URL.Host))
		}
		ctx = httpout.WithDialCheck(ctx, refuseLocal(req.URL.Hostname()))
	}
	req = req.Clone(ctx)
	if req.Header.Get("Accept") == "" {
		req.Header.Set("Accept", "application/json")
	}
	for name, values := range p.cfg.Header {
		if (name == "User-Agent" || origin.Same(req.URL, p.cfg.Server)) && req.Header[name] == nil {
			req.Header[name] = values
		}
	}
	return p.cfg.Base.RoundTrip(req)
}

// checkRedirect lets a GET for metadata follow a redirect to another origin. A POST holds secrets, so
// it must stay at the origin that it was meant for.
func checkRedirect(req *http.Request, via []*http.Request) error {
	if len(via) > maxRedirects {
		return errors.New("too many redirects")
	}
	if first := via[0]; first.Method != http.MethodGet && (req.Method != first.Method || !origin.Same(req.URL, first.URL)) {
		return http.ErrUseLastResponse
	}
	return nil
}

// refuseLocal keeps a sign-in request from connecting to name if that resolves to a local address. It
// allows a dial to any other host, which can only be the user's proxy.
func refuseLocal(name string) httpout.DialCheck {
	return func(target, resolved string) error {
		host, _, _ := net.SplitHostPort(target)
		addr, _, _ := net.SplitHostPort(resolved)
		if strings.EqualFold(host, name) && isLocal(addr) {
			return framing.Failf("refusing %s: it resolves to a loopback or link-local address", quote(host)).WithHint(localHint)
		}
		return nil
	}
}
