package interop

import (
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"mcp-bridge/testdata/kit"
)

// lazily returns a config entry's command for a server under connect --lazy.
func lazily(server ...string) []string {
	// Only here has each window a model of its own.
	return append([]string{"env", "-u", "ANTHROPIC_BASE_URL", "-u", "GOOGLE_GEMINI_BASE_URL", "mcp-bridge", "connect", "--lazy", "--"}, server...)
}

// A lazyServer is the fixture in a host's config.
type lazyServer struct {
	name, twin string // the twin is the same server with no bridge
	journal    kit.Journal
}

func TestAgentsSecondWindowStartsNoServer(t *testing.T) {
	eachAgent(t, func(h host, a agent) {
		var servers []lazyServer
		var entries []entry
		for _, era := range []string{"legacy", "modern"} {
			twin := entry{name: "nobridge" + era, command: []string{kit.Fixture(h), "-era", era}}
			if a.name == "gemini" { // which can reach a modern server only through the bridge
				twin.command = []string{kit.Fixture(h), "-era", "legacy"}
			}
			entries = append(entries, twin)
			for speed, delay := range map[string]string{"quick": "0s", "slow": "8s"} {
				s := lazyServer{name: speed + era, twin: twin.name, journal: kit.NewJournal(h)}
				servers = append(servers, s)
				entries = append(entries, entry{name: s.name, command: lazily(kit.Fixture(h), "-era", era, "-delay", delay, "-journal="+s.journal.Path)})
			}
		}
		a.configure(h, entries...)
		h.open(a).close()
		starts := map[string]int{}
		for _, s := range servers {
			starts[s.name] = len(s.journal.Events("start"))
		}

		if kit.Size(false, true) { // On a busy machine, a host that does not wait can miss any server.
			a = withoutWaiting(h, a, entries)
		}
		w := h.open(a)
		for _, s := range servers {
			kit.Equal(h, s.name+": processes for the second window", len(s.journal.Events("start"))-starts[s.name], 0)
			wantSameTools(h, w, s)
		}
		for _, s := range servers {
			kit.Equal(h, s.name+": processes before its first call", len(s.journal.Events("start"))-starts[s.name], 0)
			wantSameResults(h, w, s)
			kit.Equal(h, s.name+": processes that run after it", len(s.journal.Alive()), 1)
		}
	})
}

// withoutWaiting returns the agent as users run it, when it may turn to its model before a server is ready.
func withoutWaiting(h host, a agent, entries []entry) agent {
	h.fill = strings.NewReplacer("required = true\n", "", "startup_timeout_sec = 60\n", "")
	a.configure(h, entries...)
	waiting := a.command
	a.command = func(h host, modelURL string) *exec.Cmd {
		cmd := waiting(h, modelURL)
		cmd.Env = slices.DeleteFunc(cmd.Env, func(v string) bool { return strings.HasPrefix(v, "CLAUDE_CODE_MCP_STARTUP_WAIT_MS=") })
		return cmd
	}
	return a
}

// anonymous takes out of a text what differs between a server and its twin.
func (s lazyServer) anonymous(text string) string {
	return strings.NewReplacer(s.name, "SERVER", s.twin, "SERVER").Replace(wallTime.ReplaceAllString(text, ""))
}

func wantSameTools(h host, w *window, s lazyServer) {
	h.Helper()
	lazy, direct := w.tools(s.name), w.tools(s.twin)
	if direct["say"] == "" {
		h.Fatalf("%s: the model was not offered the tools", s.twin)
	}
	names := func(tools map[string]kit.JSON) string { return strings.Join(slices.Sorted(maps.Keys(tools)), " ") }
	kit.Equal(h, s.name+": tools in the first prompt", names(lazy), names(direct))
	for name, tool := range lazy {
		kit.Equal(h, s.name+": "+name, s.anonymous(string(tool)), s.anonymous(string(direct[name])))
	}
}

func wantSameResults(h host, w *window, s lazyServer) {
	h.Helper()
	for _, call := range []struct{ tool, arguments, want string }{
		{"remember", `{"text":"naïve 世界"}`, "naïve 世界"},
		{"recall", "{}", "naïve 世界"},
		{"export", `{"file":""}`, "no such file"},
	} {
		direct := s.anonymous(w.call(s.twin, call.tool, call.arguments))
		wantContains(h.T, direct, call.want)
		kit.Equal(h, s.name+": "+call.tool, s.anonymous(w.call(s.name, call.tool, call.arguments)), direct)
	}
}

// The official file server takes a client's roots in place of its own folder, a moment after it starts.
func TestAgentsFirstLazyCallHasTheirRoots(t *testing.T) {
	eachAgent(t, func(h host, a agent) {
		server := []string{npmBin(h.T, "mcp-server-filesystem"), h.home}
		starts := kit.File(h, "starts", "")
		counted := append([]string{"sh", "-c", `echo >>'` + starts + `' && exec "$@"`, "sh"}, server...)
		a.configure(h, entry{name: "nobridge", command: server}, entry{name: "lazy", command: lazily(counted...)})
		h.save("project/inside.txt", "text of the project")
		h.save("outside.txt", "text of the parent")
		h.open(a).close()
		before := fileSize(h.T, starts)

		w := h.open(a)
		direct := viewFiles(h, a, w, "nobridge")
		direct.checkBaseline(h, a, true)
		kit.Equal(h, "processes for the second window", fileSize(h.T, starts)-before, 0)
		first := w.call("lazy", "read_text_file", `{"path":`+kit.Quote(h.home+"/outside.txt")+`}`)
		kit.Equal(h, "the first call", lazyServer{name: "lazy", twin: "nobridge"}.anonymous(first), direct.outside)
		viewFiles(h, a, w, "lazy").compare(h, "once awake", direct)
	})
}

func fileSize(t *testing.T, path string) int64 {
	t.Helper()
	info, err := os.Stat(path)
	if err != nil {
		t.Fatal(err)
	}
	return info.Size()
}

// Each window is a new bridge, so each first call meets a server that has only just started.
func TestFirstLazyCallIsConfinedToTheRoots(t *testing.T) {
	t.Parallel()
	f := newFileServer(t)
	open := func() *kit.Client {
		return f.open(kit.Connect(t, kit.Legacy, append([]string{"--lazy"}, f.command()...)...))
	}
	first := open()
	f.awaitRoots(first)
	first.Process.Stop()
	for range kit.Size(3, 50) {
		if err := os.Remove(f.pidFile); err != nil {
			t.Fatal(err)
		}
		c := open()
		_, err := os.Stat(f.pidFile)
		kit.Equal(t, "the server sleeps", os.IsNotExist(err), true)
		f.wantConfined(c)
		c.Process.Stop()
	}
}
