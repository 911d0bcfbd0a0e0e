package cli

import (
	"cmp"
	"crypto/rand"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"mcp-bridge/httpin"
	"mcp-bridge/httpout"
	"mcp-bridge/internal/cli/running"
	"mcp-bridge/internal/origin"
)

// This file lets call, check and connect reach a serve that has the same state folder, with no flag
// for its token.
//
// Each serve publishes its address, and a token that only that process accepts. The lasting token is
// never sent this way: a serve may be killed just after we check that it is alive, and another program
// may take its port. That program would get only the token of a dead process.

// serveFolder holds the record of each serve, under the state folder.
const serveFolder = "serve"

// publish records this serve until the returned listener is closed.
func (h *host) publish(listener net.Listener) net.Listener {
	home, err := stateHome()
	var claim *running.Claim
	if err == nil {
		claim, err = publishIn(filepath.Join(absolute(home), serveFolder), h.record(listener.Addr()))
	}
	if err != nil { // a service may have no home, and needs none
		h.log.Debug("status will not list this serve", "cause", err)
		return listener
	}
	h.publishedIn = absolute(home)
	return &publishedListener{Listener: listener, release: sync.OnceFunc(claim.Release)}
}

func publishIn(folder string, record running.Record) (claim *running.Claim, err error) {
	for range 3 { // another serve that is starting may sweep away our new lock file as a stale one
		claim, err = running.NewClaim(filepath.Join(folder, rand.Text()))
		if err == nil {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	if err := claim.Publish(record); err != nil {
		claim.Release()
		return nil, err
	}
	return claim, nil
}

func (h *host) record(address net.Addr) running.Record {
	record := commandRecord(h.options.args, h.options.launch.dir)
	record.Network, record.Address, record.Token = address.Network(), address.String(), h.ownToken
	if h.options.config != "" {
		record.Config = absolute(h.options.config)
	}
	if socket, err := os.Stat(record.Address); err == nil && record.Network == "unix" {
		record.Address, record.SocketTime = absolute(record.Address), socket.ModTime().UnixNano()
	}
	for _, e := range h.endpoints {
		place, _ := h.entryFor(address, e.path, "")
		record.Places = append(record.Places, place)
	}
	return record
}

// absolute makes path absolute. It returns path as it is if the working folder is unknown.
func absolute(path string) string {
	if full, err := filepath.Abs(path); err == nil {
		return full
	}
	return path
}

// A publishedListener removes its serve's record before it frees its address.
type publishedListener struct {
	net.Listener
	release func()
}

func (l *publishedListener) Close() error {
	l.release()
	return l.Listener.Close()
}

// newNetwork returns the transport to the server. That is an *ownServe if the server may be a serve of ours.
func (o *remoteOptions) newNetwork() http.RoundTripper {
	connect := func() http.RoundTripper { return httpout.NewNetwork(o.url, o.network.NetworkConfig) }
	home, err := stateHome()
	hasCredentials := o.header.Get("Authorization") != "" || o.header.Get("X-Api-Key") != "" || o.signIn.TokenCommand != ""
	isLocal := o.url.Scheme == "http" && origin.IsLoopback(o.url.Hostname()) && o.network.Proxy == nil
	if err != nil || hasCredentials || !isLocal {
		return connect()
	}
	return &ownServe{folder: filepath.Join(home, serveFolder), url: o.url, socket: o.network.Socket, connect: connect, plain: connect()}
}

// An ownServe is an http.RoundTripper that adds the token of the serve at its address, if there is one.
type ownServe struct {
	folder  string // of the records
	url     *url.URL
	socket  string // in place of the URL's host and port
	connect func() http.RoundTripper
	plain   http.RoundTripper // for requests that get no token

	mu      sync.Mutex
	serve   *foundServe // nil if there is none
	isOther bool        // some other program answers there, so there is no need to look
}

// A foundServe is a serve that was found by its record. It has connections of its own, since an older
// connection may lead to a program that had the port before it.
type foundServe struct {
	running.Record
	network http.RoundTripper
}

func (o *ownServe) RoundTrip(req *http.Request) (*http.Response, error) {
	if origin.Of(req.URL) != origin.Of(o.url) {
		return o.plain.RoundTrip(req)
	}
	if serve := o.find(); serve != nil {
		return serve.send(req)
	}
	resp, err := o.plain.RoundTrip(req)
	refused := err == nil && resp.Header.Get("WWW-Authenticate") == httpin.TokenChallenge
	o.mu.Lock()
	o.isOther = err == nil && !refused && o.serve == nil
	o.mu.Unlock()
	if !refused || req.Body != nil && req.GetBody == nil {
		return resp, err
	}
	serve := o.find() // a serve may have started just now
	if serve == nil {
		return resp, nil
	}
	_ = resp.Body.Close()
	return serve.resend(req)
}

// find returns the live serve at our address, or nil.
func (o *ownServe) find() *foundServe {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.isOther || o.serve != nil && running.IsClaimed(o.serve.Stem) && o.isHeldBy(o.serve.Record) {
		return o.serve
	}
	o.serve = nil
	for _, record := range running.List(o.folder) {
		if record.Token != "" && o.isHeldBy(record) {
			o.serve = &foundServe{record, o.connect()}
			break
		}
	}
	return o.serve
}

func (o *ownServe) isHeldBy(record running.Record) bool {
	if o.socket != "" {
		ours, err := os.Stat(o.socket)
		theirs, _ := os.Stat(record.Address)
		return err == nil && record.Network == "unix" && os.SameFile(ours, theirs) && ours.ModTime().UnixNano() == record.SocketTime
	}
	host, port, _ := net.SplitHostPort(record.Address)
	sameHost := host == o.url.Hostname() || strings.EqualFold(o.url.Hostname(), "localhost") && (host == "127.0.0.1" || host == "::1")
	return record.Network == "tcp" && sameHost && port == cmp.Or(o.url.Port(), "80")
}

func (s *foundServe) send(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", "Bearer "+s.Token)
	if s.Network == "tcp" { // "localhost" has two addresses, and another program may hold the other
		req.URL.Host = s.Address
	}
	return s.network.RoundTrip(req)
}

func (s *foundServe) resend(req *http.Request) (_ *http.Response, err error) {
	if req.Body != nil {
		req = req.Clone(req.Context())
		req.Body, err = req.GetBody()
		if err != nil {
			return nil, err
		}
	}
	return s.send(req)
}

// isOwnServe reports whether the server is a serve of ours that needs a token, which we then add.
func (o *remoteOptions) isOwnServe() bool {
	own, mayBe := o.newNetwork().(*ownServe)
	return mayBe && own.find() != nil
}
