package httpin

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
)

// inChunks rewrites a request as one that does not say its size, as the C# SDK sends each.
func inChunks(request string) (headers, body string) {
	headers, body, _ = strings.Cut(request, "\r\n\r\n")
	headers, _, _ = strings.Cut(headers, "Content-Length")
	return headers + "Transfer-Encoding: chunked\r\n\r\n", fmt.Sprintf("%x\r\n%s\r\n0\r\n\r\n", len(body), body)
}

func TestBodiesOfUnknownSizeTakeOnlyTheirOwnRoom(t *testing.T) {
	withRig(t, func(r *rig) {
		headers, body := inChunks(modern("vendor/work", ""))
		var conns []net.Conn
		for range 100 {
			conns = append(conns, r.write(headers))
		}
		synctest.Wait()
		refused := 0
		for _, conn := range conns {
			_, _ = io.WriteString(conn, body) // a failure shows in the response
			if r.response(conn).StatusCode != http.StatusOK {
				refused++
			}
		}
		if refused > 0 {
			t.Errorf("%d of 100 small requests were refused", refused)
		}
	})
}

func TestBodyOfUnknownSizeMeetsTheLimits(t *testing.T) {
	for name, c := range map[string]struct{ room, size, status int }{
		"it fits":          {room: 2 << 20, size: 1 << 20, status: http.StatusOK},
		"there is no room": {room: 2 << 20, size: 3 << 20, status: http.StatusServiceUnavailable},
		"it is too large":  {room: 11 << 20, size: 10e6, status: http.StatusRequestEntityTooLarge},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				_, _ = r.Load.Reserve(256<<20 - c.room)
				headers, body := inChunks(modern("vendor/work", `"padding":"`+strings.Repeat("y", c.size)+`",`))
				if resp, text := r.do(headers + body); resp.StatusCode != c.status {
					t.Errorf("got %s: %.200s", resp.Status, text)
				}
				synctest.Wait()
				if _, err := r.Load.Reserve(c.room); err != nil {
					t.Errorf("its room was not given back: %v", err)
				}
			})
		})
	}
}
