package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"mcp-bridge/testdata/kit"
)

var (
	modernServe = kit.Setup{Command: "serve", Client: kit.Modern, Server: kit.Modern}
	legacyServe = kit.Setup{Command: "serve", Client: kit.Legacy, Server: kit.Legacy}
)

const regionTool = `{"name":"sql","inputSchema":{"type":"object","properties":{` +
	`"region":{"type":"string","x-mcp-header":"Region"},` +
	`"opts":{"type":"object","properties":{"rows":{"type":"integer","x-mcp-header":"Rows"},"dry":{"type":"boolean","x-mcp-header":"Dry"}}}}}}`

func TestServeExampleServer(t *testing.T) {
	t.Parallel()
	server := kit.Serve(t, "--", kit.Example(t))
	for _, era := range []kit.Era{kit.Modern, kit.Legacy, kit.Modern} {
		kit.Equal(t, "through serve", server.Dial(era).Open().Tool("greet", `{"name":"Ada"}`).Text(), "Hello, Ada!")
		c := kit.Connect(t, era, server.URL, "--header", "Authorization: Bearer "+kit.Token).Open()
		kit.Equal(t, "through both", c.Tool("greet", `{"name":"Ada"}`).Text(), "Hello, Ada!")
	}
}

func TestServeModernStatuses(t *testing.T) {
	t.Parallel()
	kit.Where(t, func(s kit.Setup) bool { return s.Command == "serve" && s.Client == kit.Modern }, func(t *testing.T, s kit.Setup) {
		b := kit.Start(t, s)
		c := b.Client()
		call := c.Request("5", "tools/call", kit.ToolParams("echo", `{"text":"MARK"}`))
		for name, test := range map[string]struct {
			body         string
			headers      []string
			status, code int
		}{
			"no version header":    {call, []string{"Mcp-Protocol-Version", ""}, 400, -32020},
			"other version header": {call, []string{"Mcp-Protocol-Version", kit.LegacyRevision}, 400, -32020},
			"no method header":     {call, []string{"Mcp-Method", ""}, 400, -32020},
			"other method":         {call, []string{"Mcp-Method", "tools/list"}, 400, -32020},
			"method in capitals":   {call, []string{"Mcp-Method", "Tools/Call"}, 400, -32020},
			"method in base64":     {call, []string{"Mcp-Method", "=?base64?dG9vbHMvY2FsbA==?="}, 400, -32020},
			"task with no name":    {c.Request("5", "tasks/get", `{"taskId":"MARK"}`), nil, 400, -32020},
			"no name header":       {call, []string{"Mcp-Name", ""}, 400, -32020},
			"other name":           {call, []string{"Mcp-Name", "say"}, 400, -32020},
			"bad base64":           {call, []string{"Mcp-Name", "=?base64?!?="}, 400, -32020},
			"other uri":            {c.Request("5", "resources/read", `{"uri":"test://MARK"}`), []string{"Mcp-Name", "test://b"}, 400, -32020},
			"no _meta":             {`{"jsonrpc":"2.0","id":5,"method":"tools/list","params":{}}`, nil, 400, -32602},
			"no capabilities":      {strings.Replace(call, "clientCapabilities", "other", 1), nil, 400, -32602},
			"future version":       {strings.NewReplacer(kit.ModernRevision, "2099-01-01", "MARK", "").Replace(call), []string{"Mcp-Protocol-Version", "2099-01-01"}, 400, -32022},
			"unknown method":       {c.Request("5", "no/such", "{}"), nil, 404, -32601},
			"initialize":           {c.Request("5", "initialize", "{}"), nil, 404, -32601},
			"ping":                 {c.Request("5", "ping", "{}"), nil, 404, -32601},
			"setLevel":             {c.Request("5", "logging/setLevel", `{"level":"info"}`), nil, 404, -32601},
			"unknown tool":         {c.Request("5", "tools/call", kit.ToolParams("none", "{}")), nil, 200, -32602},
			"name in base64":       {c.Request("5", "tools/call", kit.ToolParams("echo", "{}")), []string{"Mcp-Name", "=?base64?ZWNobw==?="}, 200, 0},
			"stray session id":     {c.Request("5", "tools/list", "{}"), []string{"Mcp-Session-Id", "stale"}, 200, 0},
		} {
			reply := b.HTTP.Post(c, test.body, test.headers...)
			if reply.Status != test.status || reply.Last.Code() != test.code || reply.Last.Get("id") != "5" {
				t.Errorf("%s: got %d %v%s, want %d with code %d", name, reply.Status, reply.Last, reply.Body, test.status, test.code)
			}
			if test.code == -32022 {
				kit.Holds(t, reply.Last.Get("error", "data", "supported"), kit.ModernRevision)
			}
			kit.Equal(t, name+": session id", reply.Header.Get("Mcp-Session-Id"), "")
		}
		kit.Equal(t, "refused calls at the server", b.Journal.Count("MARK"), 0)
	})
}

func TestServeMissingCapabilityIs400(t *testing.T) {
	t.Parallel()
	b := kit.Start(t, modernServe)
	c := b.Client()
	c.Capabilities = "{}"
	reply := b.HTTP.Post(c, c.Request("1", "tools/call", kit.ToolParams("ask", "{}")))
	kit.Equal(t, "status", reply.Status, 400)
	kit.Equal(t, "code", reply.Last.Code(), -32021)
}

func TestServeChecksParamHeaders(t *testing.T) {
	t.Parallel()
	for _, listFirst := range []bool{true, false} {
		b := kit.Start(t, modernServe.Fixture("-tools", kit.File(t, "tools.json", "["+regionTool+"]")))
		c := b.Client()
		if listFirst {
			kit.Succeeded(t, c.Call("tools/list", "{}"))
		}
		for _, test := range []struct {
			arguments string
			headers   []string
			status    int
		}{
			{`{"region":"eu"}`, nil, 400},
			{`{"region":"eu"}`, []string{"Mcp-Param-Region", "us"}, 400},
			{`{}`, []string{"Mcp-Param-Region", "us"}, 400},
			{`{"opts":{"rows":42}}`, []string{"Mcp-Param-Rows", "43"}, 400},
			{`{"region":"eu"}`, []string{"Mcp-Param-Region", "eu", "Mcp-Param-Unknown", "x"}, 200},
			{`{"region":" padded "}`, []string{"Mcp-Param-Region", "=?base64?IHBhZGRlZCA=?="}, 200},
			{`{"region":null}`, nil, 200},
			{`{"opts":{"rows":42.0,"dry":true}}`, []string{"Mcp-Param-Rows", "42", "Mcp-Param-Dry", "true"}, 200},
		} {
			reply := b.HTTP.Post(c, c.Request("1", "tools/call", kit.ToolParams("sql", test.arguments)), test.headers...)
			if reply.Status != test.status || test.status == 400 && reply.Last.Code() != -32020 {
				t.Errorf("listed first: %v; %s with %v: got %d %v", listFirst, test.arguments, test.headers, reply.Status, reply.Last)
			}
		}
		kit.Equal(t, "calls at the server", len(b.Journal.Received("tools/call")), 4)
	}
}

func TestServeStreamsOnlyWhenThereIsMoreThanAResult(t *testing.T) {
	t.Parallel()
	kit.SameEra(t, "serve", func(t *testing.T, s kit.Setup) {
		b := kit.Start(t, s)
		c := b.Client()
		kit.Holds(t, b.HTTP.Post(c, c.Request("8", "tools/list", "{}")).Header.Get("Content-Type"), "application/json")

		call := c.Request("9", "tools/call", `{"name":"progress","arguments":{"count":2,"text":"done"},"_meta":{"progressToken":1}}`)
		streamed := b.HTTP.Post(c, call)
		kit.Holds(t, streamed.Header.Get("Content-Type"), "text/event-stream")
		kit.Equal(t, "X-Accel-Buffering", streamed.Header.Get("X-Accel-Buffering"), "no")
		kit.Equal(t, "messages", len(streamed.Messages), 3)

		plain := b.HTTP.Post(c, call, "Accept", "application/json")
		kit.Holds(t, plain.Header.Get("Content-Type"), "application/json")
		kit.Equal(t, "result", plain.Last.Text(), "done")

		accepted := b.HTTP.Post(c, `{"jsonrpc":"2.0","method":"vendor/note"}`)
		kit.Equal(t, "status of a notification", accepted.Status, 202)
		kit.Equal(t, "its body", accepted.Body+string(accepted.Last), "")
	})
}

func TestServeAnswersInAnAcceptedType(t *testing.T) {
	t.Parallel()
	b := kit.Start(t, legacyServe)
	for accept, want := range map[string]string{"": "", "*/*": "", "application/json": "application/json", "text/event-stream": "text/event-stream"} {
		c := b.Dial(kit.Legacy)
		reply := b.HTTP.Post(c, c.Request("1", "initialize", c.InitializeParams()), "Accept", accept)
		kit.Succeeded(t, reply.Last)
		kit.Holds(t, reply.Header.Get("Content-Type"), want)
	}
}

func TestServePaths(t *testing.T) {
	t.Parallel()
	b := kit.Start(t, modernServe)
	c := b.Client()
	for path, status := range map[string]int{"/mcp": 200, "/mcp/": 200, "/sse": 404, "/": 404} {
		req := b.HTTP.NewRequest(c, http.MethodPost, c.Request("1", "tools/list", "{}"))
		req.URL.Path = path
		kit.Equal(t, path, b.HTTP.Do(req).Status, status)
	}
	kit.Equal(t, "PUT", b.HTTP.Do(b.HTTP.NewRequest(c, http.MethodPut, "")).Status, 405)
	kit.Equal(t, "modern GET", b.HTTP.Do(b.HTTP.NewRequest(c, http.MethodGet, "")).Status, 405)
	health, _ := http.NewRequest(http.MethodGet, strings.TrimSuffix(b.HTTP.URL, "/mcp")+"/healthz", nil)
	kit.Equal(t, "/healthz with no token", b.HTTP.Do(health).Status, 200)
}

func TestServeJoinsAPrettyBodyIntoOneLine(t *testing.T) {
	t.Parallel()
	kit.SameEra(t, "serve", func(t *testing.T, s kit.Setup) {
		b := kit.Start(t, s)
		c := b.Client()
		pretty, err := json.MarshalIndent(json.RawMessage(c.Request("3", "tools/call", kit.ToolParams("say", `{"text":"a\nb  c"}`))), "\r", "\t")
		if err != nil {
			t.Fatal(err)
		}
		kit.Equal(t, "text", b.HTTP.Post(c, "\n"+string(pretty)+"\r\n").Last.Text(), "a\nb  c")
		kit.Lacks(t, b.Journal.Received("tools/call")[0].Message, "\r")
	})
}

func TestModernRequestsShareOneChild(t *testing.T) {
	t.Parallel()
	b := kit.Start(t, modernServe)
	for n := range 100 {
		c := b.Client()
		c.Name = fmt.Sprint("client ", n)
		kit.Succeeded(t, c.Call("tools/list", "{}"))
		legacy := b.Dial(kit.Legacy)
		kit.Equal(t, "legacy request with no session", b.HTTP.Post(legacy, legacy.Request("1", "tools/list", "{}")).Status, 400)
	}
	kit.Equal(t, "children", len(b.Journal.Events("start")), 1)
}

func TestSessionsHaveAChildEach(t *testing.T) {
	t.Parallel()
	kit.Where(t, func(s kit.Setup) bool { return s.Command == "serve" && s.Client == kit.Legacy }, func(t *testing.T, s kit.Setup) {
		b := kit.Start(t, s)
		first, second := b.Client(), b.Client()
		first.Tool("remember", `{"text":"page one"}`)
		second.Tool("remember", `{"text":"page two"}`)
		kit.Equal(t, "state", first.Tool("remember", "{}").Text(), "page one")

		pid, stream := first.ServerPID(), b.HTTP.Stream(first)
		kit.Equal(t, "DELETE succeeds", b.HTTP.Do(b.HTTP.NewRequest(first, http.MethodDelete, "")).Status/100, 2)
		kit.AwaitEnd(t, pid)
		awaitClosed(t, "the GET stream", stream)
		wantSessionGone(t, b, first)
		kit.Equal(t, "the other session", second.Tool("remember", "{}").Text(), "page two")
	})
}

func awaitClosed(t *testing.T, what string, closed <-chan struct{}) {
	t.Helper()
	select {
	case <-closed:
	case <-time.After(kit.Patience):
		t.Errorf("%s is still open", what)
	}
}

func wantSessionGone(t *testing.T, b *kit.Bridge, c *kit.Client) {
	t.Helper()
	kit.Eventually(t, "404 for the session", func() bool { return b.HTTP.Post(c, c.Request("99", "ping", "{}")).Status == 404 })
}

func TestSessionStatuses(t *testing.T) {
	t.Parallel()
	b := kit.Start(t, legacyServe)
	c := b.Client()
	kit.Equal(t, "a JSON-RPC error", b.HTTP.Post(c, c.Request("2", "no/such", "{}")).Status, 200)
	for _, version := range []string{"1999-01-01", "2099-01-01", "nonsense"} {
		for _, body := range []string{c.Request("2", "ping", "{}"), `{"jsonrpc":"2.0","method":"vendor/note"}`} {
			kit.Equal(t, body+" in "+version, b.HTTP.Post(c, body, "Mcp-Protocol-Version", version).Status, 400)
		}
	}
	for session, status := range map[string]int{"from-before-a-restart": 404, "": 400} {
		c.Session = session
		for method, body := range map[string]string{"POST": c.Request("3", "tools/list", "{}"), "GET": "", "DELETE": ""} {
			reply := b.HTTP.Do(b.HTTP.NewRequest(c, method, body))
			kit.Equal(t, method+" with session "+session, reply.Status, status)
			if status == 404 {
				kit.Holds(t, reply.Header.Get("Content-Type"), "text/plain")
			}
		}
	}
}

func TestOneSessionMayReuseAnID(t *testing.T) {
	t.Parallel()
	b := kit.Start(t, legacyServe)
	c, twin := b.Client(), b.Dial(kit.Legacy)
	twin.Session = c.Session
	gate, open := kit.Gate(t)
	first := c.StartID("1", "tools/call", kit.ToolParams("say", kit.With(gate, `"text":"first"`)))
	second := twin.StartID("1", "tools/call", kit.ToolParams("say", kit.With(gate, `"text":"second"`)))
	b.Journal.Await(2, "receive", "until")
	first.Cancel()
	c.Works()
	kit.Equal(t, "cancellations that were guessed", len(b.Journal.Received(kit.Cancelled)), 0)
	open()
	kit.Equal(t, "first", first.Wait().Text(), "first")
	kit.Equal(t, "second", second.Wait().Text(), "second")
}

func TestLegacyHangUpIsNoCancellation(t *testing.T) {
	t.Parallel()
	b := kit.Start(t, legacyServe)
	c := b.Client()
	gate, open := kit.Gate(t)
	call := c.StartTool("remember", kit.With(gate, `"text":"finished"`))
	b.Journal.Await(1, "receive", "until")
	call.HangUp()
	c.Tool("say", `{"ms":300}`)
	open()
	kit.Eventually(t, "the call to finish", func() bool { return c.Tool("remember", "{}").Text() == "finished" })
	kit.Equal(t, "cancellations", len(b.Journal.Received(kit.Cancelled)), 0)
}

// rawLines returns the arguments that make the fixture's write tool put these lines on stdout.
func rawLines(lines ...string) string {
	return `{"text":` + kit.Quote(strings.Join(lines, "\n")+"\n") + `}`
}

// paddedLines is rawLines, with size letters in place of $PAD.
func paddedLines(size int, lines ...string) string {
	return kit.With(rawLines(lines...), fmt.Sprint(`"bytes":`, size))
}

const emptyAnswer = `{"jsonrpc":"2.0","id":$ID,"result":{"content":[]}}`

func TestSessionKeepsMessagesForItsNextStream(t *testing.T) {
	t.Parallel()
	b := kit.Start(t, legacyServe)
	c := b.Client()
	c.Tool("write", rawLines(emptyAnswer, `{"jsonrpc":"2.0","method":"vendor/later"}`, `{"jsonrpc":"2.0","id":"q","method":"roots/list"}`))
	b.HTTP.Stream(c)
	c.Await(1, "vendor/later")
	answer := b.Journal.Await(1, "receive", "file:///kit")[0].Message
	kit.Equal(t, "id of the answer", answer.Get("id"), `"q"`)
}

func TestLegacyProgressTokenOutlivesTheResponse(t *testing.T) {
	t.Parallel()
	b := kit.Start(t, legacyServe)
	c := b.Client()
	b.HTTP.Stream(c)
	kit.Equal(t, "token at the server", c.Call("tools/call", `{"name":"echo","_meta":{"progressToken":"task"}}`).Structured("_meta", "progressToken"), `"task"`)
	c.Tool("write", rawLines(`{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":"task","progress":1}}`, emptyAnswer))
	kit.Equal(t, "token", c.Await(1, kit.Progress)[0].Get("params", "progressToken"), `"task"`)
}

func TestServerCancellationEndsAListen(t *testing.T) {
	t.Parallel()
	b := kit.Start(t, modernServe)
	c := b.Client()
	listen := c.Listen(`{"toolsListChanged":true}`)
	id := b.Journal.Received("subscriptions/listen")[0].Message.Get("id")
	c.Tool("write", rawLines(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":`+string(id)+`}}`, emptyAnswer))
	kit.Equal(t, "subscription id", kit.Succeeded(t, listen.Wait()).Get("_meta", kit.Meta+"subscriptionId"), listen.ID)
}

func TestBatchesOnlyFromTheRevisionThatHasThem(t *testing.T) {
	t.Parallel()
	kit.Where(t, func(s kit.Setup) bool { return s.Client == kit.Legacy }, func(t *testing.T, s kit.Setup) {
		b := kit.Start(t, s)
		c := b.Dial(kit.Legacy)
		c.Revision = "2025-03-26"
		batch := "[" + c.Request(`"a"`, "tools/call", kit.ToolParams("say", `{"text":"one"}`)) + `,{"jsonrpc":"2.0","method":"vendor/note"},` +
			c.Request(`"b"`, "tools/call", kit.ToolParams("say", `{"text":"two"}`)) + "]"
		c.Open().Send(batch)
		texts := map[string]string{}
		kit.Eventually(t, "both answers", func() bool {
			for _, m := range c.Received()[1:] {
				for _, response := range append(m.Items(), m) {
					texts[response.Get("id").Str()] = response.Text()
				}
			}
			return texts["a"] == "one" && texts["b"] == "two"
		})
		if s.Command == "serve" {
			kit.Equal(t, "a batch in "+kit.LegacyRevision, b.HTTP.Post(b.Client(), batch).Status, 400)
			kit.Equal(t, "an empty batch", b.HTTP.Post(c, "[]").Status, 400)
		}
	})
}
