package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"mcp-bridge/testdata/kit"
)

func TestTypeScriptClientsInARowAreAllServed(t *testing.T) {
	t.Parallel()
	const maxChildren = 32 // the default
	count, journal := kit.Size(80, 1000), kit.NewJournal(t)
	server := kit.Serve(t, "--no-auth", "--", kit.Fixture(t), "-era", "legacy", "-journal", journal.Path)
	cmd := node(t, "visitors.mjs", server.URL, strconv.Itoa(count))
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("after %d clients: %v\n%s", len(journal.Received("initialize")), err, stderr.String())
	}
	report := kit.JSON(out)
	kit.Equal(t, "clients served", report.Get("served").Int(), count)
	kit.Equal(t, "the idle window's selection", report.Get("after", "selection").Str(), "staging")
	kit.Equal(t, "the idle window's process", report.Get("after", "pid"), report.Get("before", "pid"))
	if most := journal.MostAtOnce(); most > maxChildren {
		t.Errorf("%d processes ran at once", most)
	}
}

// The SDK's server takes its era from the first request other than server/discover, even a ping.
func TestSlowTypeScriptServerOfBothErasWorks(t *testing.T) {
	t.Parallel()
	for _, era := range kit.Eras {
		t.Run(string(era), func(t *testing.T) {
			t.Parallel()
			c := kit.Serve(t, "--shared", "--", "sh", "-c", "sleep 4 && exec node tsserver.mjs both").Dial(era).Open()
			if era == kit.Modern {
				kit.Succeeded(t, c.Call("server/discover", "{}"))
			}
			kit.Equal(t, "answer", c.Tool("echo", `{"text":"hi"}`).Text(), "hi")
		})
	}
}

// A fileServer is the official one, started on a folder that holds more than the client's project.
// It asks for roots in the background, and answers calls from its own folder until it has applied them.
type fileServer struct {
	t               *testing.T
	parent, pidFile string
}

func newFileServer(t *testing.T) fileServer {
	h := newHost(t)
	h.save("project/inside.txt", "text of the project")
	h.save("outside.txt", "text of the parent")
	return fileServer{t, h.home, filepath.Join(t.TempDir(), "pid")}
}

// command has the server note its process id. That file is named within an argument, so --lazy does not watch it.
func (f fileServer) command() []string {
	return []string{"--", "sh", "-c", `echo $$ >'` + f.pidFile + `' && exec "$@"`, "sh", npmBin(f.t, "mcp-server-filesystem"), f.parent}
}

// open has c shake hands, with the project as its root, and learn that reading changes nothing.
func (f fileServer) open(c *kit.Client) *kit.Client {
	c.Answer = func(kit.JSON) string { return `{"roots":[{"uri":"file://` + f.parent + `/project"}]}` }
	kit.Succeeded(f.t, c.Open().Call("tools/list", "{}"))
	return c
}

func (f fileServer) read(c *kit.Client, name string) *kit.Call {
	return c.StartTool("read_text_file", `{"path":`+kit.Quote(filepath.Join(f.parent, name))+`}`)
}

func (f fileServer) awaitRoots(c *kit.Client) {
	kit.Eventually(f.t, "the first process to take the roots", func() bool {
		return strings.Contains(f.read(c, "outside.txt").Wait().Text(), "Access denied")
	})
}

// wantConfined sends several calls at once, of which any may be the first to reach the server.
func (f fileServer) wantConfined(c *kit.Client) {
	f.t.Helper()
	outside := []*kit.Call{f.read(c, "outside.txt"), f.read(c, "outside.txt"), f.read(c, "outside.txt")}
	inside := f.read(c, "project/inside.txt")
	for _, call := range outside {
		kit.Holds(f.t, call.Wait(), "Access denied")
	}
	kit.Holds(f.t, inside.Wait(), "text of the project")
}

func (f fileServer) kill() {
	text, err := os.ReadFile(f.pidFile)
	if err != nil {
		f.t.Fatal(err)
	}
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		f.t.Fatal(err)
	}
	process, err := os.FindProcess(pid)
	if err == nil {
		err = process.Kill()
	}
	if err != nil {
		f.t.Fatal(err)
	}
}

// The load is that of the other subtests, which start Node meanwhile.
func TestFirstCallAfterARestartIsConfinedToTheRoots(t *testing.T) {
	t.Parallel()
	ways := []string{"connect", "connect", "serve", "serve with no stream"}
	for n, way := range ways {
		t.Run(fmt.Sprint(n+1, " ", way), func(t *testing.T) {
			t.Parallel()
			f := newFileServer(t)
			var c *kit.Client
			var bridge *kit.Process
			if way == "connect" {
				c = f.open(kit.Connect(t, kit.Legacy, f.command()...))
				bridge = c.Process
			} else {
				server := kit.Serve(t, f.command()...)
				c, bridge = f.open(server.Dial(kit.Legacy)), server.Process
				if way == "serve" {
					server.Stream(c)
				}
			}
			f.awaitRoots(c)
			for restart := 1; restart <= kit.Size(12, 200)/len(ways) && !t.Failed(); restart++ {
				f.kill()
				kit.Eventually(t, "the bridge to notice", func() bool { return strings.Count(bridge.Stderr(), "the server exited") >= restart })
				f.wantConfined(c)
			}
		})
	}
}
