package oauth

import (
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
)

// A GrantType is a way to get the first token.
type GrantType string

// The grants. The zero value means Browser.
const (
	Browser           GrantType = "browser"
	Device            GrantType = "device"
	ClientCredentials GrantType = "client-credentials"
)

// None, as Config.Resource or Config.Scope, leaves that parameter out.
const None = "none"

// Config describes one account on one MCP server. Server, Base, Dir, Prompt and Log
// are required; the zero value of the rest follows the specification strictly.
type Config struct {
	Server *url.URL
	// Base sends every request. If it is an httpout.Network, the rule on where
	// metadata may point covers host names as well as addresses.
	Base http.RoundTripper
	// Dir holds the store. It is made at the first sign-in, which fails if it is empty.
	Dir     string
	Profile string // keeps sign-ins apart whose other settings are the same
	// Header is added to sign-in requests to the server's own origin, which
	// may stand behind a gateway that wants it. Only User-Agent goes elsewhere.
	Header    http.Header
	AllowHTTP bool // a token may go over plain http to a server that is not on loopback

	Grant GrantType
	// TokenCommand is a shell command that prints a token. It replaces OAuth.
	TokenCommand string

	ClientID, ClientSecret string
	// SecretFromEnv says that ClientSecret may be meant for another server: every
	// bridge that a shell starts gets the same variables.
	SecretFromEnv bool

	ClientMetadataURL string

	Scope           string     // separated by spaces
	Resource        string     // in place of the one that the server publishes
	Issuer          string     // the only one to accept
	AssumePKCE      bool       // even if the metadata does not list it
	AuthorizeParams url.Values // an empty value removes the parameter
	CallbackHost    string     // "127.0.0.1" (the default) or "localhost"
	CallbackPort    int        // 0 for any

	// Env is the environment of the browser and of TokenCommand. Nil means our own.
	Env    []string
	Prompt io.Writer    // receives what the user has to read
	Log    *slog.Logger // receives warnings
}

// scopeLimit returns the widest scopes that the bridge may ask for. Only client credentials have such
// a limit: with a browser or a device, a person sees each wider request and can refuse it.
func (cfg *Config) scopeLimit() (scopes []string, isLimited bool) {
	return strings.Fields(unlessNone(cfg.Scope)), cfg.Grant == ClientCredentials && cfg.Scope != ""
}
