package kit

import (
	"bytes"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// A Hook may answer a request in the server's place, and reports whether it did.
type Hook func(w http.ResponseWriter, r *http.Request, message JSON) bool

// Intercept puts a proxy in front of the server at target, and returns the URL to use instead.
func Intercept(t testing.TB, target string, hook Hook) string {
	to, _ := url.Parse(target)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: to.Scheme, Host: to.Host})
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	return StartHandler(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Body = io.NopCloser(bytes.NewReader(body)); !hook(w, r, JSON(body)) {
			proxy.ServeHTTP(w, r)
		}
	}) + to.Path
}

// StartHandler starts a server that StartFront can stand before, and returns its URL.
func StartHandler(t testing.TB, handler http.HandlerFunc) string {
	server := httptest.NewUnstartedServer(handler)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL
}

// Respond writes a whole HTTP response. It returns true, for a Hook to return.
func Respond(w http.ResponseWriter, status int, contentType, body string) bool {
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(status)
	_, _ = io.WriteString(w, body) // A client may hang up.
	w.(http.Flusher).Flush()
	return true
}

// A Relay passes TCP connections on to a server, and can cut them.
type Relay struct {
	URL  string
	Args []string // with which connect reaches it: the URL, after any --ca-file

	protocol Protocol
	accepted atomic.Int32

	mu   sync.Mutex
	open map[net.Conn]bool
}

// StartRelay starts a Relay to the server at the URL target.
func StartRelay(t testing.TB, target string) *Relay {
	t.Helper()
	return StartFront(t, target, Plain)
}

// StartFront starts a Relay that adds the protocol's TLS and nothing else, so a connection lasts as
// long as the server's own. For HTTP2, the server has to speak that without TLS.
func StartFront(t testing.TB, target string, protocol Protocol) *Relay {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	addr := strings.Split(target, "/")[2]
	r := &Relay{URL: strings.Replace(target, addr, listener.Addr().String(), 1), protocol: protocol, open: map[net.Conn]bool{}}
	if protocol != Plain {
		r.URL = strings.Replace(r.URL, "http:", "https:", 1)
		r.Args = []string{"--ca-file", certificateFile(t)}
	}
	r.Args = append(r.Args, r.URL)
	t.Cleanup(func() {
		listener.Close()
		r.Cut()
	})
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			r.accepted.Add(1)
			go r.pass(conn, addr)
		}
	}()
	return r
}

// Connections counts those that clients have opened so far.
func (r *Relay) Connections() int { return int(r.accepted.Load()) }

func (r *Relay) pass(conn net.Conn, addr string) {
	client := r.protocol.accept(conn)
	defer client.Close()
	server, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	r.mu.Lock()
	r.open[conn] = true
	r.mu.Unlock()
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, server)
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.open, conn)
}

// Cut resets each open connection.
func (r *Relay) Cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for conn := range r.open {
		_ = conn.(*net.TCPConn).SetLinger(0) // It fails only if the connection has just ended.
		conn.Close()
	}
}
