package cli

import (
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/urfave/cli/v2"
)

// remoteFlags returns the flags of the commands that reach a remote server.
func remoteFlags() []cli.Flag { return []cli.Flag{headerFlag()} }

// newTransport returns the way to target, and a function that ends any login under way.
func newTransport(_ *cli.Context, _ *url.URL, _ http.Header, _ *slog.Logger) (_ http.RoundTripper, stopLogins func(), err error) {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
		TLSHandshakeTimeout: 10 * time.Second,
		ForceAttemptHTTP2:   true,
		MaxIdleConnsPerHost: 1024,
		IdleConnTimeout:     time.Minute,
		// Pings find a connection that died while the machine slept.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
	}, func() {}, nil
}
