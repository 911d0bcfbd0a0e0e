package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"mcp-bridge/testdata/kit"
)

// A guardedServer is the fixture behind guards, with two tools to a page.
type guardedServer struct {
	*kit.Bridge
	t     *testing.T
	tools string // the file that the fixture lists
}

func startGuarded(t *testing.T, s kit.Setup, tools ...string) *guardedServer {
	t.Helper()
	g := &guardedServer{t: t, tools: filepath.Join(t.TempDir(), "tools.json")}
	g.offer(tools...)
	g.Bridge = kit.Start(t, s.Fixture("-tools", g.tools, "-page", "2"))
	return g
}

// offer changes the server's tools without telling anyone.
func (g *guardedServer) offer(tools ...string) {
	if err := os.WriteFile(g.tools, []byte("["+strings.Join(tools, ",")+"]"), 0o600); err != nil {
		g.t.Fatal(err)
	}
}

// wantRuns checks how many calls have reached the server.
func (g *guardedServer) wantRuns(want int) {
	g.t.Helper()
	kit.Equal(g.t, "calls at the server", len(g.Journal.Received("tools/call")), want)
}

const readOnlyHint = `"annotations":{"readOnlyHint":true}`

// toolWith returns the definition of a tool that takes any arguments.
func toolWith(name string, members ...string) string {
	return "{" + strings.Join(append(members, `"name":`+kit.Quote(name), `"inputSchema":{"type":"object"}`), ",") + "}"
}

// listedTools follows the pages of tools/list.
func listedTools(t *testing.T, c *kit.Client) (tools []kit.JSON) {
	t.Helper()
	for params := "{}"; ; {
		page := kit.Succeeded(t, c.Call("tools/list", params))
		tools = append(tools, page.Get("tools").Items()...)
		if c.Era == kit.Modern {
			kit.Holds(t, page, `"resultType":"complete"`, `"ttlMs"`, `"cacheScope"`)
		}
		if page.Get("nextCursor") == "" {
			return tools
		}
		params = `{"cursor":` + string(page.Get("nextCursor")) + `}`
	}
}

func namesOf(tools []kit.JSON) string {
	var names []string
	for _, tool := range tools {
		names = append(names, tool.Get("name").Str())
	}
	return strings.Join(names, " ")
}

// wantToolError checks for a refusal that the model gets to read.
func wantToolError(t *testing.T, response kit.JSON, words ...string) {
	t.Helper()
	kit.Equal(t, fmt.Sprint("isError of ", response), response.Get("result", "isError"), "true")
	kit.Holds(t, response.Text(), words...)
}

func TestGuardAllowAndDeny(t *testing.T) {
	t.Parallel()
	kit.Each(t, func(t *testing.T, s kit.Setup) {
		s = s.With("--allow-tool", "say", "--allow-tool", "db*", "--allow-tool", "a,b", "--deny-tool", "*drop*")
		g := startGuarded(t, s, toolWith("other"), toolWith("SAY"), toolWith("db/drop"), toolWith("say"), toolWith("db_DROP"), toolWith("a,b"), toolWith("db/read"))
		c := g.Client()
		kit.Failed(t, c.Tool("db/drop", "{}"), "--deny-tool") // on a later page, with no list before
		kit.Failed(t, c.Tool("db_DROP", "{}"), "--deny-tool")
		kit.Failed(t, c.Tool("other", "{}"), "--allow-tool")
		kit.Failed(t, c.Tool("SAY", "{}"), "--allow-tool")
		kit.Failed(t, c.Tool("db_unlisted", "{}"), "lists no tool")
		for _, params := range []string{`{"name":"db/drop","name":"say"}`, `{"name":"say","NAME":"db/drop"}`, `{"name":"db/dro\u0070"}`} {
			kit.Failed(t, c.Call("tools/call", params))
		}
		kit.Failed(t, c.Call("Tools/Call", kit.ToolParams("db/drop", "{}")))
		c.Send(strings.Replace(c.Request("0", "tools/call", kit.ToolParams("db/drop", "{}")), `"id":0,`, "", 1))
		kit.Equal(t, "tools", namesOf(listedTools(t, c)), "say a,b db/read")
		c.Works()
		kit.Equal(t, "messages about the denied tool", g.Journal.Count("db/dro"), 0)
		g.wantRuns(1)
	})
}

func TestGuardsSeeEachCallOfABatch(t *testing.T) {
	t.Parallel()
	kit.Where(t, func(s kit.Setup) bool { return s.Client == kit.Legacy }, func(t *testing.T, s kit.Setup) {
		audit := filepath.Join(t.TempDir(), "audit.jsonl")
		s = s.With("--deny-tool", "denied", "--read-only", "--validate", "--confirm", "risky", "--require-idempotency-key", "pay", "--mark-untrusted", "--audit", audit)
		g := startGuarded(t, s, toolWith("say", readOnlyHint), toolWith("denied", readOnlyHint), toolWith("writer"), toolWith("risky", readOnlyHint),
			toolWith("pay", readOnlyHint), `{"name":"strict","inputSchema":{"type":"object","required":["x"]},`+readOnlyHint+`}`)
		c := g.Dial(kit.Legacy)
		c.Revision, c.Capabilities = "2025-03-26", "{}"
		c.Open()
		var calls []string
		for i, name := range []string{"say", "denied", "writer", "risky", "pay", "strict"} {
			calls = append(calls, c.Request(fmt.Sprint(100+i), "tools/call", kit.ToolParams(name, `{"text":"hi"}`)))
		}
		c.Send("[" + strings.Join(calls, ",") + "]")
		answers := ""
		kit.Eventually(t, "six answers", func() bool {
			answers = ""
			for _, m := range c.Received() {
				answers += string(m)
			}
			return strings.Count(answers, `"id":10`) == len(calls)
		})
		kit.Holds(t, answers, "untrusted-data", "--deny-tool", "--read-only", "--confirm", "idempotency_key", "is required")
		g.wantRuns(1)
		kit.Equal(t, "audit records", len(auditRecords(t, audit)), 2*len(calls))
	})
}

func TestGuardReadOnly(t *testing.T) {
	t.Parallel()
	kit.Each(t, func(t *testing.T, s kit.Setup) {
		fixed := []string{toolWith("plain"), toolWith("quoted", `"annotations":{"readOnlyHint":"true"}`), toolWith("announce", readOnlyHint)}
		g := startGuarded(t, s.With("--read-only"), append(fixed, toolWith("say", readOnlyHint))...)
		c := g.Client()
		kit.Failed(t, c.Tool("plain", "{}"), "--read-only")
		kit.Failed(t, c.Tool("quoted", "{}"), "--read-only")
		kit.Equal(t, "tools", namesOf(listedTools(t, c)), "announce say")
		c.Works()

		// A change that the server announces counts at once.
		if s.Client == kit.Modern {
			c.Start("subscriptions/listen", `{"notifications":{"toolsListChanged":true}}`)
			c.Await(1, "notifications/subscriptions/acknowledged")
		} else if g.HTTP != nil {
			g.HTTP.Stream(c)
		}
		g.offer(append(fixed, toolWith("say"))...)
		kit.Eventually(t, "the announcement", func() bool {
			kit.Succeeded(t, c.Tool("announce", "{}"))
			return len(c.Seen("notifications/tools/list_changed")) > 0
		})
		kit.Failed(t, c.Tool("say", "{}"), "--read-only")

		// So does one that a list shows. A name with two definitions is never called.
		g.offer(toolWith("announce"), toolWith("say"), toolWith("new", readOnlyHint), toolWith("say", readOnlyHint))
		listedTools(t, c)
		kit.Failed(t, c.Tool("announce", "{}"), "--read-only")
		kit.Failed(t, c.Tool("say", "{}"), "two different tools")
		kit.Succeeded(t, c.Tool("new", "{}"))
	})
}

func TestGuardRefusesWhenItCannotList(t *testing.T) {
	t.Parallel()
	kit.Each(t, func(t *testing.T, s kit.Setup) {
		g := startGuarded(t, s.With("--deny-tool", "x"), toolWith("say"))
		c := g.Client()
		if err := os.Remove(g.tools); err != nil { // the fixture exits when it is asked for its tools
			t.Fatal(err)
		}
		kit.Equal(t, "the result", c.Tool("say", "{}").Get("result"), "")
		g.wantRuns(0)
	})
}

func TestGuardSortTools(t *testing.T) {
	t.Parallel()
	kit.Each(t, func(t *testing.T, s kit.Setup) {
		exact := toolWith("c", `"n":9007199254740993,"x":1.0`)
		g := startGuarded(t, s.With("--sort-tools", "--deny-tool", "d"), toolWith("e"), exact, toolWith("d"), toolWith("b"), toolWith("a"))
		c := g.Client()
		tools := listedTools(t, c)
		kit.Equal(t, "tools", namesOf(tools), "a b c e")
		kit.Equal(t, "a definition", string(tools[2]), exact)
		kit.Failed(t, c.Call("tools/list", `{"cursor":"2"}`), "one page")
		g.offer(toolWith("z"), toolWith("y"), toolWith("x"))
		kit.Equal(t, "changed tools", namesOf(listedTools(t, c)), "x y z")
	})
}

func TestGuardToolSearch(t *testing.T) {
	t.Parallel()
	kit.Each(t, func(t *testing.T, s kit.Setup) {
		audit := filepath.Join(t.TempDir(), "audit.jsonl")
		s = s.With("--tool-search", "--deny-tool", "burn_letter", "--validate", "--confirm", "send_letter", "--require-idempotency-key", "send_*", "--audit", audit)
		send := `{"name":"send_letter","description":"Mails it.","inputSchema":{"type":"object","required":["to"]}}`
		g := startGuarded(t, s, toolWith("say"), toolWith("burn_letter"), toolWith("call_tool"), send)
		c := g.Client()
		search := func(query string) []kit.JSON {
			return kit.JSON(c.Tool("search_tools", `{"query":`+kit.Quote(query)+`}`).Text()).Get("tools").Items()
		}
		found := search("mailing letters")
		kit.Equal(t, "found", namesOf(found), "send_letter")
		kit.Equal(t, "its schema", found[0].Get("inputSchema", "required"), `["to","idempotency_key"]`)
		kit.Equal(t, "tools", namesOf(listedTools(t, c)), "call_tool search_tools")

		call := func(name, arguments string) kit.JSON { return c.Tool("call_tool", kit.ToolParams(name, arguments)) }
		kit.Failed(t, call("burn_letter", "{}"), "--deny-tool")
		kit.Failed(t, c.Tool("burn_letter", "{}"), "--deny-tool")
		kit.Failed(t, call("Burn_Letter", "{}"), "lists no tool")
		wantToolError(t, c.Tool("call_tool", `{"name":"burn_letter","name":"say"}`), "repeated")
		wantToolError(t, call("send_letter", `{"to":"x"}`), "idempotency_key")
		wantToolError(t, call("send_letter", `{"idempotency_key":"k"}`), `"/to": is required`)
		g.wantRuns(0)
		asked := recordApprovals(c, "accept")
		for range 2 {
			kit.Equal(t, "arguments", call("send_letter", `{"to":9007199254740993,"idempotency_key":"k"}`).Structured("arguments"), `{"to":9007199254740993}`)
			kit.Holds(t, <-asked, `"send_letter"`, "9007199254740993")
		}
		g.wantRuns(1)
		kit.Equal(t, "the audited tool", auditRecords(t, audit)[0].Get("tool").Str(), "burn_letter")

		// The server's own call_tool is a tool like any other, and unwraps nothing.
		kit.Equal(t, "the tool run", call("call_tool", kit.ToolParams("burn_letter", "{}")).Structured("name").Str(), "call_tool")

		var many []string
		for i := range 9 {
			many = append(many, toolWith(fmt.Sprint("letter_", i)))
		}
		g.offer(many...)
		kit.Equal(t, "found after a change", namesOf(search("letter")), "letter_0 letter_1 letter_2 letter_3 letter_4")
		kit.Equal(t, "found with one clear best", namesOf(search("letter 8")), "letter_8 letter_0 letter_1")
	})
}

func TestGuardFlagMistakes(t *testing.T) {
	t.Parallel()
	notes := kit.File(t, "notes.txt", "my notes\n")
	for _, c := range []struct {
		flag, value, want string
		status            int
	}{
		{"--deny-tool", "[", "--deny-tool", 2},
		{"--confirm", "", "--confirm", 2},
		{"--audit", "", "--audit", 2},
		{"--audit", notes, "hint:", 1},
		{"--audit", filepath.Join(notes+".d", "audit"), "hint:", 1},
		{"--pin-tools", notes, "not a pin file", 1},
		{"--pin-tools", filepath.Join(notes+".d", "pins"), "hint:", 1},
	} {
		_, stderr, status := kit.Run(t, "serve", "--port", "0", c.flag, c.value, "--", kit.Fixture(t))
		kit.Holds(t, stderr, c.want)
		kit.Equal(t, "status for "+c.flag+" "+c.value, status, c.status)
	}
}
