package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"mcp-bridge/testdata/kit"
)

// A project is a watched folder, and a client of the fixture that --watch restarts.
type project struct {
	*kit.Client
	t       testing.TB
	dir     string
	journal kit.Journal
	broken  string // while this file exists, the fixture does not start
	stderr  func() string
}

// eachWatcher runs test for serve and connect -- COMMAND, in all pairs of eras.
func eachWatcher(t *testing.T, test func(*testing.T, *project), flags ...string) {
	kit.Each(t, func(t *testing.T, s kit.Setup) { test(t, startProject(t, s.With(flags...))) })
}

func startProject(t *testing.T, s kit.Setup) *project {
	p := &project{t: t, dir: t.TempDir(), journal: kit.NewJournal(t), broken: filepath.Join(t.TempDir(), "broken")}
	p.save("server.py", "first")
	args := append(s.Flags, "--translate", "--watch", p.dir, "--log-file", filepath.Join(p.dir, "bridge.txt"), "--log-level", "debug", "--",
		kit.Fixture(t), "-era", string(s.Server), "-journal", p.journal.Path, "-broken-if", p.broken)
	p.stderr = func() string {
		log, _ := os.ReadFile(filepath.Join(p.dir, "bridge.txt"))
		return string(log)
	}
	if s.Command == "connect" {
		p.Client = kit.Connect(t, s.Client, args...).Open()
	} else {
		server := kit.Serve(t, args...)
		p.Client = server.Dial(s.Client).Open()
		if s.Client == kit.Legacy {
			server.Stream(p.Client)
		}
	}
	if s.Client == kit.Modern {
		p.Listen(`{"toolsListChanged":true}`)
	}
	return p
}

func (p *project) save(name, text string) {
	p.t.Helper()
	path := filepath.Join(p.dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		p.t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		p.t.Fatal(err)
	}
}

// reloads checks that edit brings a new process, and word of changed lists.
func (p *project) reloads(edit func()) {
	p.t.Helper()
	old, changes := p.ServerPID(), len(p.Seen(kit.ToolsChanged))
	edit()
	p.Await(changes+1, kit.ToolsChanged)
	if p.ServerPID() == old {
		p.t.Error("the old process still answers")
	}
}

func TestSaveRestartsTheServerAndTellsTheClient(t *testing.T) {
	t.Parallel()
	test := func(t *testing.T, p *project) {
		p.Tool("remember", `{"text":"old"}`)
		p.reloads(func() { p.save("server.py", "second") })
		kit.Equal(t, "state, with no error for losing it", p.Tool("remember", "{}").Text(), "")
		p.reloads(func() { p.save("server.py", "third") })
	}
	eachWatcher(t, test)
	t.Run("shared", func(t *testing.T) {
		kit.Only(t, "serve", func(t *testing.T, s kit.Setup) { test(t, startProject(t, s.With("--shared"))) })
	})
}

func TestOpenCallsGetAFewSecondsBeforeAReload(t *testing.T) {
	t.Parallel()
	eachWatcher(t, func(t *testing.T, p *project) {
		gate, open := kit.Gate(t)
		short, endless := p.StartTool("say", kit.With(gate, `"text":"finished"`)), p.StartTool("hang", "{}")
		p.journal.Await(2, "receive", "tools/call")
		p.save("server.py", "second")
		kit.Eventually(t, "the change to be seen", func() bool { return strings.Contains(p.stderr(), "restarting") })
		open()
		kit.Equal(t, "the short call", short.Wait().Text(), "finished")
		kit.Failed(t, endless.Wait(), "may have run")
		p.IsToldOfLostState() // an open call may have been what changed the file
		kit.Equal(t, "runs", p.journal.Count(`"hang"`), 1)
	})
}

func TestCodeThatDoesNotStartIsSurvived(t *testing.T) {
	t.Parallel()
	eachWatcher(t, func(t *testing.T, p *project) {
		p.Works()
		if err := os.WriteFile(p.broken, []byte("SyntaxError: line 7\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		p.save("server.py", "broken")
		kit.Eventually(t, "the error to reach a call", func() bool { return strings.Contains(p.Tool("say", "{}").Problem(), "SyntaxError: line 7") })
		changes := len(p.Seen(kit.ToolsChanged))
		removeFile(t, p.broken)
		p.save("server.py", "mended")
		p.Await(changes+1, kit.ToolsChanged)
		p.Works()
	})
}

func TestWatchAdvertisesChanges(t *testing.T) {
	t.Parallel()
	c := kit.Connect(t, kit.Legacy, "--watch", t.TempDir(), "--", kit.Fixture(t), "-capabilities", `"tools":{}`).Open()
	kit.Equal(t, "listChanged", c.Hello.Get("result", "capabilities", "tools", "listChanged"), "true")
	kit.Equal(t, "a list that it lacks", c.Hello.Get("result", "capabilities", "prompts"), "")
}

func TestWhichChangesCount(t *testing.T) {
	t.Parallel()
	p := startProject(t, legacyConnect)
	p.reloads(func() { p.save("new/deep/tool.js", "a") })
	p.reloads(func() { p.save("new/deep/tool.js", "b") })
	p.reloads(func() { p.save(".env", "KEY=1") })
	p.reloads(func() {
		p.save("sedX1y2", "by renaming")
		if err := os.Rename(filepath.Join(p.dir, "sedX1y2"), filepath.Join(p.dir, "server.py")); err != nil {
			t.Fatal(err)
		}
	})
	p.reloads(func() { removeFile(t, filepath.Join(p.dir, "new/deep/tool.js")) })

	for _, noise := range []string{".git/index", "node_modules/x/y.js", "__pycache__/a.py", ".server.py.swp", "server.py~", "#server.py#", "out.log"} {
		p.save(noise, "noise")
	}
	p.save("server.py", "by renaming") // what it holds already
	p.Tool("say", `{"ms":500}`)
	p.reloads(func() { p.save("last.go", "a") })
	for _, word := range []string{".git", "node_modules", "__pycache__", ".swp", "~", "#", "out.log", "bridge.txt"} {
		for line := range strings.Lines(p.stderr()) {
			if _, changed, _ := strings.Cut(line, "changed="+p.dir); strings.Contains(changed, word) {
				t.Errorf("noise restarted the server: %s", line)
			}
		}
	}
	kit.Equal(t, "restarts for the same text", strings.Count(p.stderr(), "server.py\n"), 1)
}

// A busy disk or a shell's ">" leaves a file empty for a while.
func TestSlowSaveIsNotTakenForAnEmptyFile(t *testing.T) {
	t.Parallel()
	p := startProject(t, legacyConnect)
	saveSlowly := func(name, text string) {
		p.save(name, "")
		time.Sleep(150 * time.Millisecond) // longer than a change takes to settle
		p.save(name, text)
	}
	restarts := func() int { return strings.Count(p.stderr(), "restarting") }

	p.reloads(func() { saveSlowly("new.py", "text") })
	saveSlowly("new.py", "text")
	p.Tool("say", `{"ms":500}`)
	kit.Equal(t, "restarts for one new file, saved twice", restarts(), 1)

	p.reloads(func() { p.save("new.py", "") }) // and left so
}

func TestServerThatWritesIntoItsFolderComesToRest(t *testing.T) {
	t.Parallel()
	kit.NeedLinux(t)
	for name, write := range map[string]string{
		"one file":               "echo $$ > state.json",
		"a new folder each time": "mkdir run-$$; echo $$ > run-$$/out.txt",
		"generated source":       `echo "// generated by $$" > version.js`,
		"a clean build":          "rm -f index.js; sleep 0.5; echo same > index.js; sleep 0.3",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, journal := t.TempDir(), kit.NewJournal(t)
			script := fmt.Sprintf(`%s; exec %s -journal %s`, write, kit.Fixture(t), journal.Path)
			c := kit.Connect(t, kit.Legacy, "--watch", dir, "--dir", dir, "--", "sh", "-c", script).Open()
			c.Process.AwaitStderr("taken for the server's own")
			pid := c.ServerPID()
			c.Tool("say", `{"ms":500}`)
			kit.Equal(t, "the process", c.ServerPID(), pid)
			if err := os.WriteFile(filepath.Join(dir, "server.py"), nil, 0o600); err != nil {
				t.Fatal(err)
			}
			kit.Eventually(t, "a real edit to count still", func() bool { return c.ServerPID() != pid })
		})
	}
}

func TestWatchNeedsAPathThatExistsAndACommand(t *testing.T) {
	t.Parallel()
	_, stderr, status := kit.Run(t, "connect", "--watch", filepath.Join(t.TempDir(), "none"), "--", kit.Fixture(t))
	kit.Equal(t, "status", status, 1)
	kit.Holds(t, stderr, "--watch", "none")
	_, stderr, status = kit.Run(t, "connect", "--watch", ".", kit.StartRemote(t).URL)
	kit.Equal(t, "status", status, 2)
	kit.Holds(t, stderr, "--watch")
}

// tsc prints its errors on stdout.
func TestWhatACommandPrintsOnStdoutBeforeItDiesReachesTheCall(t *testing.T) {
	t.Parallel()
	kit.NeedLinux(t)
	c := kit.Connect(t, kit.Legacy, "--watch", t.TempDir(), "--", "sh", "-c", "echo 'a.ts(1,1): error TS2304'; echo 'found 1 error'; exit 2")
	response := c.Call("initialize", c.InitializeParams())
	kit.Failed(t, response, "exit status 2", "\na.ts(1,1): error TS2304\nfound 1 error")
	kit.Lacks(t, response, "may have run", "passphrase")
}
