package e2e

import (
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"mcp-bridge/httpin"
	"mcp-bridge/testdata/kit"
)

func TestYourOwnServeNeedsNoTokenFlag(t *testing.T) {
	t.Parallel()
	served := kit.Serve(t, "--translate", "--", kit.Fixture(t))
	socket := filepath.Join(t.TempDir(), "s")
	onSocket := kit.Launch(t, kit.Command(t, "serve", "--listen", "unix:"+socket, "--", kit.Fixture(t)))
	onSocket.AwaitStderr("serving")
	for _, address := range []string{served.URL, strings.Replace(served.URL, "127.0.0.1", "localhost", 1), "unix:" + socket} {
		stdout, _ := runCall(t, 0, argv("say", "text=hi", address))
		kit.Equal(t, "call", stdout, "hi\n")
		stdout, stderr, status := kit.Run(t, "check", address)
		kit.Equal(t, "check's status, with "+stdout+stderr, status, 0)
		kit.Holds(t, stdout, "your own serve", "mcp-bridge token")
		for _, era := range kit.Eras {
			kit.Connect(t, era, address).Open().Works()
		}
	}
	kit.Lacks(t, served.Stderr()+onSocket.Stderr(), "refused")
}

func TestOtherCredentialsAndOtherHomesGetNoToken(t *testing.T) {
	t.Parallel()
	served := kit.Serve(t, "--", kit.Fixture(t))
	for _, args := range [][]string{
		{"MCP_BRIDGE_HOME=" + t.TempDir(), "call", served.URL},
		{"call", served.URL, "--header", "Authorization: Bearer wrong"},
		{"call", served.URL, "--token-command", "echo wrong"},
	} {
		_, stderr, status := kit.Run(t, args...)
		kit.Equal(t, "status", status, 1)
		kit.Holds(t, stderr, "401")
	}
}

// A successor is another program at an address of serve's. It answers as serve does with no token.
type successor struct {
	listener net.Listener
	requests atomic.Int64
}

func startSuccessor(t *testing.T, network, address string) *successor {
	t.Helper()
	listener, err := net.Listen(network, address)
	if err != nil {
		t.Skip("cannot listen there: ", err)
	}
	s := &successor{listener: listener}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		kit.Equal(t, "credentials sent to another program", r.Header.Get("Authorization")+r.Header.Get("X-Api-Key"), "")
		w.Header().Set("WWW-Authenticate", httpin.TokenChallenge)
		w.WriteHeader(http.StatusUnauthorized)
	})}}
	server.Start()
	t.Cleanup(server.Close)
	return s
}

func TestNoTokenGoesToAProgramThatTakesTheKilledServesPort(t *testing.T) {
	t.Parallel()
	port := kit.OwnPort(t)
	start := func() *kit.Server { return kit.Serve(t, "--port", port, "--", kit.Fixture(t), "-era", "modern") }
	served := start()
	window := kit.Connect(t, kit.Modern, served.URL, "--no-oauth")
	window.Works()
	served.Kill()

	other := startSuccessor(t, "tcp", "127.0.0.1:"+port)
	kit.Failed(t, window.Tool("say", "{}"), "401")
	runCall(t, 1, argv(served.URL))
	kit.Run(t, "check", served.URL)
	kit.Equal(t, "it was reached", other.requests.Load() >= 3, true)

	// It gives up the port, but keeps the window's connection open.
	kit.Failed(t, window.Tool("say", "{}"), "401")
	other.listener.Close()
	start()
	window.Works()
}

func TestAWindowFindsAServeThatStartsAfterIt(t *testing.T) {
	t.Parallel()
	port := kit.OwnPort(t)
	window := kit.Connect(t, kit.Modern, "http://127.0.0.1:"+port+"/mcp")
	call := sayHi(window)
	served := kit.Serve(t, "--port", port, "--", kit.Fixture(t))
	call.Wait() // It may have given up by now.
	window.AwaitRecovery()
	served.Stop()
	kit.Serve(t, "--port", port, "--", kit.Fixture(t))
	window.AwaitRecovery()
}

func TestNoTokenGoesToTheOtherAddressOfLocalhost(t *testing.T) {
	t.Parallel()
	port := kit.OwnPort(t)
	startSuccessor(t, "tcp", "127.0.0.1:"+port)
	if probe, err := net.Listen("tcp", "[::1]:0"); err != nil || probe.Close() != nil {
		t.Skip("needs IPv6")
	}
	kit.Serve(t, "--listen", "[::1]:"+port, "--", kit.Fixture(t))
	runCall(t, 0, argv("http://localhost:"+port+"/mcp"))
	runCall(t, 1, argv("http://127.0.0.1:"+port+"/mcp"))
}

func TestNoTokenGoesToAProxyOrAReplacedSocket(t *testing.T) {
	t.Parallel()
	kit.NeedLinux(t)
	proxy := startSuccessor(t, "tcp", "127.0.0.1:0")
	through := url.URL{Scheme: "http", Host: proxy.listener.Addr().String()}
	runCall(t, 1, argv(kit.Serve(t, "--", kit.Fixture(t)).URL, "--proxy", through.String()))
	kit.Equal(t, "the proxy was reached", proxy.requests.Load() > 0, true)

	socket := filepath.Join(t.TempDir(), "s")
	kit.Launch(t, kit.Command(t, "serve", "--listen", "unix:"+socket, "--", kit.Fixture(t))).AwaitStderr("serving")
	runCall(t, 0, argv("unix:"+socket))
	if err := os.Remove(socket); err != nil {
		t.Fatal(err)
	}
	other := startSuccessor(t, "unix", socket)
	runCall(t, 1, argv("unix:"+socket))
	kit.Equal(t, "the new socket was reached", other.requests.Load() > 0, true)
}

// What a program could get just after a kill must be of no use.
func TestThePublishedTokenDiesWithItsServe(t *testing.T) {
	t.Parallel()
	port := kit.OwnPort(t)
	first := kit.Serve(t, "--port", port, "--", kit.Fixture(t))
	records, _ := filepath.Glob(filepath.Join(kit.Home(t), "serve", "*.json"))
	if len(records) != 1 {
		t.Fatalf("records: %v", records)
	}
	record, _ := os.ReadFile(records[0])
	kit.Lacks(t, string(record), kit.Token)
	published := argv(first.URL, "--header", "X-API-Key: "+kit.JSON(record).Get("token").Str())
	runCall(t, 0, published)
	first.Kill()
	second := kit.Serve(t, "--port", port, "--", kit.Fixture(t))
	runCall(t, 1, published)
	second.Stop()
	left, _ := os.ReadDir(filepath.Join(kit.Home(t), "serve"))
	kit.Equal(t, "files left of both", len(left), 0)
}
