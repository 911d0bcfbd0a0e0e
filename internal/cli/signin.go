package cli

import (
	"cmp"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"mcp-bridge/httpout/oauth"
)

const (
	signInHeading        = "Signing in"
	clientIDVariable     = "MCP_BRIDGE_CLIENT_ID"
	clientSecretVariable = "MCP_BRIDGE_CLIENT_SECRET"
)

// signInOptions say how to get a token. The Config lacks Base, Log and Prompt.
type signInOptions struct {
	oauth.Config
	noOAuth   bool
	fromShell map[string]string // the OAuth client's variables that came from the shell, fit to print
}

func (o *signInOptions) flags() []cli.Flag {
	own := []cli.Flag{
		&cli.StringFlag{Name: "token-command", Category: signInHeading, Destination: &o.TokenCommand,
			Usage: "get the token from the shell command `CMD`, and again after a 401"},
		&cli.BoolFlag{Name: "no-oauth", Category: signInHeading, Destination: &o.noOAuth,
			Usage: "never sign in; a 401 is an error"},
	}
	return slices.Concat(own, o.oauthFlags())
}

// oauthFlags returns the flags that mean nothing without OAuth.
func (o *signInOptions) oauthFlags() []cli.Flag {
	o.AuthorizeParams = url.Values{}
	return []cli.Flag{
		&cli.StringFlag{Name: "profile", Category: signInHeading, Destination: &o.Profile,
			Usage: "keep this sign-in apart from others to the same server, under `NAME`"},
		&cli.StringFlag{Name: "grant", Category: signInHeading, Destination: (*string)(&o.Grant),
			Usage: "sign in by `KIND`: browser (the default), device or client-credentials"},
		&cli.StringFlag{Name: "client-id", Category: signInHeading, Destination: &o.ClientID,
			Usage: "use the client `ID` that you registered; also " + clientIDVariable},
		&cli.StringFlag{Name: "client-secret", Category: signInHeading, Destination: &o.ClientSecret,
			Usage: "that client's `SECRET`, best given as '${VAR}'; also " + clientSecretVariable + ", with --issuer"},
		&cli.StringFlag{Name: "client-metadata-url", Category: signInHeading, Destination: &o.ClientMetadataURL,
			Usage: "use the client ID metadata document at `URL`, where the issuer takes one"},
		repeatable(o.addScopes, cli.GenericFlag{Name: "scope", Category: signInHeading,
			Usage: "ask for exactly these `SCOPES`, separated by spaces, or for none"}),
		&cli.StringFlag{Name: "resource", Category: signInHeading, Destination: &o.Resource,
			Usage: "ask for a token for `URL`, not for what the server publishes; none leaves it out"},
		&cli.StringFlag{Name: "issuer", Category: signInHeading, Destination: &o.Issuer,
			Usage: "expect the issuer `URL`, whatever the server calls it"},
		&cli.BoolFlag{Name: "assume-pkce", Category: signInHeading, Destination: &o.AssumePKCE,
			Usage: "use PKCE with an issuer that does not say it supports it"},
		repeatable(o.addAuthorizeParam, cli.GenericFlag{Name: "authorize-param", Category: signInHeading,
			Usage: "add `NAME=VALUE` to the sign-in page's address"}),
		&cli.IntFlag{Name: "callback-port", Category: signInHeading, Destination: &o.CallbackPort, DefaultText: "any",
			Usage: "wait for the browser on port `N`"},
		&cli.StringFlag{Name: "callback-host", Category: signInHeading, Destination: &o.CallbackHost,
			Usage: "spell the callback's `HOST` 127.0.0.1 (the default) or localhost"},
	}
}

func (o *signInOptions) addScopes(scopes string) error {
	o.Scope = strings.TrimPrefix(o.Scope+" "+scopes, " ")
	return nil
}

// ownCredentials names what takes the place of signing in, if anything does.
func (o *signInOptions) ownCredentials() string {
	switch {
	case o.noOAuth:
		return "--no-oauth"
	case o.Header.Get("Authorization") != "":
		return "an Authorization header"
	}
	return ""
}

// insteadOfOAuth names what takes the place of OAuth, if anything does: ownCredentials, or else
// --token-command.
func (o *signInOptions) insteadOfOAuth(c *invocation) string {
	if c.IsSet("token-command") {
		return cmp.Or(o.ownCredentials(), "--token-command")
	}
	return o.ownCredentials()
}

func (o *signInOptions) read(c *invocation) (err error) {
	o.ClientSecret, err = expand("--client-secret", o.ClientSecret, c.env)
	if err != nil {
		return err
	}
	o.readClientVariables(c.env)
	o.Env = signInEnvironment(o.Config)
	if home, err := stateHome(); err == nil { // a server that needs no sign-in needs no home
		o.Dir = filepath.Join(home, "oauth")
	}
	instead := o.insteadOfOAuth(c)
	switch {
	case instead == "":
		return checkSignInConfig(o.Config)
	case c.IsSet("token-command") && instead != "--token-command":
		return usageError("--token-command cannot go with %s", instead).WithHint(leaveOutOne)
	case c.IsSet("token-command") && strings.TrimSpace(o.TokenCommand) == "":
		return usageError("--token-command is empty").WithHint("give a command that prints a token, as in --token-command 'gh auth token'")
	}
	return c.refuse(instead+" takes the place of OAuth, so --%s would do nothing", leaveOutOne, new(signInOptions).oauthFlags())
}

// readClientVariables fills in what the flags left out. A secret in the environment is
// passed over where it is plainly not for this entry: there is no client, or another one.
func (o *signInOptions) readClientVariables(env environment) {
	id, secret := env.get(clientIDVariable), env.get(clientSecretVariable)
	o.fromShell = map[string]string{}
	if o.ClientID == "" && id != "" {
		o.ClientID = id
		o.fromShell[clientIDVariable] = id
	}
	forThisClient := o.ClientID != "" && (id == "" || id == o.ClientID)
	if o.ClientSecret == "" && secret != "" && forThisClient {
		o.ClientSecret, o.SecretFromEnv = secret, true
		o.fromShell[clientSecretVariable] = "YOUR_SECRET"
	}
	maps.DeleteFunc(o.fromShell, func(name, _ string) bool { return env.isFromFile(name) })
}

// signInEnvironment keeps our secrets from the browser and the token command. The command
// does get serve's token, since it may be "mcp-bridge token".
func signInEnvironment(config oauth.Config) []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(variable), "=") // Windows ignores the case
		return name == clientSecretVariable || name == tokenVariable && config.TokenCommand == ""
	})
}

func checkSignInConfig(config oauth.Config) error {
	document, resource := absoluteURL(config.ClientMetadataURL), absoluteURL(config.Resource)
	switch {
	case !slices.Contains([]oauth.GrantType{"", oauth.Browser, oauth.Device, oauth.ClientCredentials}, config.Grant):
		return usageError("unknown --grant %q", config.Grant).WithHint("use browser, device or client-credentials")
	case config.Grant == oauth.ClientCredentials && (config.ClientID == "" || config.ClientSecret == ""):
		return usageError("--grant client-credentials needs --client-id and --client-secret").
			WithHint("they can also be in %s and %s", clientIDVariable, clientSecretVariable)
	case config.ClientSecret != "" && config.ClientID == "":
		return usageError("there is a client secret but no client id").WithHint("give --client-id, or set %s", clientIDVariable)
	case config.ClientMetadataURL != "" && (document == nil || document.Scheme != "https" || len(document.Path) < 2):
		return usageError("--client-metadata-url must be an https URL with a path").WithHint("as in https://app.example.com/client.json")
	case config.Resource != "" && config.Resource != oauth.None && resource == nil:
		return usageError("--resource must be a URI with no fragment, or none").WithHint("as in --resource https://api.example.com")
	case config.Issuer != "" && absoluteURL(config.Issuer) == nil:
		return usageError("--issuer must be a URL").WithHint("as in --issuer https://auth.example.com")
	case !slices.Contains([]string{"", "127.0.0.1", "localhost"}, config.CallbackHost):
		return usageError("--callback-host %q is not allowed: the callback listens on loopback", config.CallbackHost).
			WithHint("use 127.0.0.1 or localhost")
	case config.CallbackPort < 0 || config.CallbackPort > 65535:
		return usageError("--callback-port is not a number from 0 to 65535").WithHint("leave it out for any free port")
	}
	return nil
}

// absoluteURL returns nil unless text is a URI with a scheme and no fragment.
func absoluteURL(text string) *url.URL {
	if u, err := url.Parse(text); err == nil && u.IsAbs() && !strings.Contains(text, "#") {
		return u
	}
	return nil
}

func (o *signInOptions) addAuthorizeParam(pair string) error {
	ours := []string{"response_type", "client_id", "redirect_uri", "state", "code_challenge", "code_challenge_method", "scope", "resource"}
	name, value, found := strings.Cut(pair, "=")
	switch {
	case !found || name == "":
		return usageError("an --authorize-param is not in the form NAME=VALUE").WithHint("as in --authorize-param audience=https://api.example.com")
	case slices.Contains(ours, name):
		return usageError("--authorize-param cannot set %s, which the bridge sets", name).WithHint("see --scope, --resource, --client-id and --callback-port")
	}
	o.AuthorizeParams.Set(name, value)
	return nil
}
