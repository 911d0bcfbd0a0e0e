package interop

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"mcp-bridge/testdata/kit"
)

// Each of these servers has a tool, "version", which notes its pid and the call's id in a journal,
// and answers with the VERSION that was saved.
const (
	watchedTypeScript = `import { appendFileSync } from 'node:fs';
import { McpServer, fromJsonSchema } from '@modelcontextprotocol/server';
import { serveStdio } from '@modelcontextprotocol/server/stdio';
serveStdio(() => {
  const server = new McpServer({ name: 'watched', version: '1' });
  const inputSchema = fromJsonSchema({ type: 'object' });
  server.registerTool('version', { inputSchema }, ({ id }) => {
    appendFileSync(process.argv[2], process.pid + ' ' + id + '\n');
    return { content: [{ type: 'text', text: 'VERSION' }] };
  });
  // MORE
  return server;
});
`
	watchedPython = `import os, sys
from mcp.server.fastmcp import FastMCP
server = FastMCP("watched", log_level="ERROR")
@server.tool()
def version(id: str) -> str:
    with open(sys.argv[1], "a") as journal:
        journal.write(f"{os.getpid()} {id}\n")
    return "VERSION"
server.run()
`
)

// A watchedServer is one of those in a folder of its own.
type watchedServer struct {
	t       *testing.T
	file    string // the one that is saved
	source  string
	journal string
	command []string
}

func newWatchedServer(t *testing.T, sdk string) watchedServer {
	dir := t.TempDir()
	s := watchedServer{t: t, journal: kit.File(t, "journal", "")}
	switch sdk {
	case "typescript":
		s.file, s.source = filepath.Join(dir, "server.mjs"), watchedTypeScript
		s.command = []string{"node", s.file, s.journal}
		if err := os.Symlink(filepath.Join(kit.Root(), "testdata", "interop", "node_modules"), filepath.Join(dir, "node_modules")); err != nil {
			t.Fatal(err)
		}
	case "python":
		s.file, s.source = filepath.Join(dir, "server.py"), watchedPython
		s.command = []string{signInPython(), s.file, s.journal}
	case "go": // To link for each save would take most of the test's time, so a script has the version.
		s.file, s.source = filepath.Join(dir, "server.sh"), `exec "$@" VERSION`
		s.command = []string{"sh", s.file, goProgram(t, "./watchedserver"), s.journal}
	}
	s.save("VERSION", "v0")
	return s
}

// save writes the source with replacements, by renaming, so that no server starts on half a file.
func (s watchedServer) save(replacements ...string) {
	if err := os.WriteFile(s.file+"~", []byte(strings.NewReplacer(replacements...).Replace(s.source)), 0o600); err != nil {
		s.t.Fatal(err)
	}
	if err := os.Rename(s.file+"~", s.file); err != nil {
		s.t.Fatal(err)
	}
}

func (s watchedServer) args() []string {
	return append([]string{"--watch", filepath.Dir(s.file), "--"}, s.command...)
}

// open returns a client of the command, and the bridge's process.
func (s watchedServer) open(command string, era kit.Era) (*kit.Client, *kit.Process) {
	args := append([]string{"--translate"}, s.args()...)
	if command == "connect" {
		c := kit.Connect(s.t, era, args...).Open()
		return c, c.Process
	}
	server := kit.Serve(s.t, args...)
	return server.Dial(era).Open(), server.Process
}

func TestClaudeCodeCallsAToolThatAnEditAdded(t *testing.T) {
	offline(t, func() {
		h, s := newHost(t), newWatchedServer(t, "typescript")
		claudeAgent.configure(h, entry{name: "dev", command: append([]string{"mcp-bridge", "connect"}, s.args()...)})
		w := h.open(claudeAgent)
		version := func() string { return w.call("dev", "version", `{"id":"a"}`) }
		kit.Holds(t, version(), "v0")
		kit.Equal(t, "tools at first", len(w.tools("dev")), 1)

		s.save("// MORE", "server.registerTool((;")
		kit.Eventually(t, "the model to read the error", func() bool { return strings.Contains(version(), "SyntaxError") })

		s.save("// MORE", `server.registerTool('added', { inputSchema }, () => ({ content: [{ type: 'text', text: 'brand new' }] }));`)
		kit.Eventually(t, "the model to be offered the new tool", func() bool {
			version()
			return w.tools("dev")["added"] != ""
		})
		kit.Holds(t, w.call("dev", "added", "{}"), "brand new")
	})
}

// Each SDK's saves are spread over both commands and both eras of client.
func TestSavesUnderLoad(t *testing.T) {
	kit.NeedLinux(t)
	for _, sdk := range []string{"typescript", "go", "python"} {
		for _, command := range []string{"serve", "connect"} {
			for _, era := range kit.Eras {
				t.Run(fmt.Sprintf("%s_%s_%s", sdk, command, era), func(t *testing.T) {
					t.Parallel()
					saveUnderLoad(t, newWatchedServer(t, sdk), command, era)
				})
			}
		}
	}
}

func saveUnderLoad(t *testing.T, s watchedServer, command string, era kit.Era) {
	c, bridge := s.open(command, era)
	var answers sync.Map // a call's id to its response
	call := func(id string) string {
		response := c.Tool("version", `{"id":"`+id+`"}`)
		answers.Store(id, response)
		return response.Text()
	}
	call("first")
	stop := make(chan struct{})
	var callers sync.WaitGroup
	finish := sync.OnceFunc(func() {
		close(stop)
		callers.Wait()
	})
	defer finish()
	for caller := range 4 {
		callers.Go(func() {
			for n := 0; ; n++ {
				select {
				case <-stop:
					return
				case <-time.After(5 * time.Millisecond):
					call(fmt.Sprint(caller, "-", n))
				}
			}
		})
	}
	saves, polls := kit.Size(2, 50), 0
	for n := range saves {
		version := fmt.Sprint("v", n+1)
		s.save("VERSION", version)
		kit.Eventually(t, version, func() bool {
			polls++
			return call(fmt.Sprint("poll-", polls)) == version
		})
	}
	finish()
	kit.Eventually(t, "one server to be left", func() bool { return len(bridge.Children()) == 1 })
	kit.Equal(t, "exit status", bridge.Stop(), 0)

	runs := s.runs()
	calls := 0
	for id, response := range answers.Range {
		calls++
		text, ran := response.(kit.JSON).Text(), runs[id.(string)]
		// On a busy machine a call may outlast its time on the old code.
		cutShort := ran <= 1 && strings.Contains(response.(kit.JSON).Problem(), "may have run")
		// A file that changes during a call may be that call's doing, so the next is told of lost state.
		refused := ran == 0 && response.(kit.JSON).LostState()
		if !cutShort && !refused && (ran != 1 || !strings.HasPrefix(text, "v")) {
			t.Errorf("call %s ran %d times, and got %v", id, ran, response)
		}
		if cutShort {
			t.Logf("call %s was cut short", id)
		}
	}
	answered := map[kit.JSON]bool{}
	for _, response := range c.Seen("") {
		if answered[response.Get("id")] {
			t.Errorf("a second answer: %v", response)
		}
		answered[response.Get("id")] = true
	}
	t.Logf("%d saves, %d calls", saves, calls)
}

// runs counts how often each call ran, and checks that the process which ran it has ended.
func (s watchedServer) runs() map[string]int {
	journal, err := os.ReadFile(s.journal)
	if err != nil {
		s.t.Fatal(err)
	}
	runs := map[string]int{}
	for line := range strings.Lines(string(journal)) {
		process, id, _ := strings.Cut(strings.TrimSpace(line), " ")
		pid, _ := strconv.Atoi(process)
		kit.AwaitEnd(s.t, pid)
		runs[id]++
	}
	return runs
}

// The times are only logged, since they depend on the machine. The two kinds take turns, so that
// its load weighs on both alike.
func TestTimeFromASaveToTheNewAnswer(t *testing.T) {
	for _, sdk := range []string{"typescript", "go", "python"} {
		t.Run(sdk, func(t *testing.T) {
			s := newWatchedServer(t, sdk)
			c, _ := s.open("connect", kit.Legacy)
			var alone, reloaded, added []time.Duration
			for n := range kit.Size(1, 11) {
				alone = append(alone, s.timeStart(c))
				version, start := fmt.Sprint("v", n+1), time.Now()
				s.save("VERSION", version)
				kit.Eventually(t, version, func() bool { return c.Tool("version", `{"id":"a"}`).Text() == version })
				reloaded = append(reloaded, time.Since(start))
				added = append(added, reloaded[n]-alone[n])
			}
			median := func(times []time.Duration) time.Duration {
				return slices.Sorted(slices.Values(times))[len(times)/2].Round(time.Millisecond)
			}
			t.Logf("medians of %d: start with no bridge %v, save to answer %v, difference %v", len(added), median(alone), median(reloaded), median(added))
		})
	}
}

// timeStart returns how long the server takes, with no bridge, from its start to a call's answer.
func (s watchedServer) timeStart(c *kit.Client) time.Duration {
	start := time.Now()
	p := kit.Launch(s.t, exec.Command(s.command[0], s.command[1:]...))
	defer p.Kill()
	fmt.Fprintln(p.Stdin, c.Request("1", "initialize", c.InitializeParams()))
	fmt.Fprintln(p.Stdin, `{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	fmt.Fprintln(p.Stdin, c.Request("2", "tools/call", kit.ToolParams("version", `{"id":"a"}`)))
	kit.Eventually(s.t, "the server's answer", func() bool { return strings.Contains(p.Stdout(), `"text":"v`) })
	return time.Since(start)
}
