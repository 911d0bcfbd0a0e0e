package interop

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"mcp-bridge/testdata/kit"
)

// sharedFiles is the official file server under connect --shared, started on a folder that holds two projects.
type sharedFiles struct {
	t               *testing.T
	parent, pidFile string
	args            []string
}

func eachEraOfSharedFiles(t *testing.T, test func(*testing.T, *sharedFiles, kit.Era)) {
	kit.NeedLinux(t)
	for _, era := range kit.Eras {
		t.Run(string(era), func(t *testing.T) {
			t.Parallel()
			kit.EndBackgrounds(t, kit.Home(t))
			f := &sharedFiles{t: t, parent: t.TempDir(), pidFile: filepath.Join(t.TempDir(), "pid")}
			for _, project := range []string{"one", "two"} {
				if err := os.CopyFS(filepath.Join(f.parent, project), os.DirFS(filepath.Dir(kit.File(t, "file", "text of "+project)))); err != nil {
					t.Fatal(err)
				}
			}
			f.args = []string{"--shared", "--", "sh", "-c", `echo $$ >"$0"; exec node "$@"`, f.pidFile, npmBin(t, "mcp-server-filesystem"), f.parent}
			test(t, f, era)
		})
	}
}

type fileWindow struct {
	*kit.Client
	files   *sharedFiles
	project atomic.Value
}

// open opens a window whose root is a project. With "" it declares no roots.
func (f *sharedFiles) open(era kit.Era, project string) *fileWindow {
	w := &fileWindow{Client: kit.Connect(f.t, era, f.args...), files: f}
	w.project.Store(project)
	w.Capabilities = `{"roots":{"listChanged":true}}`
	if project == "" {
		w.Capabilities = "{}"
	}
	w.Answer = func(kit.JSON) string {
		return `{"roots":[{"uri":` + kit.Quote("file://"+filepath.Join(f.parent, w.project.Load().(string))) + `}]}`
	}
	w.Open()
	return w
}

func (f *sharedFiles) serverPID() int {
	text, err := os.ReadFile(f.pidFile)
	if err != nil {
		f.t.Fatal(err)
	}
	pid, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return pid
}

func (w *fileWindow) moveTo(project string) {
	w.project.Store(project)
	if w.Era == kit.Legacy {
		w.Send(`{"jsonrpc":"2.0","method":"notifications/roots/list_changed"}`)
	}
}

func (w *fileWindow) read(project string) kit.JSON {
	return w.Tool("read_text_file", `{"path":`+kit.Quote(filepath.Join(w.files.parent, project, "file"))+`}`)
}

// isConfined tries the forbidden file first, since the very first call must be confined.
func (w *fileWindow) isConfined(to, other string) {
	w.files.t.Helper()
	kit.Holds(w.files.t, w.read(other), "Access denied")
	kit.Holds(w.files.t, w.read(to), "text of "+to)
}

func (w *fileWindow) isRefused() {
	w.files.t.Helper()
	kit.Failed(w.files.t, w.read("one"), "roots of another window", "--shared")
}

// awaitWelcome waits for the background to notice that the other windows have left.
func (w *fileWindow) awaitWelcome(project string) (first kit.JSON) {
	kit.Eventually(w.files.t, "the window to be served", func() bool {
		first = w.read(project)
		return !strings.Contains(first.Problem(), "another window")
	})
	return first
}

func TestSharedFileServerHasTheWindowsRoots(t *testing.T) {
	eachEraOfSharedFiles(t, func(t *testing.T, f *sharedFiles, era kit.Era) {
		first := f.open(era, "one")
		first.isConfined("one", "two")
		server := f.serverPID()
		for _, era := range kit.Eras {
			f.open(era, "one").isConfined("one", "two")
			f.open(era, "two").isRefused()
			f.open(era, "").isRefused()
		}
		first.isConfined("one", "two")
		kit.Equal(t, "the server's process", f.serverPID(), server)
	})
}

func TestSharedFileServerIsConfinedAfterARestart(t *testing.T) {
	eachEraOfSharedFiles(t, func(t *testing.T, f *sharedFiles, era kit.Era) {
		w := f.open(era, "one")
		kit.Succeeded(t, w.Call("tools/list", "{}")) // which shows that reading changes no state
		w.isConfined("one", "two")
		for _, victim := range []func() int{f.serverPID, func() int { return kit.Backgrounds(kit.Home(t))[0] }} {
			pid := victim()
			process, _ := os.FindProcess(pid)
			if err := process.Kill(); err != nil {
				t.Fatal(err)
			}
			kit.AwaitEnd(t, pid)
			kit.Eventually(t, "an answer from the next process", func() bool {
				got := w.read("two")
				kit.Lacks(t, got, "text of two")
				return strings.Contains(got.Text(), "Access denied")
			})
			w.isConfined("one", "two")
		}
	})
}

func TestSharedFileServerFollowsAChangeOfRoots(t *testing.T) {
	eachEraOfSharedFiles(t, func(t *testing.T, f *sharedFiles, era kit.Era) {
		first := f.open(era, "one")
		first.isConfined("one", "two")
		server := f.serverPID()
		first.moveTo("two")
		first.isConfined("two", "one")

		second := f.open(era, "two")
		second.isConfined("two", "one")
		first.moveTo("one")
		first.isRefused()
		second.isConfined("two", "one")
		second.moveTo("one")
		second.isConfined("one", "two")
		first.isConfined("one", "two")
		kit.Equal(t, "the server's process", f.serverPID(), server)
	})
}

func TestSharedFileServerPassesToTheNextWindow(t *testing.T) {
	eachEraOfSharedFiles(t, func(t *testing.T, f *sharedFiles, era kit.Era) {
		rootless, rooted := f.open(era, ""), f.open(era, "one")
		kit.Holds(t, rootless.read("two"), "text of two")
		rooted.isRefused()
		rootless.Process.Stop()
		kit.Holds(t, rooted.awaitWelcome("two"), "Access denied")

		rootless = f.open(era, "")
		rooted.Process.Stop()
		kit.Holds(t, rootless.awaitWelcome("two"), "text of two")
	})
}

func TestSharedFileServerIsConfinedWhenLazy(t *testing.T) {
	eachEraOfSharedFiles(t, func(t *testing.T, f *sharedFiles, era kit.Era) {
		f.args = append([]string{"--lazy"}, f.args...)
		for range 2 {
			w := f.open(era, "one")
			kit.Succeeded(t, w.Call("tools/list", "{}"))
			w.isConfined("one", "two")
		}
		f.open(era, "two").isRefused()
	})
}

func TestSharedFileServerWithItsOwnFolderGetsNoRoots(t *testing.T) {
	eachEraOfSharedFiles(t, func(t *testing.T, f *sharedFiles, era kit.Era) {
		f.args = append([]string{"--dir", f.parent}, f.args...)
		kit.Holds(t, f.open(era, "one").read("two"), "text of two")
		kit.Holds(t, f.open(era, "two").read("one"), "text of one")
	})
}

func TestAgentsSharedFileServerHasTheirRoots(t *testing.T) {
	eachAgent(t, func(h host, a agent) {
		kit.EndBackgrounds(h, h.home)
		fallback := h.TempDir()
		a.configure(h, entry{name: "files", command: []string{"mcp-bridge", "connect", "--shared", "--", "node", npmBin(h.T, "mcp-server-filesystem"), fallback}})
		want, other := h.project(), fallback
		if !a.givesRoots {
			want, other = other, want
		}
		folders := h.open(a).call("files", "list_allowed_directories", "{}")
		kit.Holds(h, folders, want)
		kit.Lacks(h, folders, other)
	})
}
