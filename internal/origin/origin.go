// Package origin spells and compares web origins (RFC 6454), and knows which hosts are this machine.
package origin

import (
	"net/netip"
	"net/url"
	"strings"
)

var defaultPorts = map[string]string{"http": ":80", "https": ":443"}

// Of returns the scheme and host of u as browsers write them: in lower case, without the default port.
func Of(u *url.URL) string {
	host := strings.TrimSuffix(strings.Map(lowerASCII, u.Host), ":")
	return u.Scheme + "://" + strings.TrimSuffix(host, defaultPorts[u.Scheme])
}

// lowerASCII lowers only ASCII letters. Unicode lowers İ to i, but in DNS those give different names.
func lowerASCII(r rune) rune {
	if 'A' <= r && r <= 'Z' {
		return r + 'a' - 'A'
	}
	return r
}

// Same reports whether two URLs have one origin.
func Same(a, b *url.URL) bool {
	return a.Scheme == b.Scheme && a.Host == b.Host || Of(a) == Of(b)
}

// IsLoopback reports whether host, a name or an address with no port, can only mean this machine.
func IsLoopback(host string) bool {
	if host == "127.0.0.1" || strings.EqualFold(host, "localhost") {
		return true
	}
	address, err := netip.ParseAddr(host)
	return err == nil && address.Unmap().IsLoopback()
}
