package interop

// Connections that are closed or dead before a call meets them.

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"mcp-bridge/testdata/interop/npm"
	"mcp-bridge/testdata/kit"
)

// startDistantRelay puts the server at target 100 ms away, as far as its closes go. closing gets a
// value when the server has closed a connection and the client cannot know it yet. Nothing passes
// until the client has opened that many connections.
func startDistantRelay(t *testing.T, target string, connections int) (url string, closing <-chan struct{}) {
	const distance = 100 * time.Millisecond
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	address := strings.Split(target, "/")[2]
	closes, allOpen := make(chan struct{}, 10_000), make(chan struct{})
	pass := func(client net.Conn) {
		defer client.Close()
		<-allOpen
		server, err := net.Dial("tcp", address)
		if err != nil {
			return
		}
		defer server.Close()
		// The client's own close is not passed on, so that the server's time runs out in any case.
		go func() { _, _ = io.Copy(server, client) }()
		_, _ = io.Copy(client, server)
		closes <- struct{}{}
		time.Sleep(distance)
	}
	go func() {
		for accepted := 1; ; accepted++ {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			if accepted == connections {
				close(allOpen)
			}
			go pass(client)
		}
	}()
	return strings.Replace(target, address, listener.Addr().String(), 1), closes
}

func TestCallsAtNodesIdleCloseSucceed(t *testing.T) {
	t.Parallel()
	const clients, callsEach = 10, 50
	server := startNodeServer(t, "tsserver.mjs", "-http", kit.ModernRevision)
	var running sync.WaitGroup
	for range clients {
		url, closing := startDistantRelay(t, server, callsEach)
		c := kit.Connect(t, kit.Modern, url, "--no-translate")
		echo := func() {
			if response := c.Tool("echo", `{"text":"hi"}`); response.Text() != "hi" {
				t.Errorf("got %v", response)
			}
		}
		running.Go(func() {
			for range callsEach {
				running.Go(echo) // These open the connections.
			}
			for range callsEach {
				select {
				case <-closing:
					running.Go(echo)
				case <-time.After(2 * kit.Patience):
					t.Error("the server closed no idle connection")
					return
				}
			}
		})
	}
	running.Wait()
}

// uvicorn does not say when it will close.
func TestCallsAtUvicornsIdleCloseSucceed(t *testing.T) {
	t.Parallel()
	const clients, closes = 10, 3
	server := kit.Launch(t, exec.CommandContext(t.Context(), python(t), "pyserver.py", "-http"))
	kit.Eventually(t, "the server's URL", func() bool { return strings.HasSuffix(server.Stdout(), "\n") })
	var running sync.WaitGroup
	for range clients {
		url, closing := startDistantRelay(t, strings.TrimSpace(server.Stdout()), 1)
		c := kit.Connect(t, kit.Legacy, url).Open()
		running.Go(func() {
			for range closes { // The first meets our guess, and the others what we have seen.
				select {
				case <-closing:
					kit.Equal(t, "the problem", c.Tool("echo", `{"text":"hi"}`).Problem(), "")
				case <-time.After(kit.Patience):
					t.Error("the server closed no idle connection")
					return
				}
			}
		})
	}
	running.Wait()
}

// The addresses in the test's own network namespace.
const serverIP, oldClientIP, newClientIP = "192.0.2.1", "192.0.2.2", "192.0.2.3"

// inOwnNetwork reports whether the test has its namespace. If not, it has run the test in one.
func inOwnNetwork(t *testing.T) bool {
	const marker = "MCP_BRIDGE_TEST_ISOLATED"
	if os.Getenv(marker) != "" {
		return true
	}
	argv, isolated := npm.Isolated(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	if !isolated {
		t.Skip("needs a network namespace")
	}
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	cmd.Env = append(os.Environ(), marker+"=1")
	out, err := cmd.CombinedOutput()
	t.Logf("in the namespace:\n%s", out)
	if err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()) {
		t.Errorf("it did not pass: %v", err)
	}
	return false
}

func runIP(t *testing.T, commands ...string) {
	cmd := exec.Command("ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("ip %q: %v\n%s", commands, err, out)
	}
}

// useClientIP makes new connections to the server come from ip.
func useClientIP(t *testing.T, ip string) {
	runIP(t, "address add "+ip+"/32 dev lo", "route replace local "+serverIP+" dev lo table local src "+ip)
}

// startFront offers target at serverIP, and returns the arguments with which connect reaches it.
func startFront(t *testing.T, target, protocol string) (args []string) {
	behind, _ := url.Parse(strings.TrimSuffix(target, "/mcp"))
	front := httptest.NewUnstartedServer(httputil.NewSingleHostReverseProxy(behind))
	front.Listener.Close()
	var err error
	front.Listener, err = net.Listen("tcp", serverIP+":0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { front.Config.Close() })
	if protocol == "plain" {
		front.Start()
		return []string{front.URL + "/mcp"}
	}
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.ParseIP(serverIP)}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	front.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}
	front.EnableHTTP2 = protocol == "HTTP2"
	front.StartTLS()
	return []string{front.URL + "/mcp", "--ca-file", kit.File(t, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))}
}

// The client's address changes, as with a change of Wi-Fi. Each packet of an open connection is then
// lost in silence, and new connections work.
func TestNoCallWaitsLongOnADeadConnection(t *testing.T) {
	t.Parallel()
	if !inOwnNetwork(t) {
		return
	}
	runIP(t, "address add "+serverIP+"/32 dev lo")
	useClientIP(t, oldClientIP)
	type trial struct {
		name    string
		bridge  *kit.Bridge
		client  *kit.Client
		waiting *kit.Call // for its response, when the connection dies
	}
	var trials []trial
	for _, protocol := range []string{"plain", "TLS", "HTTP2"} {
		for _, era := range kit.Eras {
			b := kit.Start(t, kit.Setup{Command: "connect", Server: era})
			c := kit.Connect(t, era, startFront(t, b.Remote.URL, protocol)...).Open()
			b.Watch(c, "test://a")
			trials = append(trials, trial{protocol + ", " + string(era), b, c, c.StartTool("hang", "{}")})
			b.Journal.Await(1, "receive", `"hang"`)
		}
	}
	var calls sync.WaitGroup
	for _, trial := range trials {
		for range 4 {
			calls.Go(func() { trial.client.Tool("say", `{"ms":200}`) }) // These leave idle connections.
		}
	}
	calls.Wait()
	useClientIP(t, newClientIP)
	runIP(t, "address delete "+oldClientIP+"/32 dev lo")
	changed := time.Now()

	for _, trial := range trials {
		late := trial.client.StartTool("say", `{"text":"late"}`)
		calls.Go(func() {
			limit := changed.Add(45 * time.Second)
			kit.Failed(t, trial.waiting.Within(time.Until(limit)), "may have run")
			// On a slow machine the idle connections are no longer used by then, and this call succeeds.
			response := late.Within(time.Until(limit))
			if response.Text() != "late" {
				kit.Failed(t, response, "may have run")
			}
			t.Logf("%s: both calls had ended after %v; the later with %v", trial.name, time.Since(changed).Round(time.Second), response)
			for range 4 {
				trial.client.Works()
			}
			trial.client.AwaitUpdate("test://a")
			kit.Equal(t, trial.name+": runs of the waiting call", trial.bridge.Journal.Count(`"hang"`), 1)
		})
	}
	calls.Wait()
}
