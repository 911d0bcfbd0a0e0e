package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"mcp-bridge/testdata/kit"
)

// wrapped returns the arguments of connect for the fixture as a local server.
func wrapped(t *testing.T, journal kit.Journal, server kit.Era, flags ...string) []string {
	return slices.Concat(flags, []string{"--", kit.Fixture(t), "-era", string(server), "-journal", journal.Path})
}

// eachPairOfEras runs test in parallel for the four pairs.
func eachPairOfEras(t *testing.T, test func(t *testing.T, client, server kit.Era)) {
	kit.Only(t, "connect", func(t *testing.T, s kit.Setup) { test(t, s.Client, s.Server) })
}

func eachServerEra(t *testing.T, test func(t *testing.T, server kit.Era)) {
	t.Parallel()
	for _, server := range kit.Eras {
		t.Run(string(server), func(t *testing.T) { test(t, server) })
	}
}

func killPID(t *testing.T, pid int) {
	t.Helper()
	process, err := os.FindProcess(pid)
	if err == nil {
		err = process.Kill()
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestConnectRunsALocalServer(t *testing.T) {
	t.Parallel()
	eachPairOfEras(t, func(t *testing.T, client, server kit.Era) {
		journal, dir := kit.NewJournal(t), t.TempDir()
		c := kit.Connect(t, client, wrapped(t, journal, server,
			"--translate", "--deny-tool", "crash", "--env", "COLOUR=red", "--dir", dir, "--max-request", "2kB")...)
		journal.Await(1, "start", "") // before any message
		info := c.Open().Tool("info", "{}")
		kit.Holds(t, string(info.Structured("env")), "COLOUR=red")
		kit.Equal(t, "folder", info.Structured("dir").Str(), dir)
		kit.Lacks(t, string(c.Call("tools/list", "{}")), "crash")
		kit.Failed(t, c.Tool("say", `{"text":"`+strings.Repeat("x", 3000)+`"}`), "--max-request")
		kit.Equal(t, "a large response", len(c.Tool("big", `{"bytes":3000}`).Text()), 3000)
		kit.Equal(t, "exit status", c.Process.Stop(), 0)
		kit.Equal(t, "the server runs", kit.Running(info.Structured("pid").Int()), false)
	})
}

func TestConnectLetsAModernClientFallBackToALocalLegacyServer(t *testing.T) {
	t.Parallel()
	journal := kit.NewJournal(t)
	c := kit.Connect(t, kit.Modern, wrapped(t, journal, kit.Legacy)...)
	kit.Equal(t, "the server's own refusal", c.Call("server/discover", "{}").Code(), -32601)
	c.Era, c.Revision = kit.Legacy, kit.LegacyRevision
	c.Open().Works()
	kit.Equal(t, "processes", len(journal.Events("start")), 1)
}

func TestConnectServesBothErasOnOnePipe(t *testing.T) {
	t.Parallel()
	c := kit.Connect(t, kit.Legacy, wrapped(t, kit.NewJournal(t), kit.Both)...).Open()
	legacy := c.ServerPID()
	c.Era, c.Revision = kit.Modern, kit.ModernRevision
	kit.Equal(t, "spoken to as modern", c.Tool("info", "{}").Structured("modern"), "true")
	c.Era, c.Revision = kit.Legacy, kit.LegacyRevision
	kit.Equal(t, "the legacy process", c.ServerPID(), legacy)
}

func TestOneClientGetsALocalServersLogsWhateverElseIsOpen(t *testing.T) {
	eachServerEra(t, func(t *testing.T, server kit.Era) {
		const level = `"_meta":{"` + kit.Meta + `logLevel":"debug"}`
		journal := kit.NewJournal(t)
		c := kit.Connect(t, kit.Modern, wrapped(t, journal, server, "--translate")...)
		defer c.StartTool("hang", "{}").Cancel()
		defer c.Start("tools/call", kit.With(kit.ToolParams("hang", "{}"), level)).Cancel()
		journal.Await(2, "receive", `"hang"`)
		kit.Succeeded(t, c.Call("tools/call", kit.With(kit.ToolParams("log", `{"text":"note"}`), level)))
		kit.Equal(t, "logs", len(c.Seen(kit.Log)), 5)
	})
}

func TestAWrongCommandReachesTheClient(t *testing.T) {
	t.Parallel()
	for _, era := range kit.Eras {
		first := map[kit.Era]string{kit.Legacy: "initialize", kit.Modern: "tools/list"}[era]
		c := kit.Connect(t, era, "--", "no-such-program")
		kit.Failed(t, c.Call(first, c.InitializeParams()), "no-such-program", "not found in PATH")
		c = kit.Connect(t, era, "--", kit.Fixture(t), "-no-such-flag")
		kit.Failed(t, c.Call(first, c.InitializeParams()), "exit status 2")
		c.Process.AwaitStderr("not defined: -no-such-flag") // the server's own words
	}
}

func TestPipelinedMessagesReachALocalServerInOrder(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"plain": nil, "guarded": {"--validate", "--dedupe", "--deny-tool", "crash"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			eachPairOfEras(t, func(t *testing.T, client, server kit.Era) {
				journal := kit.NewJournal(t)
				c := kit.Connect(t, client, wrapped(t, journal, server, append([]string{"--translate"}, flags...)...)...).Open()
				wantOrder(t, c, journal)
			})
		})
	}
}

// wantOrder sends calls and notifications in one write, behind a call that never ends and its repeat.
func wantOrder(t *testing.T, c *kit.Client, journal kit.Journal) {
	hang := kit.ToolParams("hang", `{"idempotency_key":"k"}`)
	lines := []string{c.Request(`"a"`, "tools/call", hang), c.Request(`"b"`, "tools/call", hang)}
	const count = 200
	for i := range count {
		mark := fmt.Sprintf(`{"text":"mark-%d."}`, i)
		if i%3 == 2 {
			lines = append(lines, strings.Replace(c.Request("0", "notifications/x", mark), `"id":0,`, "", 1))
		} else {
			lines = append(lines, c.Request(fmt.Sprintf(`"n%d"`, i), "tools/call", kit.ToolParams("say", mark)))
		}
	}
	c.Send(strings.Join(lines, "\n"))
	for i, event := range journal.Await(count, "receive", "mark-") {
		if !strings.Contains(string(event.Message), fmt.Sprintf("mark-%d.", i)) {
			t.Fatalf("message %d is %v", i, event.Message)
		}
	}
	for _, id := range []string{`"a"`, `"b"`} {
		c.Send(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":` + id + `}}`)
	}
}

func TestTheClientOutlivesALocalServer(t *testing.T) {
	t.Parallel()
	eachPairOfEras(t, func(t *testing.T, client, server kit.Era) {
		c := kit.Connect(t, client, wrapped(t, kit.NewJournal(t), server, "--translate")...).Open()
		c.Tool("remember", `{"text":"staging"}`)
		killPID(t, c.ServerPID())
		c.Process.AwaitStderr("the server exited")
		c.IsToldOfLostState()
	})
}

func TestTheEntryForASocketWorks(t *testing.T) {
	t.Parallel()
	server := func(word string) string {
		return `{"command":` + kit.Quote(kit.Fixture(t)) + `,"args":["` + word + `"]}`
	}
	config := kit.File(t, "mcp.json", `{"mcpServers":{"one":`+server("one")+`,"a b":`+server("a b")+`}}`)
	for count, args := range map[int][]string{1: {"--", kit.Fixture(t), "local"}, 2: {"--config", config}} {
		cmd := kit.Command(t, append([]string{"MCP_BRIDGE_TOKEN=" + kit.Token, "serve", "--listen", "unix:s"}, args...)...)
		cmd.Dir = t.TempDir()
		p := kit.Launch(t, cmd)
		kit.Eventually(t, "the entries", func() bool { return strings.HasSuffix(p.Stdout(), "\n}\n") })
		kit.Lacks(t, p.Stdout(), kit.Token, "Authorization")
		entries := kit.JSON(p.Stdout()).Get("mcpServers").Fields()
		kit.Equal(t, "entries", len(entries), count)
		for name, entry := range entries {
			kit.Equal(t, "command", entry.Get("command").Str(), kit.Binary(t))
			args := []string{"MCP_BRIDGE_HOME=" + t.TempDir()} // The entry has to name the right one.
			for variable, value := range entry.Get("env").Fields() {
				args = append(args, variable+"="+value.Str())
			}
			for _, arg := range entry.Get("args").Items()[1:] {
				args = append(args, arg.Str())
			}
			for _, era := range kit.Eras {
				kit.Equal(t, "server", kit.Connect(t, era, args...).Open().Tool("info", "{}").Structured("args", 0).Str(), name)
			}
			kit.Failed(t, kit.Connect(t, kit.Modern, "MCP_BRIDGE_HOME="+t.TempDir(), entry.Get("args", 1).Str()).Call("tools/list", "{}"), "401")
		}
	}
	missing := filepath.Join(t.TempDir(), "missing")
	kit.Failed(t, kit.Connect(t, kit.Modern, "unix:"+missing).Call("tools/list", "{}"), missing)
}

func TestListenHoldsUpNoLaterCall(t *testing.T) {
	eachServerEra(t, func(t *testing.T, server kit.Era) {
		c := kit.Connect(t, kit.Modern, wrapped(t, kit.NewJournal(t), server, "--translate")...)
		c.Listen(`{"toolsListChanged":true}`)
		c.Works()
	})
}
