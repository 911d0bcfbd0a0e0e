package e2e

// These tests wait out the design's fixed periods in real time, beside all the others.

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"mcp-bridge/testdata/kit"
)

func waitsLong(t *testing.T) {
	if testing.Short() {
		t.Skip("waits in real time")
	}
	t.Parallel()
}

func TestLongCallAndQuietStreamLiveOn(t *testing.T) {
	waitsLong(t)
	b := kit.Start(t, kit.Setup{Command: "serve", Server: kit.Both})
	var clients []*kit.Client
	var calls []*kit.Call
	for _, era := range kit.Eras {
		c := kit.Connect(t, era, b.HTTP.URL, "--header", "X-API-Key: "+kit.Token).Open()
		b.Watch(c, "test://a")
		clients, calls = append(clients, c), append(calls, c.StartTool("say", `{"ms":32000,"text":"at last"}`))
	}

	session := b.Dial(kit.Legacy).Open()
	patient := http.Client{Timeout: 25 * time.Second}
	stream, err := patient.Do(b.HTTP.NewRequest(session, http.MethodGet, ""))
	if err != nil {
		t.Fatal(err)
	}
	defer stream.Body.Close()
	for lines, start := bufio.NewReader(stream.Body), time.Now(); ; {
		line, err := lines.ReadString('\n')
		if err != nil {
			t.Fatalf("no keep-alive comment: %v", err)
		}
		if strings.HasPrefix(line, ":") && time.Since(start) > 5*time.Second {
			break
		}
	}

	for n, c := range clients {
		kit.Equal(t, "result", calls[n].Wait().Text(), "at last")
		c.Tool("announce", `{"uri":"test://a"}`)
		c.Await(1, kit.Updated)
	}
	kit.Equal(t, "subscriptions made", b.Journal.Count(`"test://a"`)-b.Journal.Count(`"announce"`), len(clients))
}

func dialServe(t *testing.T, b *kit.Bridge) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", strings.Split(b.HTTP.URL, "/")[2])
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

// awaitReset writes a byte now and then until the other side has closed the connection.
func awaitReset(t *testing.T, what string, conn net.Conn) {
	t.Helper()
	for start := time.Now(); time.Since(start) < 75*time.Second; time.Sleep(250 * time.Millisecond) {
		if _, err := io.WriteString(conn, " "); err != nil {
			return
		}
	}
	t.Errorf("%s is still open", what)
}

func TestStalledConnectionsAreClosed(t *testing.T) {
	waitsLong(t)
	b := kit.Start(t, modernServe)
	c := b.Client()
	var small strings.Builder
	if err := b.HTTP.NewRequest(c, http.MethodPost, requestOfSize(c, 5000)).Write(&small); err != nil {
		t.Fatal(err)
	}
	var large strings.Builder
	if err := b.HTTP.NewRequest(c, http.MethodPost, c.Request("1", "tools/call", kit.ToolParams("big", `{"bytes":20000000}`))).Write(&large); err != nil {
		t.Fatal(err)
	}
	var stalls sync.WaitGroup
	for what, sent := range map[string]string{
		"a request with slow headers": "POST /mcp HTTP/1.1\r\nX-Slow: ",
		"a request with a slow body":  small.String()[:small.Len()-4000],
		"an answer that is not read":  large.String(),
	} {
		conn := dialServe(t, b)
		if _, err := io.WriteString(conn, sent); err != nil {
			t.Fatal(err)
		}
		stalls.Go(func() { awaitReset(t, what, conn) })
	}
	c.Works()
	stalls.Wait()
	c.Works()
}

func TestQuestionThatStaysAmbiguousIsRefused(t *testing.T) {
	waitsLong(t)
	b := kit.Start(t, translatingServe)
	c := b.Client()
	bystander := c.StartTool("hang", "{}")
	b.Journal.Await(1, "receive", `"hang"`)
	asker := c.StartTool("ask", "{}")
	b.Journal.Await(1, "receive", `"ask"`)
	c.Works()
	kit.Holds(t, asker.Response().Structured("answers", 0, "refused", "message"), "ambiguous")
	kit.Equal(t, "the bystander's answer", bystander.Within(time.Millisecond), "")
}

func TestCancelledCallsQuestionReachesNobody(t *testing.T) {
	waitsLong(t)
	b := kit.Start(t, translatingServe)
	c := b.Client()
	kit.Succeeded(t, c.Tool("write", rawLines(emptyAnswer))) // so it is known as a tool that does not ask
	cancelled := c.StartTool("hang", "{}")
	b.Journal.Await(1, "receive", `"hang"`)
	cancelled.Cancel()
	b.Journal.Await(1, "cancelled", `"hang"`)
	// For all the bridge can tell, this question is the cancelled call's.
	late := `{"jsonrpc":"2.0","id":"late","method":"elicitation/create","params":{"message":"late"}}`
	bystander := c.StartTool("write", rawLines(late))
	kit.Failed(t, b.Journal.Await(1, "receive", `"id":"late"`)[0].Message)
	kit.Equal(t, "what the call that outlasts it gets", bystander.Within(100*time.Millisecond), "")
}

func TestRetriesEndWithAnError(t *testing.T) {
	waitsLong(t)
	kit.SameEra(t, "connect", func(t *testing.T, s kit.Setup) {
		b := kit.Start(t, s)
		c := b.Client()
		c.Works()
		b.Remote.Kill()
		// The first call may meet a connection that the dead server left behind.
		kit.Failed(t, c.Tool("say", "{}"))
		refused := c.Tool("say", "{}")
		kit.Failed(t, refused)
		kit.Lacks(t, refused, "may have run")
		b.Remote.Restart()
		c.AwaitRecovery()
	})
}
