package e2e

// A call that may have run is never sent again.

import (
	"bytes"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"testing"

	"golang.org/x/net/http2"

	"mcp-bridge/testdata/kit"
)

// net/http sends a POST again by itself when a reused connection fails and it has an Idempotency-Key.
func TestCallThatMayHaveRunIsNeverResent(t *testing.T) {
	t.Parallel()
	kit.Only(t, "connect", func(t *testing.T, s kit.Setup) {
		var sent atomic.Int32
		b := kit.Start(t, s.Over(kit.Plain))
		b.Intercept(onTool("pay", &sent, dropConnection))
		for _, flags := range [][]string{
			{"--header", "Idempotency-Key: k"},
			{"--header", "Idempotency-Key: k", "--proxy", b.Remote.URL},
			{"--header", "X-Idempotency-Key: k", "--proxy", b.Remote.URL},
		} {
			sent.Store(0)
			b.Flags = flags
			c := b.Client()
			c.Works()
			kit.Failed(t, c.Tool("pay", "{}"), "may have run")
			c.Works()
			kit.Equal(t, "times sent", sent.Load(), 1)
		}
	})
}

func certificateFile(t *testing.T, server *httptest.Server) string {
	return kit.File(t, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
}

// resetStreams speaks just enough HTTP/2 to read each request's body and then reset its stream.
func resetStreams(conn *tls.Conn, code func() http2.ErrCode) {
	framer := http2.NewFramer(conn, conn)
	_, err := io.CopyN(io.Discard, conn, int64(len(http2.ClientPreface)))
	if err == nil {
		err = framer.WriteSettings()
	}
	for err == nil {
		var frame http2.Frame
		frame, err = framer.ReadFrame()
		if data, ok := frame.(*http2.DataFrame); ok && bytes.Contains(data.Data(), []byte("tools/call")) {
			err = framer.WriteRSTStream(data.StreamID, code())
		}
	}
}

// Only REFUSED_STREAM promises that no work was done, but net/http resends after PROTOCOL_ERROR too.
func TestResetHTTP2StreamIsResentOnlyIfRefused(t *testing.T) {
	t.Parallel()
	for refusals := range int32(2) {
		var sent atomic.Int32
		code := func() http2.ErrCode {
			if sent.Add(1) <= refusals {
				return http2.ErrCodeRefusedStream
			}
			return http2.ErrCodeProtocol
		}
		server := httptest.NewUnstartedServer(nil)
		server.EnableHTTP2 = true
		server.Config.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){
			"h2": func(_ *http.Server, conn *tls.Conn, _ http.Handler) { resetStreams(conn, code) },
		}
		server.StartTLS()
		t.Cleanup(server.Close)
		c := kit.Connect(t, kit.Modern, server.URL, "--no-translate", "--ca-file", certificateFile(t, server))
		kit.Failed(t, c.Tool("pay", "{}"), "may have run")
		kit.Equal(t, "times sent", sent.Load(), refusals+1)
	}
}

func TestToolsOwnErrorIsNoLostSession(t *testing.T) {
	t.Parallel()
	for status, failure := range map[int]kit.JSON{
		400: `{"code":-32603,"message":"clicked Buy, then the browser session crashed"}`,
		404: `{"code":-32002,"message":"no such resource"}`,
	} {
		var sent atomic.Int32
		b := kit.Start(t, legacyConnect)
		b.Intercept(onTool("buy", &sent, func(w http.ResponseWriter, id string) {
			kit.Respond(w, status, typeJSON, `{"jsonrpc":"2.0","id":`+id+`,"error":`+string(failure)+`}`)
		}))
		kit.Equal(t, "error", b.Client().Tool("buy", "{}").Get("error"), failure)
		kit.Equal(t, "times sent", sent.Load(), 1)
	}
}

// In the legacy era these codes are the server's own. A modern client takes them as leave to retry.
func TestLegacyServersCodeIsNoHeaderMismatch(t *testing.T) {
	t.Parallel()
	b := kit.Start(t, translatingServe)
	c := kit.Connect(t, kit.Modern, b.HTTP.URL, "--header", "X-API-Key: "+kit.Token)
	codes := []int{-32020, -32021, -32022, -32099}
	for _, code := range codes {
		response := c.Tool("error", fmt.Sprintf(`{"error":{"code":%d,"message":"half done"}}`, code))
		kit.Equal(t, "code", response.Code(), -32603)
		kit.Holds(t, response.Problem(), "half done")
	}
	kit.Equal(t, "runs", len(b.Journal.Received("tools/call")), len(codes))
}

// A 404 would tell the client that its call did not run, though the first round has.
func TestDeathBetweenRoundsIsNoLostSession(t *testing.T) {
	t.Parallel()
	b := kit.Start(t, kit.Setup{Command: "serve", Client: kit.Legacy, Server: kit.Modern})
	c := b.Client()
	child, err := os.FindProcess(c.ServerPID())
	if err != nil {
		t.Fatal(err)
	}
	call := c.StartTool("result", `{"result":{"resultType":"input_required","requestState":"again"}}`)
	b.Journal.Await(5, "receive", `"again"`) // By now the pauses between rounds are long.
	if err := child.Kill(); err != nil {
		t.Fatal(err)
	}
	kit.Failed(t, call.Wait())
}
