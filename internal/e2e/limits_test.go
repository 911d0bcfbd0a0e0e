package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"mcp-bridge/testdata/kit"
)

func TestSilentCallTimesOut(t *testing.T) {
	t.Parallel()
	kit.Each(t, func(t *testing.T, s kit.Setup) {
		b := kit.Start(t, s.With("--timeout", "3s"))
		c := b.Client()
		b.Watch(c, "test://a")
		busy := c.Start("tools/call", `{"name":"progress","arguments":{"count":20,"every":200,"text":"done"},"_meta":{"progressToken":1}}`)
		kit.Failed(t, c.Tool("hang", "{}"), "--timeout")
		b.Journal.Await(1, "cancelled", `"hang"`)
		kit.Equal(t, "a longer call with progress", busy.Wait().Text(), "done")
		c.Tool("announce", `{"uri":"test://a"}`)
		c.Await(1, kit.Updated)
	})
}

func TestToolTimeoutIsAHardLimit(t *testing.T) {
	t.Parallel()
	kit.Each(t, func(t *testing.T, s kit.Setup) {
		b := kit.Start(t, s.With("--tool-timeout", "other=1h", "--tool-timeout", "prog*=1s"))
		c := b.Client()
		c.Works()
		unlimited := c.StartTool("say", `{"ms":1500,"text":"done"}`)
		kit.Failed(t, c.Call("tools/call", `{"name":"progress","arguments":{"count":9999,"every":50},"_meta":{"progressToken":1}}`), "--tool-timeout")
		b.Journal.Await(1, "cancelled", `"progress"`)
		kit.Equal(t, "another tool", unlimited.Wait().Text(), "done")
	})
}

// requestOfSize returns a valid call of exactly size bytes.
func requestOfSize(c *kit.Client, size int) string {
	request := c.Request("7", "tools/call", kit.ToolParams("say", `{"text":"ok","pad":"$"}`))
	return strings.Replace(request, "$", strings.Repeat("y", size-len(request)+1), 1)
}

func TestOversizedRequestIs413(t *testing.T) {
	t.Parallel()
	kit.SameEra(t, "serve", func(t *testing.T, s kit.Setup) {
		for _, flag := range []string{"--max-request", "--max-message"} {
			b := kit.Start(t, s.With(flag, "200000"))
			c := b.Client()
			pid := c.ServerPID()
			for _, chunked := range []bool{false, true} {
				req := b.HTTP.NewRequest(c, http.MethodPost, requestOfSize(c, 200_001))
				if chunked {
					req.ContentLength = -1
				}
				reply := b.HTTP.Do(req)
				kit.Equal(t, "status", reply.Status, 413)
				kit.Failed(t, reply.Last, flag)
			}
			kit.Equal(t, "a request at the limit", b.HTTP.Post(c, requestOfSize(c, 200_000)).Last.Text(), "ok")
			kit.Equal(t, "child", c.ServerPID(), pid)
		}
	})
}

const answerWithIDLast = `{"jsonrpc":"2.0","result":{"id":0,"x":"$PAD"},"id":$ID}`

func TestDefaultSizeLimits(t *testing.T) {
	if kit.Race() {
		t.Skip("too slow with the race detector; the tests with lower limits cover the same code")
	}
	t.Parallel()
	b := kit.Start(t, modernServe)
	c := b.Client()
	c.Forget = true
	kit.Equal(t, "a 9.9 MB request", b.HTTP.Post(c, requestOfSize(c, 9_900_000)).Last.Text(), "ok")
	kit.Equal(t, "a 10 MiB request", b.HTTP.Post(c, requestOfSize(c, 10<<20)).Status, 413)
	kit.Equal(t, "a 20 MB result", len(c.Tool("big", `{"bytes":20000000}`)) > 20e6, true)
	kit.Failed(t, c.Tool("write", paddedLines(64<<20, answerWithIDLast)), "--max-message")
}

func TestOversizedAnswerFailsOnlyItsCall(t *testing.T) {
	t.Parallel()
	kit.Each(t, func(t *testing.T, s kit.Setup) {
		b := kit.Start(t, s.With("--max-message", "200000"))
		c := b.Client()
		pid := c.ServerPID()
		kit.Failed(t, c.Tool("big", `{"bytes":200000}`), "--max-message")
		if s.Command == "serve" {
			kit.Failed(t, c.Tool("write", paddedLines(kit.Flood(), answerWithIDLast)), "--max-message")
			kit.Failed(t, c.Tool("write", paddedLines(300_000, `{"id":$ID,"error":{"code":1,"message":"$PAD"},"jsonrpc":"2.0"}`)), "--max-message")
		}
		kit.Equal(t, "an answer under the limit", len(c.Tool("big", `{"bytes":199000}`).Text()), 199_000)
		kit.Equal(t, "server", c.ServerPID(), pid)
		kit.Lacks(t, b.Stderr(), "xxxxxxxx")
		b.StayedUnder(60)
	})
}

func TestConnectBoundsWhatItReads(t *testing.T) {
	kit.Long(t)
	t.Parallel()
	b := kit.Start(t, modernConnect.With("--max-message", "200000"))
	b.Intercept(func(w http.ResponseWriter, r *http.Request, m kit.JSON) bool {
		if m.Method() != "vendor/endless" {
			return false
		}
		kind := m.Get("params", "type").Str()
		kit.Respond(w, 200, kind, map[string]string{typeEvents: "data: "}[kind]+`{"jsonrpc":"2.0","id":`+string(m.Get("id"))+`,"result":"`)
		for chunk := strings.Repeat("x", 1<<16); r.Context().Err() == nil; {
			fmt.Fprint(w, chunk)
		}
		return true
	})
	c := b.Client()
	for _, kind := range []string{typeJSON, typeEvents} {
		kit.Failed(t, c.Call("vendor/endless", `{"type":"`+kind+`"}`), "--max-message")
	}
	kit.Failed(t, c.Tool("say", `{"text":"`+strings.Repeat("y", kit.Flood())+`"}`), "--max-message")
	c.Works()
	b.StayedUnder(60)
}

func TestSharedProcessGivesWayToAnotherApplication(t *testing.T) {
	t.Parallel()
	b := kit.Start(t, translatingServe.With("--max-children", "1"))
	first, second := b.Client(), b.Client()
	second.Name = "another application"
	pid := first.ServerPID()
	kit.Succeeded(t, second.Call("tools/list", "{}"))
	kit.AwaitEnd(t, pid)
	kit.Equal(t, "told of the loss", first.Tool("say", "{}").LostState(), true)
}

func TestIdleSessionsProcessStops(t *testing.T) {
	t.Parallel()
	b := kit.Start(t, legacyServe.With("--session-idle", "2s"))
	streaming := b.Client()
	b.HTTP.Stream(streaming)
	calling := b.Client()
	calling.StartTool("hang", "{}")
	tasked := b.Client()
	kit.Succeeded(t, tasked.Call("tools/call", `{"name":"result","task":{"ttl":60000},"arguments":{"result":{"task":`+
		`{"taskId":"t1","status":"working","createdAt":"2026-01-01T00:00:00Z","lastUpdatedAt":"2026-01-01T00:00:00Z","ttl":60000}}}}`))
	idle := b.Client()
	pid := idle.ServerPID()
	kit.Eventually(t, "the idle child's stop", func() bool {
		return slices.ContainsFunc(b.Journal.Events("eof"), func(e kit.Event) bool { return e.PID == pid })
	})
	idle.IsToldOfLostState()
	for _, c := range []*kit.Client{streaming, calling, tasked} {
		c.Works()
	}
}

func TestRequestsInFlightAreCapped(t *testing.T) {
	t.Parallel()
	kit.NeedLinux(t) // Other systems may allow fewer sockets.
	kit.Pair(t, kit.Modern, kit.Modern, func(t *testing.T, s kit.Setup) {
		b := kit.Start(t, s)
		c := b.Client()
		c.Listen(`{"toolsListChanged":true}`)
		var calls []*kit.Call
		for range 1024 {
			calls = append(calls, c.StartTool("hang", "{}"))
		}
		b.Journal.Await(len(calls), "receive", `"hang"`)
		kit.Failed(t, c.Tool("say", "{}"))
		c.Listen(`{"toolsListChanged":true}`)
		for _, call := range calls {
			call.Cancel()
		}
		b.Journal.Await(len(calls), "cancelled", `"hang"`)
		c.AwaitRecovery()
	})
}

func TestClientThatStopsReadingSlowsNobody(t *testing.T) {
	t.Parallel()
	b := kit.Start(t, modernServe)
	c := b.Client()
	flood := c.Request("1", "tools/call", fmt.Sprintf(
		`{"name":"progress","arguments":{"count":%d,"bytes":50000,"text":"end"},"_meta":{"progressToken":1}}`, max(kit.Flood(), 20e6)/50000))
	unread, err := b.HTTP.HTTP.Do(b.HTTP.NewRequest(c, http.MethodPost, flood))
	if err != nil {
		t.Fatal(err)
	}
	defer unread.Body.Close()
	for range 20 {
		kit.Succeeded(t, c.Tool("say", `{"ms":50}`))
	}
	var last kit.JSON
	kit.ReadMessages(unread, func(m kit.JSON) { last = m })
	kit.Equal(t, "the result, which is never dropped", last.Text(), "end")
	b.StayedUnder(100)
}

func TestFullQueueEndsAListen(t *testing.T) {
	t.Parallel()
	b := kit.Start(t, modernServe)
	c, uri := b.Client(), kit.Quote("test://"+strings.Repeat("u", 100_000))
	listen := c.Request("1", "subscriptions/listen", `{"notifications":{"resourceSubscriptions":[`+uri+`]}}`)
	unread, err := b.HTTP.HTTP.Do(b.HTTP.NewRequest(c, http.MethodPost, listen))
	if err != nil {
		t.Fatal(err)
	}
	defer unread.Body.Close()
	kit.Succeeded(t, c.Tool("announce", `{"count":300,"uri":`+uri+`}`))
	b.Journal.Await(1, "cancelled", "subscriptions/listen")
	b.StayedUnder(100)
}

func TestOversizedAnswerFromAClientFailsItsQuestion(t *testing.T) {
	t.Parallel()
	kit.Pair(t, kit.Legacy, kit.Legacy, func(t *testing.T, s kit.Setup) {
		c := kit.Start(t, s.With("--max-message", "200000")).Dial(kit.Legacy)
		c.Answer = nil
		call := c.Open().StartTool("ask", "{}")
		id := c.Await(1, "elicitation/create")[0].Get("id")
		c.Send(`{"result":{"pad":"` + strings.Repeat("y", 1_000_000) + `"},"jsonrpc":"2.0","id":` + string(id) + `}`)
		kit.Holds(t, call.Wait().Structured("answers", 0, "refused"), "--max-message")
	})
}
