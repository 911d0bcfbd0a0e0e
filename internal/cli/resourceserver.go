package cli

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/urfave/cli/v2"

	"mcp-bridge/framing"
	"mcp-bridge/httpin"
	"mcp-bridge/httpout"
	"mcp-bridge/httpout/oauth"
	"mcp-bridge/internal/origin"
)

// resourceServerOptions make serve take OAuth tokens.
type resourceServerOptions struct {
	issuer, resource string // both empty without OAuth
	scopes           []string
}

func (o *resourceServerOptions) flags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "oauth-issuer", Category: accessHeading, Destination: &o.issuer,
			Usage: "take JWTs from the authorization server at `URL`, in place of the one token"},
		&cli.StringFlag{Name: "oauth-resource", Category: accessHeading, Destination: &o.resource,
			Usage: "this server's `URL` as clients know it, which a JWT must have as its audience"},
		repeatable(o.addScopes, cli.GenericFlag{Name: "oauth-scope", Category: accessHeading,
			Usage: "require `SCOPE` of each JWT"}),
	}
}

func (o *resourceServerOptions) addScopes(text string) error {
	scopes := strings.Fields(text)
	illegal := func(r rune) bool { return r < '!' || r > '~' || r == '"' || r == '\\' }
	if len(scopes) == 0 || strings.ContainsFunc(strings.Join(scopes, ""), illegal) { // an unset shell variable must not turn the check off
		return usageError("--oauth-scope is empty, or holds a character that no scope can").WithHint("as in --oauth-scope mcp:tools")
	}
	o.scopes = append(o.scopes, scopes...)
	return nil
}

func (o *resourceServerOptions) read(c *invocation, noAuth, shared bool) error {
	switch {
	case !c.IsSet("oauth-issuer") && !c.IsSet("oauth-resource") && !c.IsSet("oauth-scope"):
	case secureURL(o.issuer) == nil || secureURL(o.resource) == nil:
		return usageError("--oauth-issuer and --oauth-resource must both be https URLs, or http on loopback, with no query").
			WithHint("as in --oauth-issuer https://auth.example.com --oauth-resource https://mcp.example.com/mcp")
	case noAuth:
		return usageError("--oauth-issuer requires a token, so it cannot go with --no-auth").WithHint(leaveOutOne)
	case shared:
		return usageError("--shared would put different people in one process, so it cannot go with --oauth-issuer").WithHint("leave out --shared")
	}
	return nil
}

// open returns the check of OAuth tokens, and publishes its metadata on mux.
func (o *resourceServerOptions) open(ctx context.Context, mux *http.ServeMux) (httpin.Authenticator, error) {
	keys, err := oauth.FindKeys(ctx, httpout.NewTransport(), secureURL(o.issuer))
	if err != nil {
		return nil, framing.Wrap(err).
			WithHint("--oauth-issuer must be the \"issuer\" of a running authorization server; HTTPS_PROXY and SSL_CERT_FILE apply")
	}
	auth := httpin.NewJWTAuth(httpin.JWTConfig{
		Issuer: keys.Issuer, KeysURL: keys.URL, Client: keys.Client, Resource: secureURL(o.resource), Scopes: o.scopes,
	})
	mux.HandleFunc("GET "+httpin.ResourceMetadataPath, auth.ServeMetadata)
	mux.HandleFunc("GET "+httpin.ResourceMetadataPath+"/", auth.ServeMetadata)
	return auth, nil
}

// secureURL returns nil unless text can name an issuer or a resource.
func secureURL(text string) *url.URL {
	u := absoluteURL(text)
	if u == nil || u.Hostname() == "" || u.User != nil || u.RawQuery != "" ||
		u.Scheme != "https" && (u.Scheme != "http" || !origin.IsLoopback(u.Hostname())) {
		return nil
	}
	return u
}
