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

	"mcp-bridge/framing"
	"mcp-bridge/httpout"
)

// networkOptions say how a company's network is crossed.
type networkOptions struct {
	httpout.NetworkConfig
	certFile, keyFile string
	allowHTTP         bool
}

func (o *networkOptions) define(c *commandLine) {
	s := c.under("Network")
	s.value("proxy", "go through the proxy at `URL`, whatever HTTPS_PROXY and HTTP_PROXY say", o.setProxy)
	s.value("ca-file", "also trust the PEM certificates in `FILE`", o.setRoots)
	s.StringVar(&o.certFile, "client-cert", "", "present the PEM certificate in `FILE`")
	s.StringVar(&o.keyFile, "client-key", "", "that certificate's key, if it has a `FILE` of its own")
	s.BoolVar(&o.allowHTTP, "allow-http", false, "send tokens and headers over plain http beyond this machine")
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

// read loads the client's certificate.
func (o *networkOptions) read(c *commandLine) (err error) {
	if c.given["client-cert"] {
		o.Certificate, err = tls.LoadX509KeyPair(o.certFile, cmp.Or(o.keyFile, o.certFile))
	} else if c.given["client-key"] {
		return usageError("--client-key needs --client-cert").WithHint("give the certificate that the key belongs to")
	}
	if err != nil {
		return framing.Failf("load the client certificate: %w", err).
			WithHint("--client-cert and --client-key take PEM files, and the key must have no passphrase")
	}
	return nil
}
