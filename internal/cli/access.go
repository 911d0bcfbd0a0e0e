package cli

import (
	"errors"
	"io/fs"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"mcp-bridge/framing"
	"mcp-bridge/httpin"
	"mcp-bridge/internal/origin"
)

const accessHeading = "Access"

// accessOptions say who can reach serve.
type accessOptions struct {
	network, address string // as net.Listen takes them
	port             int
	gate             httpin.Gate // its Next is set when serve starts
	noAuth           bool
}

func (o *accessOptions) flags() []cli.Flag {
	return []cli.Flag{
		&cli.IntFlag{Name: "port", Destination: &o.port, Value: 8808,
			Usage: "listen on port `N` of 127.0.0.1; 0 picks a free one"},
		&cli.StringFlag{Name: "listen", Category: accessHeading, Destination: &o.address,
			Usage: "listen on `ADDR`: a loopback address such as [::1]:8808, or unix:PATH"},
		repeatable(o.allowOrigin, cli.GenericFlag{Name: "allow-origin", Category: accessHeading,
			Usage: "let web pages of `ORIGIN` call the server, with CORS"}),
		repeatable(o.allowHost, cli.GenericFlag{Name: "allow-host", Category: accessHeading,
			Usage: "accept requests for `HOST`, as a reverse proxy sends them"}),
		&cli.BoolFlag{Name: "no-auth", Category: accessHeading, Destination: &o.noAuth,
			Usage: "require no token, so that any program on this machine can call"},
	}
}

func (o *accessOptions) allowHost(host string) error {
	if host == "" || strings.ContainsAny(host, "/*, ") {
		return usageError("--allow-host %q is not a host name", host).WithHint("give one exact name for each flag, as in --allow-host mcp.example.com")
	}
	o.gate.Hosts = append(o.gate.Hosts, strings.ToLower(host))
	return nil
}

func (o *accessOptions) allowOrigin(text string) error {
	page, err := url.Parse(strings.ToLower(strings.TrimSuffix(text, "/")))
	if err != nil || page.Scheme == "" || page.Host == "" || page.Path != "" || strings.Contains(text, "*") {
		return usageError("--allow-origin %q is not an origin", text).
			WithHint("give one exact origin for each flag, as in --allow-origin http://localhost:6274")
	}
	o.gate.Origins = append(o.gate.Origins, origin.Of(page))
	return nil
}

// read makes one address of --listen and --port.
func (o *accessOptions) read(c *invocation) error {
	if !c.IsSet("listen") {
		o.address = "127.0.0.1"
	}
	path, isSocket := strings.CutPrefix(o.address, "unix:")
	host, port, err := net.SplitHostPort(o.address)
	if err != nil {
		host, port = strings.Trim(o.address, "[]"), strconv.Itoa(o.port)
	}
	_, badPort := strconv.ParseUint(port, 10, 16)
	switch {
	case c.IsSet("port") && (isSocket || err == nil):
		return usageError("--port and --listen both say where to listen").WithHint("leave out --port")
	case isSocket && path != "":
		o.network, o.address = "unix", path
		return nil
	case !origin.IsLoopback(host):
		return usageError("--listen %q is not a loopback address, and serve listens on no other", o.address).
			WithHint("use 127.0.0.1:PORT, [::1]:PORT or unix:PATH; for other machines, run it behind a reverse proxy (docs/deployment.md)")
	case badPort != nil:
		return usageError("the port %q is not a number from 0 to 65535", port).WithHint("--port 0 picks a free one")
	case strings.EqualFold(host, "localhost"):
		host = "127.0.0.1" // whatever the hosts file says
	}
	o.network, o.address = "tcp", net.JoinHostPort(host, port)
	return nil
}

func (o *accessOptions) listen() (net.Listener, error) {
	if o.network == "unix" {
		return listenOnSocket(o.address)
	}
	listener, err := net.Listen(o.network, o.address)
	if err != nil {
		return nil, framing.Wrap(err).
			WithHint("is another mcp-bridge running? choose another port with --port N, or any free one with --port 0")
	}
	return listener, nil
}

func listenOnSocket(path string) (net.Listener, error) {
	// A bridge that was killed leaves its socket file behind.
	if info, err := os.Lstat(path); err == nil && info.Mode()&fs.ModeSocket != 0 {
		if conn, err := net.Dial("unix", path); err == nil {
			_ = conn.Close()
		} else if errors.Is(err, errRefused) {
			_ = os.Remove(path) // Listen reports it if this fails
		}
	}
	listener, err := net.Listen("unix", path)
	if err == nil {
		err = os.Chmod(path, 0o600)
		if err != nil {
			_ = listener.Close()
		}
	}
	if err != nil {
		return nil, framing.Wrap(err).WithHint("the socket needs a short, unused path in a folder that you can write to")
	}
	return listener, nil
}
