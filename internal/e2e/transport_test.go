package e2e

// What a server does in HTTP has the same effect by each protocol.

import (
	"compress/gzip"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"mcp-bridge/testdata/kit"
)

// connectTo starts connect in front of a modern server that is only this handler.
func connectTo(t *testing.T, protocol kit.Protocol, handler http.HandlerFunc, flags ...string) *kit.Client {
	args := []string{kit.StartHandler(t, handler)}
	if protocol != kit.Plain {
		args = kit.StartFront(t, args[0], protocol).Args
	}
	return kit.Connect(t, kit.Modern, append(append(args, "--no-translate"), flags...)...)
}

func requestOf(r *http.Request) kit.JSON {
	body, _ := io.ReadAll(r.Body)
	return kit.JSON(body)
}

func TestGzippedReplyIsRead(t *testing.T) {
	t.Parallel()
	kit.EachProtocol(t, func(t *testing.T, protocol kit.Protocol) {
		handler := func(w http.ResponseWriter, r *http.Request) {
			m := requestOf(r)
			kind, status, text := typeJSON, http.StatusOK, textAnswer(string(m.Get("id")), "hi")
			switch m.Get("params", "name").Str() {
			case "stream":
				kind, text = typeEvents, "data: "+text+"\n\n"
			case "refused":
				kind, status, text = "text/plain", http.StatusBadGateway, "no upstream"
			}
			w.Header().Set("Content-Type", kind)
			w.Header().Set("Content-Encoding", "gzip")
			w.WriteHeader(status)
			packed := gzip.NewWriter(w)
			_, _ = io.WriteString(packed, text)
			packed.Close()
		}
		for _, flags := range [][]string{nil, {"--header", "Accept-Encoding: gzip, br"}} {
			c := connectTo(t, protocol, handler, flags...)
			kit.Equal(t, "JSON", c.Tool("plain", "{}").Text(), "hi")
			kit.Equal(t, "a stream", c.Tool("stream", "{}").Text(), "hi")
			kit.Failed(t, c.Tool("refused", "{}"), "no upstream")
		}
	})
}

func TestRefusalBeforeTheEndOfARequestIsHeard(t *testing.T) {
	t.Parallel()
	large := `{"pad":"` + strings.Repeat("x", 20<<20) + `"}` // more than the system buffers
	kit.EachProtocol(t, func(t *testing.T, protocol kit.Protocol) {
		for _, hangsUp := range []bool{false, true} {
			c := connectTo(t, protocol, func(w http.ResponseWriter, _ *http.Request) {
				_ = http.NewResponseController(w).EnableFullDuplex() // which HTTP/2 is anyway
				w.Header().Set("Content-Length", "8")
				kit.Respond(w, http.StatusRequestEntityTooLarge, "text/plain", "too much")
				if !hangsUp {
					<-t.Context().Done()
				}
			})
			kit.Failed(t, c.Tool("upload", large), "413")
		}
	})
}

func TestWordOfTheURLDoesNotHideALostSession(t *testing.T) {
	t.Parallel()
	b := kit.Start(t, legacyConnect)
	var calls atomic.Int32
	b.Intercept(func(w http.ResponseWriter, _ *http.Request, m kit.JSON) bool {
		if m.Method() != "tools/call" || calls.Add(1) > 1 {
			return false
		}
		return kit.Respond(w, http.StatusBadRequest, "text/plain", "Bad Request: No valid session ID provided")
	})
	b.Remote.URL += "?auth=session"
	b.Client().Works()
	kit.Equal(t, "handshakes", len(b.Journal.Received("initialize")), 2)
}
