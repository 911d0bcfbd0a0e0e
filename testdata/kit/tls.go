package kit

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"sync"
	"testing"
	"time"
)

// A Protocol is the way from connect to a remote.
type Protocol string

// The protocols. Real remotes speak the last two.
const (
	Plain Protocol = "plain"   // HTTP/1.1 with no TLS
	HTTP1 Protocol = "http1.1" // over TLS
	HTTP2 Protocol = "http2"   // over TLS
)

// EachProtocol runs test, in parallel, for each protocol.
func EachProtocol(t *testing.T, test func(*testing.T, Protocol)) {
	for _, protocol := range []Protocol{Plain, HTTP1, HTTP2} {
		t.Run(string(protocol), func(t *testing.T) {
			t.Parallel()
			test(t, protocol)
		})
	}
}

// protocol is the setup's own, or that which MCP_BRIDGE_TEST_HTTP names. Otherwise it goes by the
// client's era, so that Each reaches both eras of server by both versions of HTTP.
func (s Setup) protocol() Protocol {
	switch chosen := Protocol(os.Getenv("MCP_BRIDGE_TEST_HTTP")); {
	case s.Protocol != "":
		return s.Protocol
	case chosen != "":
		return chosen
	case s.Client == Modern:
		return HTTP1
	}
	return HTTP2
}

// certificate is for 127.0.0.1, and signs itself.
var certificate = sync.OnceValue(func() tls.Certificate {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{NotAfter: time.Now().Add(24 * time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		panic(err)
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
})

func certificateFile(t testing.TB) string {
	return File(t, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate().Certificate[0]})))
}

// accept returns the server's end of a connection by this protocol.
func (p Protocol) accept(conn net.Conn) net.Conn {
	if p == Plain {
		return conn
	}
	name := map[Protocol]string{HTTP1: "http/1.1", HTTP2: "h2"}[p]
	return tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{certificate()}, NextProtos: []string{name}})
}
