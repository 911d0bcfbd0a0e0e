//go:build linux

package e2e

// What clients under --shared get of a legacy server, as they would directly.

import (
	"fmt"
	"strings"
	"testing"

	"mcp-bridge/testdata/kit"
)

const (
	apps    = `{"io.modelcontextprotocol/ui":{"mimeTypes":["text/html;profile=mcp-app"]}}`
	logLine = `{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":"%s"}}`
)

// A sharedServer is the legacy fixture under --shared, in either command.
type sharedServer struct {
	journal kit.Journal
	dial    func(kit.Era) *kit.Client
	http    *kit.Server // with serve
}

// listener returns a legacy client that hears what belongs to no request.
func (s sharedServer) listener() *kit.Client {
	c := s.dial(kit.Legacy).Open()
	if s.http != nil {
		s.http.Stream(c)
	}
	return c
}

func sharedByConnect(t *testing.T, fixtureFlags ...string) sharedServer {
	e := newSharedEntry(t, kit.Legacy)
	e.args = append(e.args, fixtureFlags...)
	return sharedServer{journal: e.journal, dial: func(era kit.Era) *kit.Client { return kit.Connect(t, era, e.args...) }}
}

func sharedByServe(t *testing.T, fixtureFlags ...string) sharedServer {
	t.Parallel()
	b := kit.Start(t, kit.Setup{Command: "serve", Client: kit.Legacy, Server: kit.Legacy}.With("--shared").Fixture(fixtureFlags...))
	return sharedServer{b.Journal, b.Dial, b.HTTP}
}

func eachSharingCommand(t *testing.T, test func(*testing.T, sharedServer), fixtureFlags ...string) {
	t.Parallel()
	t.Run("connect", func(t *testing.T) { test(t, sharedByConnect(t, fixtureFlags...)) })
	t.Run("serve", func(t *testing.T) { test(t, sharedByServe(t, fixtureFlags...)) })
}

func TestASharedProcessHearsTheExtensionsOfItsClient(t *testing.T) {
	eachWindowEra(t, func(t *testing.T, era kit.Era) {
		eachSharingCommand(t, func(t *testing.T, s sharedServer) {
			open := func(name, capabilities string) *kit.Client {
				c := s.dial(era)
				c.Name, c.Capabilities = name, capabilities
				return c.Open()
			}
			heard := func(c *kit.Client) kit.JSON { return c.Tool("info", "{}").Structured("capabilities") }
			first := open("first", `{"extensions":`+kit.With(apps, `"io.modelcontextprotocol/tasks":{}`)+`,"experimental":{"acme":{}}}`)
			kit.Equal(t, "extensions", heard(first).Get("extensions"), apps)
			kit.Equal(t, "experimental", heard(first).Get("experimental"), `{"acme":{}}`)

			// The next process is started for the second client, and still serves the first.
			pid := first.ServerPID()
			first.Tool("crash", "{}")
			kit.AwaitEnd(t, pid)
			second := open("second", `{"extensions":{"acme/other":{}}}`)
			kit.Holds(t, heard(second).Get("extensions"), "io.modelcontextprotocol/ui")
			if era == kit.Modern { // a legacy client's listen restarts the server at once
				kit.Holds(t, heard(second).Get("extensions"), "acme/other")
			}
		})
	})
}

func logsOf(c *kit.Client, text string) (levels []string) {
	for _, n := range c.Seen(kit.Log) {
		if n.Get("params", "data").Str() == text {
			levels = append(levels, n.Get("params", "level").Str())
		}
	}
	return levels
}

func TestASharedServersLogsReachALegacyClientThatSetNoLevel(t *testing.T) {
	eachSharingCommand(t, func(t *testing.T, s sharedServer) {
		const all = "[debug info notice warning error]"
		logged := func(c *kit.Client, text string) string {
			c.Tool("log", `{"text":"`+text+`"}`)
			return fmt.Sprint(logsOf(c, text))
		}
		silent, choosy := s.dial(kit.Legacy).Open(), s.dial(kit.Legacy).Open()
		kit.Equal(t, "with no level", logged(silent, "first"), all)
		kit.Equal(t, "levels set at the server", s.journal.Count("logging/setLevel"), 0)
		kit.Equal(t, "a modern client that names none", logged(s.dial(kit.Modern), "modern"), "[]")

		kit.Succeeded(t, choosy.Call("logging/setLevel", `{"level":"error"}`))
		kit.Equal(t, "with a level", logged(choosy, "second"), "[error]")
		kit.Equal(t, "after another client has set one", logged(silent, "third"), all)

		silent.StartTool("hang", "{}")
		s.journal.Await(1, "receive", `"hang"`)
		kit.Equal(t, "beside another call of the same client", logged(silent, "fourth"), all)
		choosy.Works()
		kit.Equal(t, "logs of other clients' calls", len(choosy.Seen(kit.Log)), 1)
	})
}

func TestASharedServersLogsOutsideCallsReachEachLegacyClient(t *testing.T) {
	eachSharingCommand(t, func(t *testing.T, s sharedServer) {
		first, second, choosy := s.listener(), s.listener(), s.listener()
		kit.Equal(t, "the log from its start", first.Await(1, kit.Log)[0].Get("params", "data").Str(), "starting")

		kit.Succeeded(t, choosy.Call("logging/setLevel", `{"level":"error"}`))
		failure := strings.Replace(fmt.Sprintf(logLine, "later"), "info", "error", 1)
		first.Tool("write", rawLines(emptyAnswer, fmt.Sprintf(logLine, "later"), failure))
		second.Await(2, kit.Log)
		choosy.Await(1, kit.Log)
		kit.Equal(t, "with no level", fmt.Sprint(logsOf(second, "later")), "[info error]")
		kit.Equal(t, "with a level", fmt.Sprint(logsOf(choosy, "later")), "[error]")
	}, "-prelude", fmt.Sprintf(logLine, "starting")+"\n")
}

func distinctTools(t *testing.T, count int) (fixtureFlags []string) {
	var tools []string
	for n := range count {
		tools = append(tools, fmt.Sprintf(`{"name":"t%d","inputSchema":{"type":"object"}}`, n))
	}
	return []string{"-tools", kit.File(t, "tools.json", "["+strings.Join(tools, ",")+"]")}
}

// No tool ends before all have begun.
func TestOneWindowsCallsNeverTakeTurns(t *testing.T) {
	eachWindowEra(t, func(t *testing.T, era kit.Era) {
		const count = 100 // at 500 ms for each turn, more than the test waits
		s := sharedByConnect(t, distinctTools(t, count)...)
		s.dial(era).Open().Call("tools/list", "{}") // a window that makes no call is in nobody's way
		c := s.dial(era).Open()
		gate, open := kit.Gate(t)
		var calls []*kit.Call
		for n := range count {
			calls = append(calls, c.StartTool(fmt.Sprint("t", n), gate))
		}
		s.journal.Await(count, "receive", "until")
		open()
		for _, call := range calls {
			kit.Succeeded(t, call.Wait())
		}
	})
}

func TestOneWindowsQuestionsAreNeverAmbiguous(t *testing.T) {
	eachWindowEra(t, func(t *testing.T, era kit.Era) {
		s := sharedByConnect(t)
		bystander, c := s.dial(era).Open(), s.dial(era).Open()
		gate, open := kit.Gate(t)
		answers := make(chan kit.JSON)
		for n := range 8 {
			go func() { answers <- c.Tool("ask", kit.With(gate, fmt.Sprintf(`"text":"question %d"`, n))) }()
		}
		s.journal.Await(8, "receive", "until")
		open()
		for range 8 {
			got := <-answers
			kit.Equal(t, "answer", got.Structured("answers", 0, "content", "answer"), got.Structured("text"))
		}
		kit.Equal(t, "questions to another window", len(bystander.Seen("elicitation/create")), 0)
	})
}

func TestAPingWaitsForNoTurn(t *testing.T) {
	const count = 16
	s := sharedByConnect(t, distinctTools(t, count)...)
	s.dial(kit.Legacy).Open().Works()
	c := s.dial(kit.Legacy).Open()
	gate, open := kit.Gate(t)
	defer open()
	for n := range count {
		c.StartTool(fmt.Sprint("t", n), gate)
	}
	kit.Succeeded(t, c.Call("ping", "{}"))
	kit.Equal(t, "the ping waited for all the calls before it", s.journal.Count("until") >= count-1, false)
}
