//go:build unix

package e2e

import (
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"mcp-bridge/testdata/kit"
)

// As on a laptop that sleeps: the server closes our idle connections, and a call is waiting when we wake.
func TestCallAfterAStopMeetsNoClosedConnection(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{"plain", "TLS", "HTTP2"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			b := kit.Start(t, modernConnect)
			behind, _ := url.Parse(b.Remote.URL)
			behind.Path = ""
			var open atomic.Int32
			server := httptest.NewUnstartedServer(httputil.NewSingleHostReverseProxy(behind))
			server.Config.IdleTimeout = 2 * time.Second // gunicorn's, the shortest that we know
			server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
				open.Add(map[http.ConnState]int32{http.StateNew: 1, http.StateClosed: -1}[state])
			}
			server.EnableHTTP2 = protocol == "HTTP2"
			var flags []string
			if protocol == "plain" {
				server.Start()
			} else {
				server.StartTLS()
				flags = []string{"--ca-file", certificateFile(t, server)}
			}
			t.Cleanup(server.Close)

			var clients []*kit.Client
			for range kit.Size(8, 40) {
				c := kit.Connect(t, kit.Modern, append(flags, server.URL+"/mcp")...)
				c.Works()
				clients = append(clients, c)
			}
			const stops = 2 // The second comes when the bridge may have learnt the timeout.
			for range stops {
				for _, c := range clients {
					c.Process.Signal(syscall.SIGSTOP)
				}
				kit.Eventually(t, "the server to close each connection", func() bool { return open.Load() == 0 })
				for _, c := range clients {
					call := c.StartTool("say", `{"text":"awake"}`)
					c.Process.Signal(syscall.SIGCONT)
					kit.Equal(t, "the problem", call.Wait().Problem(), "")
				}
			}
			kit.Equal(t, "runs", b.Journal.Count("awake"), stops*len(clients))
		})
	}
}

// After a sleep the network may be another, in which an old connection is dead and nothing says so.
func TestCallAfterASleepTakesANewConnection(t *testing.T) {
	t.Parallel()
	b := kit.Start(t, legacyConnect.Over(kit.HTTP2))
	c := b.Client()
	c.Works()
	kit.Equal(t, "connections before", b.Front().Connections(), 1)
	c.Process.Signal(syscall.SIGSTOP)
	time.Sleep(4500 * time.Millisecond)
	c.Process.Signal(syscall.SIGCONT)
	c.Works()
	kit.Equal(t, "connections after", b.Front().Connections(), 2)
}
