package main

import (
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"

	"mcp-bridge/testdata/bench/wire"
)

// A remote is a kind of server for a connecting bridge. None closes an idle connection, and on
// HTTP/1.1 all but the silent one say so.
type remote string

const (
	http2Remote  remote = "HTTP/2" // for a bridge that takes it, else HTTP/1.1
	http1Remote  remote = "HTTP/1.1"
	silentRemote remote = "HTTP/1.1 with no Keep-Alive"
	signInRemote remote = "sign-in"
	socketRemote remote = "unix socket"
)

// startRemote starts the benchmark's server, and sets $URL to it.
func (h *home) startRemote(kind remote) error {
	var handler http.Handler = &wire.Server{Modern: h.modernServer, ToolCount: h.bench.toolCount()}
	mux := http.NewServeMux()
	if kind == signInRemote {
		handler = requireToken(handler)
		mux.HandleFunc("/.well-known/oauth-protected-resource/", h.describeResource)
	}
	mux.Handle("/mcp", handler)
	server := httptest.NewUnstartedServer(mux)
	if kind != silentRemote {
		server.Config.Handler = announceKeepAlive(mux)
	}
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // Killed bridges leave broken handshakes.
	h.atClose(func() { server.Config.Close() })
	if kind == socketRemote {
		return h.serveOnSocket(server)
	}
	server.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	if kind == http1Remote || kind == silentRemote {
		server.TLS.NextProtos = []string{"http/1.1"}
	}
	server.StartTLS()
	h.vars["URL"] = server.URL + "/mcp"
	return nil
}

func (h *home) serveOnSocket(server *httptest.Server) error {
	server.Listener.Close()
	listener, err := net.Listen("unix", h.file("mcp.sock"))
	if err != nil {
		return err
	}
	server.Listener = listener
	server.Start()
	h.vars["URL"] = "unix:" + h.file("mcp.sock")
	return nil
}

func announceKeepAlive(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor == 1 {
			w.Header().Set("Keep-Alive", "timeout=600")
		}
		next.ServeHTTP(w, r)
	})
}

func requireToken(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "" {
			w.Header().Set("WWW-Authenticate", "Bearer")
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (h *home) describeResource(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"resource":"https://%s/mcp","authorization_servers":[%q]}`, r.Host, h.bench.issuer.URL)
}

// rootsFile holds the system's roots and the certificate that every httptest server shows.
const rootsFile = "roots.pem"

func writeRoots(file string) error {
	const system = "/etc/ssl/certs/ca-certificates.crt"
	roots, err := os.ReadFile(system)
	if err != nil {
		return fmt.Errorf("read the system's roots: %w\nhint: install the package ca-certificates", err)
	}
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	ours := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return errors.Join(os.WriteFile(file, append(roots, ours...), 0o600), os.WriteFile(file+".extra", ours, 0o600))
}

// trustVariables make a bridge trust the remotes, and load the roots that it loads for a user.
// Go reads the named file in place of the system's, and Node and Bun add theirs to built-in roots.
func trustVariables(file string) []string {
	return []string{"SSL_CERT_FILE=" + file, "SSL_CERT_DIR=", "NODE_EXTRA_CA_CERTS=" + file + ".extra"}
}
