package httpin

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"mcp-bridge/framing"
	"mcp-bridge/internal/origin"
)

// A Gate keeps out web pages. It refuses a foreign Host, which is how DNS rebinding
// looks, and a foreign Origin. Its zero value allows loopback alone.
type Gate struct {
	Hosts   []string // in lower case, with or without a port
	Origins []string // in lower case; these also get CORS headers
	Next    http.Handler
}

func (g *Gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	host := url.URL{Host: strings.ToLower(r.Host)}
	if !origin.IsLoopback(host.Hostname()) && !slices.Contains(g.Hosts, host.Host) && !slices.Contains(g.Hosts, host.Hostname()) {
		logRefusal(r, "a request for another host", "behind a proxy, name it with --allow-host", "host", fmt.Sprintf("%.255s", r.Host))
		http.Error(w, fmt.Sprintf("mcp-bridge: the host %q is not allowed; behind a proxy, name it with --allow-host", r.Host), http.StatusForbidden)
		return
	}
	switch origins := r.Header["Origin"]; {
	case len(origins) == 0:
	case len(origins) == 1 && slices.Contains(g.Origins, strings.ToLower(origins[0])):
		if allowCrossOrigin(w, r) {
			return
		}
	case len(origins) > 1 || !isOwnOrigin(origins[0], &host):
		logRefusal(r, "a request from a web page", "if you trust that page, name it with --allow-origin", "origin", fmt.Sprintf("%.255s", origins[0]))
		http.Error(w, fmt.Sprintf("mcp-bridge: the origin %q is not allowed; if you trust that page, name it with --allow-origin", origins[0]), http.StatusForbidden)
		return
	}
	if opensOldTransport(r) { // we do not serve that transport, whatever the path and token
		logRefusal(r, "a client of the old HTTP+SSE transport",
			`set the client's transport to Streamable HTTP (often "type": "http") and its URL to the one that ends in /mcp, or have it run "mcp-bridge connect URL"`)
	}
	g.Next.ServeHTTP(w, r)
}

// opensOldTransport recognises the GET with which HTTP+SSE begins. In Streamable HTTP a GET has a session.
func opensOldTransport(r *http.Request) bool {
	return r.Method == http.MethodGet && r.Header.Get(framing.HeaderSession) == "" && r.Header.Get(framing.HeaderVersion) == "" &&
		strings.Contains(r.Header.Get("Accept"), typeEvents)
}

// isOwnOrigin reports whether an Origin header names this server. A page on another local port is
// foreign, since it comes from another program.
func isOwnOrigin(header string, host *url.URL) bool {
	page, err := url.Parse(strings.ToLower(header))
	if err != nil || page.Scheme != "http" && page.Scheme != "https" {
		return false
	}
	return page.Host == host.Host || origin.IsLoopback(page.Hostname()) && origin.IsLoopback(host.Hostname()) && page.Port() == host.Port()
}

// allowCrossOrigin sets the CORS headers, and reports whether it answered a preflight.
func allowCrossOrigin(w http.ResponseWriter, r *http.Request) bool {
	h := w.Header()
	h.Set("Access-Control-Allow-Origin", r.Header.Get("Origin"))
	h.Set("Access-Control-Expose-Headers", framing.HeaderSession+", WWW-Authenticate, Retry-After")
	h.Add("Vary", "Origin")
	if r.Method != http.MethodOptions {
		return false
	}
	h.Set("Access-Control-Allow-Methods", "GET, POST, DELETE")
	h["Access-Control-Allow-Headers"] = r.Header["Access-Control-Request-Headers"] // Mcp-Param-* cannot be listed
	h.Set("Access-Control-Max-Age", "600")
	w.WriteHeader(http.StatusNoContent)
	return true
}
