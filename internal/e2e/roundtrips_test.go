package e2e

// A person waits for round trips: one for each request in a row, and two more for a new TLS connection.

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	"mcp-bridge/testdata/kit"
)

// A requestLog notes the POSTs that a server gets, and the connections that they come on.
type requestLog struct {
	mu          sync.Mutex
	methods     []string
	connections map[string]bool
}

func (l *requestLog) note(r *http.Request, m kit.JSON) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.methods = append(l.methods, m.Method())
	l.connections[r.RemoteAddr] = true
}

func (l *requestLog) expect(t *testing.T, methods string) {
	t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	kit.Equal(t, "requests", strings.Join(l.methods, " "), methods)
	kit.Equal(t, "their connections", len(l.connections), 1)
}

// startLogged starts a server that holds each listening stream open, and says nothing on it.
func startLogged(t *testing.T, s kit.Setup) (b *kit.Bridge, log *requestLog, listening <-chan struct{}) {
	b, log = kit.Start(t, s), &requestLog{connections: map[string]bool{}}
	streams := make(chan struct{}, 10)
	b.Intercept(func(w http.ResponseWriter, r *http.Request, m kit.JSON) bool {
		if r.Method == http.MethodGet || m.Method() == "subscriptions/listen" {
			streams <- struct{}{}
			<-r.Context().Done()
			return true
		}
		log.note(r, m)
		if m.Method() == "notifications/initialized" { // in chunks, as from Node
			return kit.Respond(w, http.StatusAccepted, "text/plain", "")
		}
		return false
	})
	return b, log, streams
}

func TestLegacyToolListTakesThreeRequestsOnOneConnection(t *testing.T) {
	t.Parallel()
	kit.EachProtocol(t, func(t *testing.T, protocol kit.Protocol) {
		b, log, listening := startLogged(t, legacyConnect.Over(protocol))
		c := b.Client()
		<-listening
		kit.Succeeded(t, c.Call("tools/list", "{}"))
		c.Works()
		log.expect(t, "initialize notifications/initialized tools/list tools/call")
		if protocol == kit.HTTP2 {
			kit.Equal(t, "connections, with the stream's", b.Front().Connections(), 1)
		}
	})
}

func TestModernToolListTakesTwoRequestsOnOneConnection(t *testing.T) {
	t.Parallel()
	kit.EachProtocol(t, func(t *testing.T, protocol kit.Protocol) {
		b, log, listening := startLogged(t, modernConnect.Over(protocol))
		c := b.Client()
		kit.Succeeded(t, c.Call("server/discover", "{}"))
		kit.Succeeded(t, c.Call("tools/list", "{}"))
		c.Start("subscriptions/listen", `{"notifications":{"toolsListChanged":true}}`)
		<-listening
		c.Works()
		log.expect(t, "server/discover tools/list tools/call")
	})
}
