package cli

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"mcp-bridge/httpout"
	"mcp-bridge/httpout/oauth"
	"mcp-bridge/internal/origin"
)

// remoteOptions say how to reach a remote server.
type remoteOptions struct {
	url         *url.URL // nil if the target is a command
	typedURL    string   // before ${VAR} is expanded
	headerLines []string // as typed
	header      http.Header
	network     networkOptions
	signIn      signInOptions
}

func (o *remoteOptions) flags() []cli.Flag {
	own := []cli.Flag{
		repeatable(appendTo(&o.headerLines), cli.GenericFlag{Name: "header", Aliases: []string{"H"},
			Usage: "send `'NAME: VALUE'` with each request; ${VAR} is taken from the environment"}),
	}
	return slices.Concat(own, o.signIn.flags(), o.network.flags())
}

func (o *remoteOptions) read(c *invocation, args []string) (err error) {
	// A bad header is named first, since one that a client has split also leaves stray arguments.
	o.header = http.Header{}
	for _, line := range o.headerLines {
		if err := o.addHeader(line, c.env); err != nil {
			return err
		}
	}
	o.url, err = readURL(c, args)
	if err != nil {
		return err
	}
	o.typedURL = args[slices.IndexFunc(args, func(arg string) bool { return arg != "--" })]
	if user := o.url.User; user != nil && o.header.Get("Authorization") == "" {
		password, _ := user.Password()
		(&http.Request{Header: o.header}).SetBasicAuth(user.Username(), password)
	}
	o.url.User, o.url.Fragment = nil, ""
	if o.header.Get("User-Agent") == "" {
		o.header.Set("User-Agent", "mcp-bridge/"+currentVersion())
	}
	o.signIn.Server, o.signIn.Header, o.signIn.AllowHTTP = o.url, o.header, o.network.allowHTTP
	return cmp.Or(o.signIn.read(c), o.checkPlainHTTP(), o.network.read(c))
}

func (o *remoteOptions) checkPlainHTTP() error {
	secrets := len(o.header) > 1 || o.signIn.TokenCommand != "" // any header but User-Agent may be a credential
	if secrets && o.url.Scheme == "http" && !origin.IsLoopback(o.url.Hostname()) && !o.network.allowHTTP {
		return usageError("credentials for %s would cross the network unencrypted", o.url.Host).
			WithHint("use an https URL, or --allow-http on a network that you trust")
	}
	return nil
}

// readSocket reads PATH or PATH:/NAME/mcp, which follows "unix:". A socket has no URL by
// which an issuer could know it, so there is no OAuth.
func (o *remoteOptions) readSocket(c *invocation, address string) error {
	socket, path := address, "/mcp"
	if at := strings.LastIndex(address, ":/"); at > len("C") {
		socket, path = address[:at], address[at+1:]
	}
	if socket == "" {
		return usageError("unix: needs the socket's path").WithHint("write it as unix:PATH, with the path that serve --listen was given")
	}
	o.network.Socket = socket
	o.signIn.noOAuth = o.signIn.noOAuth || !c.IsSet("token-command")
	return cmp.Or(
		c.refuse("--%s does not apply to a socket", leaveOut, new(signInOptions).oauthFlags(), new(networkOptions).flags()),
		o.read(c, []string{"http://localhost" + path}))
}

// open returns the way to the remote server. It sends nothing.
func (o *remoteOptions) open(with dialOptions) *serverEnd {
	network := with.trace.Transport(o.newNetwork())
	network = oauth.RedirectsAsRefusals(network)
	network = sentKeys.watch(network, o.url, o.header)
	if with.wrapNetwork != nil {
		network = with.wrapNetwork(network)
	}
	end := &serverEnd{stopLogins: func() {}, close: func() {}}
	if o.signIn.ownCredentials() == "" {
		config := o.signIn.Config
		config.Base, config.Log, config.Prompt = network, with.log, with.prompt
		end.account = oauth.New(config)
		network, end.stopLogins, end.close = end.account, end.account.StopLogins, end.account.Close
	}
	end.remote = httpout.New(httpout.Config{
		URL: o.url, Header: o.header, Transport: network, Load: with.load,
		MaxMessage: with.maxMessage, Log: with.log, Trace: with.trace, ToolDropped: with.toolDropped,
	})
	end.dial = end.remote.Dial
	return end
}
