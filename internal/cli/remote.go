package cli

import (
	"log/slog"
	"net/http"
	"net/url"
	"slices"

	"github.com/urfave/cli/v2"

	"mcp-bridge/httpout/oauth"
)

// remoteFlags returns the flags of the commands that reach a remote server.
func remoteFlags() []cli.Flag {
	return slices.Concat([]cli.Flag{headerFlag()}, signInFlags(), networkFlags())
}

// newTransport returns the way to target, which signs in unless the flags say otherwise, and a
// function that ends any login under way and refuses new ones. Stored tokens work after that too.
func newTransport(c *cli.Context, target *url.URL, header http.Header, log *slog.Logger) (_ http.RoundTripper, stopLogins func(), err error) {
	config, err := signInConfig(c, target, header)
	if err != nil {
		return nil, nil, err
	}
	if config.Base, err = newNetwork(c, target, header); err != nil {
		return nil, nil, err
	}
	if ownCredentials(c, header) != "" {
		return config.Base, func() {}, nil
	}
	config.Log = log
	t := oauth.New(config)
	return t, t.StopLogins, nil
}

// closeTransport lets a refresh that is under way save its token.
func closeTransport(transport http.RoundTripper) {
	if t, signsIn := transport.(*oauth.Transport); signsIn {
		t.Close()
	}
}
