package e2e

// Large responses that a client does not read hold up the server, and neither fill memory nor get lost.

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"mcp-bridge/testdata/kit"
)

const unreadCalls, unreadSize = 80, 8 << 20

// unreadPeakMB leaves room for garbage. The responses together are 671 MB or more.
const unreadPeakMB = 520

func needsRoom(t *testing.T) {
	kit.NeedLinux(t)
	if kit.Race() {
		t.Skip("too slow with the race detector; the unit tests of bridge.Load cover the same code")
	}
}

// awaitRest waits until the process has stopped working, which nothing announces.
func awaitRest(t *testing.T, p *kit.Process) {
	kit.Eventually(t, "the bridge to come to rest", func() bool {
		before := p.CPU()
		time.Sleep(500 * time.Millisecond)
		return p.PeakMemory() > 128<<20 && p.CPU() == before
	})
}

func bigCall(c *kit.Client, id int) string {
	return c.Request(fmt.Sprint(id), "tools/call", kit.ToolParams("big", fmt.Sprintf(`{"bytes":%d}`, unreadSize)))
}

func TestConnectHoldsBackUnreadResponses(t *testing.T) {
	kit.Long(t)
	needsRoom(t)
	for _, test := range []struct {
		protocol    kit.Protocol
		calls, size int
	}{{kit.Plain, 120, 8 << 20}, {kit.HTTP1, 120, 8 << 20}, {kit.HTTP2, 120, 8 << 20}, {kit.HTTP2, 250, 4 << 20}} {
		t.Run(fmt.Sprintf("%s_%d", test.protocol, test.calls), func(t *testing.T) {
			server := kit.StartHandler(t, answerTogether(test.calls, strings.Repeat("x", test.size)))
			stdout, theirs, err := os.Pipe()
			if err != nil {
				t.Fatal(err)
			}
			defer stdout.Close()
			args := append(kit.StartFront(t, server, test.protocol).Args, "--no-translate")
			cmd := kit.Command(t, append([]string{"connect"}, args...)...)
			// A limit on data also counts memory that is taken and not yet used.
			cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `ulimit -d 1000000 && exec "$@"`, "sh"}, cmd.Args...)
			cmd.Stdout = theirs
			p := kit.Launch(t, cmd)
			theirs.Close()
			c := kit.Connect(t, kit.Modern, args...) // only for the text of its requests
			for id := range test.calls {
				fmt.Fprintln(p.Stdin, bigCall(c, id))
			}
			awaitRest(t, p)
			t.Logf("peak: %d MB", p.PeakMemory()/1e6)
			p.StayedUnder(unreadPeakMB)
			lines := bufio.NewReaderSize(stdout, 2*test.size)
			for range test.calls {
				line, err := lines.ReadSlice('\n')
				if len(line) < test.size {
					t.Fatalf("got %.200s, %v", line, err)
				}
			}
			t.Logf("peak once all are read: %d MB", p.PeakMemory()/1e6)
			p.StayedUnder(unreadPeakMB)
		})
	}
}

// answerTogether gives each of so many calls this text, with its length, once all have come.
func answerTogether(calls int, text string) http.HandlerFunc {
	var arriving sync.WaitGroup
	arriving.Add(calls)
	return func(w http.ResponseWriter, r *http.Request) {
		before, after, _ := strings.Cut(textAnswer(string(requestOf(r).Get("id")), "TEXT"), "TEXT")
		arriving.Done()
		arriving.Wait()
		w.Header().Set("Content-Type", typeJSON)
		w.Header().Set("Content-Length", fmt.Sprint(len(before)+len(text)+len(after)))
		for _, part := range []string{before, text, after} {
			_, _ = io.WriteString(w, part) // A failure shows at the client.
		}
	}
}

func TestServeHoldsBackUnreadResponses(t *testing.T) {
	kit.Long(t)
	needsRoom(t)
	b := kit.Start(t, modernServe)
	c := b.Client()
	c.Works()
	var readers sync.WaitGroup
	reading := make(chan struct{})
	for id := range unreadCalls {
		readers.Go(func() {
			resp, err := b.HTTP.HTTP.Do(b.HTTP.NewRequest(c, http.MethodPost, bigCall(c, id)))
			if err != nil {
				t.Error(err)
				return
			}
			defer resp.Body.Close()
			<-reading
			size, err := io.Copy(io.Discard, resp.Body)
			if size < unreadSize {
				t.Errorf("got %s with %d bytes, %v", resp.Status, size, err)
			}
		})
	}
	awaitRest(t, b.Process)
	t.Logf("peak: %d MB", b.PeakMemory()/1e6)
	b.StayedUnder(unreadPeakMB)
	close(reading)
	readers.Wait()
}
