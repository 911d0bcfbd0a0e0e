package e2e

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"mcp-bridge/testdata/kit"
)

// These tests are about windows and backgrounds of connect --shared that misbehave.

// pause stops a process until resume is called, or the test ends.
func pause(t *testing.T, pid int) (resume func()) {
	t.Helper()
	process, err := os.FindProcess(pid)
	if err == nil {
		err = process.Signal(syscall.SIGSTOP)
	}
	if err != nil {
		t.Fatal(err)
	}
	resume = func() { _ = process.Signal(syscall.SIGCONT) } // It may have ended.
	t.Cleanup(resume)
	return resume
}

func peakMegabytes(t *testing.T, pid int) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kilobytes int
	if _, err := fmt.Sscan(rest, &kilobytes); err != nil {
		t.Fatal(err)
	}
	return kilobytes >> 10
}

// A countingWriter counts the fixture's padding.
type countingWriter struct{ padding atomic.Int64 }

func (w *countingWriter) Write(text []byte) (int, error) {
	w.padding.Add(int64(strings.Count(string(text), "x")))
	return len(text), nil
}

func TestEachReadingWindowGetsAllOfTheServersStderr(t *testing.T) {
	const size = 19_000_000
	e := newSharedEntry(t, kit.Modern)
	var counters [2]countingWriter
	for i := range counters {
		cmd := kit.Command(t, append([]string{"connect"}, e.args...)...)
		cmd.Stderr = &counters[i]
		_, client := launchOnPipes(t, cmd)
		client.serverPID(t)
	}
	stopped := e.copy(kit.Modern)
	stopped.Works()
	pause(t, stopped.Process.PID())
	writer := e.copy(kit.Modern)
	kit.Succeeded(t, writer.Tool("stderr", fmt.Sprintf(`{"bytes":%d}`, size)))
	for i := range counters {
		kit.Eventually(t, "all of it", func() bool { return counters[i].padding.Load() >= size })
	}
}

func TestAStoppedWindowWithUnreadResultsHoldsUpNoOther(t *testing.T) {
	kit.Long(t)
	if kit.Race() {
		t.Skip("with the race detector, 400 MiB take minutes to cross")
	}
	const count, size = 100, 4 << 20
	e := newSharedEntry(t, kit.Modern)
	stopped, other := e.copy(kit.Modern), e.copy(kit.Modern)
	stopped.Forget = true
	gate, open := kit.Gate(t)
	var calls []*kit.Call
	for i := range count {
		calls = append(calls, stopped.StartTool("big", kit.With(gate, fmt.Sprintf(`"bytes":%d,"ms":%d`, size, i*20))))
	}
	e.journal.Await(count, "receive", `"big"`)
	resume := pause(t, stopped.Process.PID())
	open()
	for range 10 {
		kit.Equal(t, "another window's result", len(other.Tool("big", fmt.Sprintf(`{"bytes":%d,"ms":300}`, size)).Text()), size)
	}
	if peak := peakMegabytes(t, e.background()); peak > 256 {
		t.Errorf("the background reached %d MB", peak)
	}
	resume()
	for _, call := range calls {
		kit.Equal(t, "a result that waited", strings.Count(string(call.Response()), "x") >= size, true)
	}
}

func TestAWindowWithTheMostCallsOpenHoldsUpNoOther(t *testing.T) {
	e := newSharedEntry(t, kit.Modern)
	busy, other := e.copy(kit.Modern), e.copy(kit.Legacy)
	for range 1024 {
		busy.StartTool("hang", "{}")
	}
	e.journal.Await(1024, "receive", `"hang"`)
	kit.Failed(t, busy.Tool("say", "{}"), "overloaded")
	other.Works()
	busy.Process.Kill()
}

func TestACopyWhoseClientDoesNotReadStaysWithinItsLimit(t *testing.T) {
	kit.Long(t)
	const count, size = 150, 4 << 20
	e := newSharedEntry(t, kit.Modern)
	window, client := launchOnPipes(t, kit.Command(t, append([]string{"connect"}, e.args...)...))
	other := e.copy(kit.Modern)
	gate, open := kit.Gate(t)
	for i := range count {
		arguments := kit.With(gate, fmt.Sprintf(`"bytes":%d,"ms":%d`, size, i*20))
		fmt.Fprintln(client.in, other.Request(strconv.Itoa(i), "tools/call", kit.ToolParams("big", arguments)))
	}
	e.journal.Await(count, "receive", `"big"`)
	open()
	kit.Succeeded(t, other.Tool("say", `{"ms":5000}`))
	window.StayedUnder(400)
	_ = client.out.SetReadDeadline(time.Now().Add(2 * kit.Patience))
	for lines, n := bufio.NewReaderSize(client.out, 2*size), 0; n < count; n++ {
		if line, err := lines.ReadSlice('\n'); len(line) < size {
			t.Fatalf("result %d: %.200s %v", n, line, err)
		}
	}
}

func TestLookingKeepsNoBackgroundAlive(t *testing.T) {
	kit.Long(t)
	e := newSharedEntry(t, kit.Legacy)
	first := e.copy(kit.Legacy, "WINDOW_NUMBER=0")
	background := e.background()
	first.Process.Stop()
	deadline := time.Now().Add(kit.Patience)
	for n := 1; kit.Running(background); n++ {
		if time.Now().After(deadline) {
			t.Fatal("the first background still runs")
		}
		sibling := e.copy(kit.Legacy, fmt.Sprint("WINDOW_NUMBER=", n))
		runStatus(t)
		time.Sleep(2 * time.Second)
		sibling.Process.Stop()
	}
}

// serverFrom returns the server that a window gets when it is started in dir, by a wrapper if there is one.
func serverFrom(t *testing.T, dir string, wrapper []string, args ...string) int {
	t.Helper()
	connect := kit.Command(t, append([]string{"PWD=" + dir, "CLAUDE_PROJECT_DIR=" + dir, "connect", "--shared"}, args...)...)
	line := append(wrapper, connect.Args...)
	cmd := exec.Command(line[0], line[1:]...)
	cmd.Dir, cmd.Env = dir, connect.Env
	_, client := launchOnPipes(t, cmd)
	return client.serverPID(t)
}

func TestProjectsThatGiveTheSameDirShareAServer(t *testing.T) {
	newSharedEntry(t, kit.Modern)
	common, one, two := t.TempDir(), t.TempDir(), t.TempDir()
	for _, test := range []struct {
		flags  []string
		shares bool
	}{
		{[]string{"--dir", common}, true},
		{[]string{"--dir", "."}, false},
		{[]string{"--dir", common, "--audit", "audit.jsonl"}, false},
		{[]string{"--dir", common, "--env", "CLAUDE_PROJECT_DIR"}, false},
	} {
		args := append(test.flags, "--", kit.Fixture(t))
		kit.Equal(t, fmt.Sprint("one server with ", test.flags), serverFrom(t, one, nil, args...) == serverFrom(t, two, nil, args...), test.shares)
	}
}

func TestWindowsShareWhateverTheHostIsCalled(t *testing.T) {
	newSharedEntry(t, kit.Modern)
	named := func(name string) []string {
		return []string{"unshare", "--map-root-user", "--uts", "sh", "-c", `hostname "$0" && exec "$@"`, name}
	}
	if trial := append(named("trial"), "true"); exec.Command(trial[0], trial[1:]...).Run() != nil {
		t.Skip("this system gives no namespace for the host's name")
	}
	dir := t.TempDir()
	kit.Equal(t, "server", serverFrom(t, dir, named("home"), "--", kit.Fixture(t)), serverFrom(t, dir, named("office"), "--", kit.Fixture(t)))
}

func TestStatusCountsASharedServersWindows(t *testing.T) {
	e := newSharedEntry(t, kit.Legacy)
	e.copy(kit.Legacy).Works()
	e.copy(kit.Modern).Works()
	text, report := runStatus(t)
	kit.Holds(t, text, "-era legacy", "2 windows", fmt.Sprint("kill ", e.background()))
	kit.Equal(t, "windows", report.Get("shared", 0, "windows"), "2")
	kit.Equal(t, "pid", report.Get("shared", 0, "pid").Int(), e.background())

	pause(t, e.background())
	text, report = runStatus(t)
	kit.Holds(t, text, "-era legacy", "does not answer")
	kit.Equal(t, "answers", report.Get("shared", 0, "answers"), "false")
}

// follow does what an error says, and then what that command says.
func follow(t *testing.T, problem string) {
	t.Helper()
	named := regexp.MustCompile(`run "mcp-bridge ([^"]+)"`).FindStringSubmatch(problem)
	if named == nil {
		t.Fatalf("the error names no command: %s", problem)
	}
	report, _, _ := kit.Run(t, strings.Fields(named[1])...)
	cure := regexp.MustCompile(`to restart it: (kill (-9 )?\d+)\n`).FindStringSubmatch(report)
	if cure == nil {
		t.Fatalf("the report names no cure: %s", report)
	}
	if out, err := exec.Command("sh", "-c", cure[1]).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v %s", cure[1], err, out)
	}
}

func TestAHungSharedServerIsRestartedByFollowingTheError(t *testing.T) {
	t.Parallel()
	for _, hung := range []string{"server", "background"} {
		for _, era := range kit.Eras {
			t.Run(hung+"_"+string(era), func(t *testing.T) {
				e := newSharedEntry(t, era, "--timeout", "2s", "--grace", "200ms")
				windows := []*kit.Client{e.copy(kit.Legacy), e.copy(kit.Modern)}
				server := windows[1].ServerPID()
				pause(t, map[string]int{"server": server, "background": e.background()}[hung])

				newcomer := kit.Connect(t, kit.Modern, e.args...)
				calls := []*kit.Call{sayHi(windows[0]), sayHi(windows[1]), sayHi(newcomer)}
				var problem string
				for _, call := range calls {
					response := call.Within(10 * time.Second)
					kit.Failed(t, response, "timed out", "mcp-bridge status")
					problem = response.Problem()
				}
				follow(t, problem)
				kit.AwaitEnd(t, server)
				for _, c := range append(windows, newcomer) {
					c.AwaitRecovery()
					kit.Equal(t, "the same server for all", c.ServerPID(), windows[0].ServerPID())
				}
			})
		}
	}
}

func TestALongCallThatReportsProgressIsNotTakenForAHungBackground(t *testing.T) {
	c := newSharedEntry(t, kit.Legacy, "--timeout", "3s").copy(kit.Legacy)
	kit.Succeeded(t, c.Call("tools/call", `{"name":"progress","arguments":{"count":20,"every":200},"_meta":{"progressToken":"p"}}`))
}

// shortHome is a state folder in which a socket can be reached by its full path.
func shortHome(t *testing.T) string {
	home, err := os.MkdirTemp("", "home")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(home) })
	kit.EndBackgrounds(t, home)
	return home
}

func remove(t *testing.T, path string) {
	t.Helper()
	if err := os.RemoveAll(path); err != nil {
		t.Fatal(err)
	}
}

func endBackground(t *testing.T, pid int) {
	_ = syscall.Kill(pid, syscall.SIGTERM)
	kit.AwaitEnd(t, pid)
}

func TestASharedServerStaysOneWhenTheStateFolderIsDeleted(t *testing.T) {
	e := newSharedEntry(t, kit.Legacy)
	home := shortHome(t)
	variable := "MCP_BRIDGE_HOME=" + home
	first := e.copy(kit.Legacy, variable)
	first.Tool("remember", `{"text":"staging"}`)
	if err := os.Rename(filepath.Join(home, "shared"), filepath.Join(home, "old")); err != nil { // in one step
		t.Fatal(err)
	}
	remove(t, filepath.Join(home, "old"))
	kit.Eventually(t, "status to list it again", func() bool {
		_, report := runStatus(t, variable)
		return report.Get("shared", 0, "windows") == "1"
	})
	for _, c := range []*kit.Client{first, e.copy(kit.Modern, variable)} {
		kit.Equal(t, "state", c.Tool("remember", "{}").Text(), "staging")
	}
}

func TestABackgroundLeavesItsSuccessorsFilesAlone(t *testing.T) {
	e := newSharedEntry(t, kit.Legacy)
	folder := filepath.Join(kit.Home(t), "shared")
	first := e.copy(kit.Legacy)
	old := e.background()
	resume := pause(t, old) // so that it cannot make its files anew
	remove(t, folder)
	second := e.copy(kit.Legacy)
	resume()
	first.Works()
	endBackground(t, old)
	first.AwaitRecovery()
	for _, c := range []*kit.Client{first, e.copy(kit.Modern)} {
		kit.Equal(t, "server", c.ServerPID(), second.ServerPID())
		c.Process.Stop()
	}
	second.Process.Stop()
	endBackground(t, e.background())
	left, err := os.ReadDir(folder)
	kit.Equal(t, "nothing is left", err == nil && len(left) == 0, true)
}

func TestACopyOpensANewConversationAfterItsSocketIsGoneForGood(t *testing.T) {
	e := newSharedEntry(t, kit.Legacy)
	home := filepath.Join(kit.Home(t), strings.Repeat("long", 50))
	c := e.copy(kit.Legacy, "MCP_BRIDGE_HOME="+home)
	remove(t, filepath.Join(home, "shared"))
	c.Works()
	c.Open().AwaitRecovery()
}

func TestCopiesRecoverAfterAnUpgradeHasRemovedTheirProgram(t *testing.T) {
	e := newSharedEntry(t, kit.Modern)
	installed := filepath.Join(t.TempDir(), "mcp-bridge")
	if err := os.Link(kit.Binary(t), installed); err != nil {
		t.Skip("cannot link the program: ", err)
	}
	cmd := kit.Command(t, append([]string{"connect"}, e.args...)...)
	cmd.Path, cmd.Args[0] = installed, installed
	window, client := launchOnPipes(t, cmd)
	before := client.serverPID(t)
	remove(t, installed)
	killPID(t, e.background())
	window.AwaitStderr("the shared bridge in the background ended")
	client.send("say") // which is told of the lost state
	_, _ = client.lines.ReadString('\n')
	kit.Equal(t, "a new server", client.serverPID(t) != before, true)
}

// TestChaosOfWindows has two windows make calls, while others that have calls open are stopped or
// killed. The two must notice nothing, and a window that is resumed must get all its answers.
func TestChaosOfWindows(t *testing.T) {
	eachServerEra(t, func(t *testing.T, server kit.Era) {
		e := newSharedEntry(t, server)
		var over atomic.Bool
		var steady sync.WaitGroup
		defer steady.Wait()
		defer over.Store(true)
		for _, era := range kit.Eras {
			c := e.copy(era)
			steady.Go(func() {
				for n := 0; !over.Load() && !t.Failed(); n++ {
					tag := fmt.Sprint("steady-", era, "-", n)
					kit.Equal(t, "answer", c.Tool("say", `{"ms":5,"text":"`+tag+`"}`).Text(), tag)
				}
			})
		}
		seed, _ := strconv.ParseUint(os.Getenv("MCP_BRIDGE_TEST_SEED"), 10, 64)
		random := rand.New(rand.NewPCG(seed, 0))
		var resumes []func()
		for round := range kit.Size(12, 200) {
			resumes = append(resumes, disturbWindow(e, round, random))
			if len(resumes) > 3 {
				resumes[0]()
				resumes = resumes[1:]
			}
		}
		for _, resume := range resumes {
			resume()
		}
		kit.Equal(t, "servers", len(e.journal.Events("start")), 1)
		ran := map[string]bool{}
		for _, call := range e.journal.Received("tools/call") {
			tag := call.Message.Get("params", "arguments", "text").Str()
			kit.Equal(t, tag+" ran before", ran[tag], false)
			ran[tag] = true
		}
	})
}

// disturbWindow opens a window, starts calls in it, and stops or kills it. It returns the rest of that window's life.
func disturbWindow(e *sharedEntry, round int, random *rand.Rand) (resume func()) {
	c := e.copy(kit.Eras[random.IntN(2)])
	calls := map[string]*kit.Call{}
	for n := range 1 + random.IntN(20) {
		tag := fmt.Sprint("window-", round, "-", n)
		calls[tag] = c.Start("tools/call", fmt.Sprintf(`{"name":"progress","arguments":{"text":%q,"count":2,"bytes":%d,"ms":%d},"_meta":{"progressToken":%[1]q}}`,
			tag, random.IntN(100_000), random.IntN(50)))
	}
	time.Sleep(time.Duration(random.IntN(30)) * time.Millisecond)
	if random.IntN(2) == 0 {
		c.Process.Kill()
		return func() {}
	}
	wake := pause(e.t, c.Process.PID())
	return func() {
		wake()
		for tag, call := range calls {
			kit.Equal(e.t, "answer", call.Wait().Text(), tag)
		}
		c.Process.Stop()
	}
}
