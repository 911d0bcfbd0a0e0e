package cli

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"mcp-bridge/framing"
	"mcp-bridge/httpout"
)

const networkHeading = "Network"

// networkOptions are the flags for proxies, certificates and plain HTTP.
type networkOptions struct {
	httpout.NetworkConfig
	proxy, caFile     string
	certFile, keyFile string
	allowHTTP         bool
}

func (o *networkOptions) flags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "proxy", Category: networkHeading, Destination: &o.proxy,
			Usage: "go through the proxy at `URL`, whatever HTTPS_PROXY and HTTP_PROXY say"},
		&cli.StringFlag{Name: "ca-file", Category: networkHeading, Destination: &o.caFile,
			Usage: "also trust the PEM certificates in `FILE`"},
		&cli.StringFlag{Name: "client-cert", Category: networkHeading, Destination: &o.certFile,
			Usage: "present the PEM certificate in `FILE`"},
		&cli.StringFlag{Name: "client-key", Category: networkHeading, Destination: &o.keyFile,
			Usage: "that certificate's key, if it has a `FILE` of its own"},
		&cli.BoolFlag{Name: "allow-http", Category: networkHeading, Destination: &o.allowHTTP,
			Usage: "send tokens and headers over plain http beyond this machine"},
	}
}

func (o *networkOptions) setProxy(address string) (err error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	o.Proxy, err = url.Parse(address)
	if err != nil || o.Proxy.Hostname() == "" || !slices.Contains([]string{"http", "https", "socks5", "socks5h"}, o.Proxy.Scheme) {
		return usageError("--proxy is not an http, https or socks5 URL").WithHint("as in --proxy http://proxy.example.com:3128; percent-encode a password")
	}
	return nil
}

func (o *networkOptions) setRoots(file string) error {
	text, err := os.ReadFile(file)
	if err != nil {
		return framing.Failf("--ca-file: %w", err).WithHint("give the full path, since clients start commands in any folder")
	}
	o.Roots, err = x509.SystemCertPool()
	if err != nil {
		return fmt.Errorf("read the system's certificates: %w", err)
	}
	if !o.Roots.AppendCertsFromPEM(text) {
		return framing.Failf("--ca-file: no certificate in %s", file).WithHint("it must be PEM; \"openssl x509 -inform der\" converts a binary one")
	}
	return nil
}

func (o *networkOptions) read(c *invocation) error {
	if c.IsSet("proxy") {
		if err := o.setProxy(o.proxy); err != nil {
			return err
		}
	}
	if c.IsSet("ca-file") {
		if err := o.setRoots(c.env.path(o.caFile)); err != nil {
			return err
		}
	}
	return o.loadCertificate(c)
}

func (o *networkOptions) loadCertificate(c *invocation) (err error) {
	if c.IsSet("client-cert") {
		o.Certificate, err = tls.LoadX509KeyPair(c.env.path(o.certFile), c.env.path(cmp.Or(o.keyFile, o.certFile)))
	} else if c.IsSet("client-key") {
		return usageError("--client-key needs --client-cert").WithHint("give the certificate that the key belongs to")
	}
	if err != nil {
		return framing.Failf("load the client certificate: %w", err).
			WithHint("--client-cert and --client-key take PEM files, and the key must have no passphrase")
	}
	return nil
}
