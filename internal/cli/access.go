package cli

import (
	"errors"
	"io/fs"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"

	"mcp-bridge/framing"
	"mcp-bridge/httpin"
	"mcp-bridge/internal/origin"
)

const accessHeading = "Access"

// accessOptions say who can reach serve.
type accessOptions struct {
	network, address string // as net.Listen takes them
	port             int
	gate             httpin.Gate // lacks its Next
	noAuth           bool
}

func (o *accessOptions) define(c *commandLine) {
	c.under("").IntVar(&o.port, "port", 8808, "listen on port `N` of 127.0.0.1; 0 picks a free one")
	s := c.under(accessHeading)
	s.StringVar(&o.address, "listen", "", "listen on `ADDR`: a loopback address such as [::1]:8808, or unix:PATH")
	s.each("allow-origin", "let web pages of `ORIGIN` call the server, with CORS", o.allowOrigin)
	s.each("allow-host", "accept requests for `HOST`, as a reverse proxy sends them", o.allowHost)
	s.BoolVar(&o.noAuth, "no-auth", false, "require no token, so that any program on this machine can call")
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
func (o *accessOptions) read(c *commandLine) error {
	if !c.given["listen"] {
		o.address = "127.0.0.1"
	}
	path, isSocket := strings.CutPrefix(o.address, "unix:")
	host, port, err := net.SplitHostPort(o.address)
	if err != nil {
		host, port = strings.Trim(o.address, "[]"), strconv.Itoa(o.port)
	}
	_, badPort := strconv.ParseUint(port, 10, 16)
	switch {
	case c.given["port"] && (isSocket || err == nil):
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
