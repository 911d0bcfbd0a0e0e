package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"mcp-bridge/testdata/kit"
)

// The test binary doubles as a compiler, so that the same build runs in sh and in cmd.exe.
func init() {
	if len(os.Args) != 2 {
		return
	}
	switch os.Args[1] {
	case "compile":
		os.Exit(compile())
	case "linger":
		time.Sleep(3 * time.Minute)
		os.Exit(0)
	}
}

// compile turns main.ts into a list of one tool, whose description holds that source.
func compile() (status int) {
	source, _ := os.ReadFile("main.ts")
	if string(source) == "endless" {
		worker := exec.Command(os.Args[0], "linger")
		_ = worker.Start()
		fmt.Printf("processes %d %d.\n", os.Getpid(), worker.Process.Pid)
		_ = worker.Wait()
	}
	fmt.Printf("compiling %s.\n", source)
	for _, err := os.Stat("hold.tmp"); err == nil; _, err = os.Stat("hold.tmp") {
		time.Sleep(10 * time.Millisecond)
	}
	if string(source) == "broken" {
		fmt.Println("main.ts(1,1): error TS2304")
		fmt.Fprintln(os.Stderr, "found 1 error")
		return 2
	}
	_, _ = os.RemoveAll("dist"), os.Mkdir("dist", 0o700)
	tools := `[{"name":"t","inputSchema":{"type":"object"},"description":` + kit.Quote("built from "+string(source)) + `}]`
	_ = os.WriteFile("dist/tools.json", []byte(tools), 0o600)
	return 0
}

// A builtProject is a folder that --build compiles, and a client of the fixture that offers the result.
type builtProject struct {
	*project
	bridge *kit.Process
}

func newBuiltProject(t *testing.T, source string) *builtProject {
	p := &builtProject{project: &project{t: t, dir: t.TempDir()}}
	p.save("main.ts", source)
	p.save(".gitignore", "dist/\n")
	return p
}

// start leaves the client unopened.
func (p *builtProject) start(s kit.Setup) *builtProject {
	compiler, err := os.Executable()
	if err != nil {
		p.t.Fatal(err)
	}
	args := append(s.Flags, "--translate", "--watch", p.dir, "--dir", p.dir, "--build", `echo first step&& "`+compiler+`" compile`, "--",
		kit.Fixture(p.t), "-era", string(s.Server), "-tools", filepath.Join("dist", "tools.json"))
	if s.Command == "connect" {
		p.Client = kit.Connect(p.t, s.Client, args...)
		p.bridge = p.Process
	} else {
		server := kit.Serve(p.t, args...)
		p.Client, p.bridge = server.Dial(s.Client), server.Process
	}
	return p
}

func (p *builtProject) built() string {
	p.t.Helper()
	return sourceIn(kit.Succeeded(p.t, p.Call("tools/list", "{}")))
}

func sourceIn(list kit.JSON) string {
	_, rest, _ := strings.Cut(string(list), "built from ")
	source, _, _ := strings.Cut(rest, `"`)
	return source
}

func (p *builtProject) builds() int { return strings.Count(p.bridge.Stderr(), "\ncompiling ") }

func TestACallRightAfterASaveRunsTheNewCode(t *testing.T) {
	t.Parallel()
	eachWatcher(t, func(t *testing.T, p *project) {
		old := p.ServerPID()
		for round := range 8 {
			p.save("server.py", strconv.Itoa(round))
			pid := p.ServerPID()
			if pid == old {
				t.Fatalf("the old process answered after save %d", round+1)
			}
			old = pid
		}
	})
}

func TestEachSaveIsBuiltOnceBeforeTheNextCall(t *testing.T) {
	t.Parallel()
	test := func(t *testing.T, s kit.Setup) {
		p := newBuiltProject(t, "v0").start(s)
		p.Open()
		const saves = 5
		for n := range saves {
			old, source := p.ServerPID(), fmt.Sprint("v", n+1)
			p.save("main.ts", source)
			kit.Equal(t, "the code", p.built(), source)
			if p.ServerPID() == old {
				t.Error("the old process still answers")
			}
		}
		p.bridge.AwaitStderr(fmt.Sprint("compiling v", saves))
		kit.Equal(t, "builds", p.builds(), 1+saves)
	}
	kit.Each(t, test)
	t.Run("shared", func(t *testing.T) {
		kit.Only(t, "serve", func(t *testing.T, s kit.Setup) { test(t, s.With("--shared")) })
	})
}

func TestClientsOfServeShareOneBuild(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	server := kit.Serve(t, "--watch", dir, "--build", "echo compiling", "--", kit.Fixture(t))
	for range 4 {
		server.Dial(kit.Legacy).Open().Works()
	}
	server.AwaitStderr("compiling")
	kit.Equal(t, "builds", strings.Count(server.Stderr(), "compiling"), 1)
}

func TestAFailedBuildAnswersCallsUntilTheNextSave(t *testing.T) {
	t.Parallel()
	kit.Each(t, func(t *testing.T, s kit.Setup) {
		p := newBuiltProject(t, "good").start(s)
		p.Open().Works()
		p.save("main.ts", "broken")
		p.bridge.AwaitStderr("error TS2304") // with no call
		for range 3 {
			kit.Failed(t, p.Tool("say", "{}"), "the build failed", "not run", "exit status 2", "\nmain.ts(1,1): error TS2304\nfound 1 error")
		}
		p.save("main.ts", "mended")
		kit.Equal(t, "the code", p.built(), "mended")
		p.bridge.AwaitStderr("compiling mended")
		kit.Equal(t, "builds", p.builds(), 3)
	})
}

func TestServeOutlivesAFirstBuildThatFails(t *testing.T) {
	t.Parallel()
	p := newBuiltProject(t, "broken").start(kit.Setup{Command: "serve", Client: kit.Legacy, Server: kit.Legacy})
	kit.Failed(t, p.Call("initialize", p.InitializeParams()), "error TS2304")
	p.save("main.ts", "mended")
	p.Open()
	kit.Equal(t, "the code", p.built(), "mended")
}

func TestSavesDuringABuildLeadToOneMore(t *testing.T) {
	t.Parallel()
	p := newBuiltProject(t, "v0").start(legacyConnect)
	p.Open()
	p.save("hold.tmp", "")
	p.save("main.ts", "v1")
	p.bridge.AwaitStderr("compiling v1") // while it runs
	waiting := p.Start("tools/list", "{}")
	p.save("main.ts", "v2")
	p.save("main.ts", "v3")
	removeFile(t, filepath.Join(p.dir, "hold.tmp"))
	kit.Equal(t, "the code", sourceIn(waiting.Wait()), "v3")
	p.bridge.AwaitStderr("compiling v3")
	kit.Equal(t, "builds", p.builds(), 3)
}

func TestOutputThatGitDoesNotIgnoreCostsOneMoreBuild(t *testing.T) {
	t.Parallel()
	p := newBuiltProject(t, "v0")
	removeFile(t, filepath.Join(p.dir, ".gitignore"))
	p.start(legacyConnect).Open()
	p.save("main.ts", "v1")
	kit.Equal(t, "the code", p.built(), "v1")
	kit.Eventually(t, "the log of both rounds", func() bool { return strings.Count(p.bridge.Stderr(), "add it to .gitignore") == 2 })
	kit.Eventually(t, "four builds", func() bool { return p.builds() == 4 })
}

func TestABuildThatNeverWritesTheSameComesToRest(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	c := kit.Connect(t, kit.Legacy, "--watch", dir, "--dir", dir, "--build", "echo again>> stamps.txt", "--", kit.Fixture(t))
	c.Open().Works()
}

func TestABuildIsStoppedWithItsWholeTree(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*kit.Process){
		"stopped": func(p *kit.Process) { p.Stop() },
		"killed":  (*kit.Process).Kill,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newBuiltProject(t, "endless").start(legacyConnect.With("--grace", "200ms"))
			var compiler, worker int
			kit.Eventually(t, "the build to start", func() bool {
				_, line, _ := strings.Cut(p.bridge.Stderr(), "processes ")
				_, err := fmt.Sscanf(line, "%d %d.", &compiler, &worker)
				return err == nil
			})
			end(p.bridge)
			kit.AwaitEnd(t, compiler, worker)
		})
	}
}

func TestABuildMayMakeTheProgramAndGetsNoToken(t *testing.T) {
	t.Parallel()
	kit.NeedLinux(t)
	dir := t.TempDir()
	script := `echo "variables: $NAME,$MCP_BRIDGE_TOKEN."; ln -sf "` + kit.Fixture(t) + `" server`
	server := kit.Serve(t, "--watch", dir, "--dir", dir, "--env", "NAME=value", "--build", script, "--", "./server")
	server.Dial(kit.Legacy).Open().Works()
	server.AwaitStderr("variables: value,.")
}

func TestBuildNeedsWatchAndACommand(t *testing.T) {
	t.Parallel()
	for complaint, args := range map[string][]string{
		"--build needs --watch":   {"--build", "make", "--", kit.Fixture(t)},
		"--build needs a command": {"--watch", ".", "--build", "", "--", kit.Fixture(t)},
		"--build does not apply":  {"--build", "make", "http://127.0.0.1:1/mcp"},
	} {
		_, stderr, status := kit.Run(t, append([]string{"connect"}, args...)...)
		kit.Equal(t, "status", status, 2)
		kit.Holds(t, stderr, complaint)
	}
}
