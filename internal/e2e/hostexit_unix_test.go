//go:build unix

package e2e

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"mcp-bridge/testdata/kit"
)

// These tests are about the ways in which a client ends connect.

// signalLogger is a server that notes each signal and the end of its input in the file $1, and exits
// only once the file $2 exists, or the test is over. It answers through the fixture, $0.
const signalLogger = `trap 'echo INT >>"$1"' INT; trap 'echo TERM >>"$1"' TERM; trap 'echo HUP >>"$1"' HUP
exec 3<&0
{ "$0" <&3; echo EOF >>"$1"; } &
until [ -e "$2" ] || [ ! -e "$1" ]; do sleep 0.02; done
echo saved >>"$1"`

type loggedServer struct {
	t              *testing.T
	events, mayEnd string
}

func connectToSignalLogger(t *testing.T, era kit.Era, flags ...string) (*kit.Client, loggedServer) {
	s := loggedServer{t, kit.File(t, "events", ""), filepath.Join(t.TempDir(), "end")}
	c := kit.Connect(t, era, slices.Concat(flags, []string{"--", "sh", "-c", signalLogger, kit.Fixture(t), s.events, s.mayEnd})...).Open()
	c.Works()
	return c, s
}

func (s loggedServer) seen() string {
	text, _ := os.ReadFile(s.events)
	return strings.Join(strings.Fields(string(text)), " ")
}

func (s loggedServer) await(event string) {
	s.t.Helper()
	kit.Eventually(s.t, "the server to get "+event, func() bool { return strings.Contains(s.seen(), event) })
}

func (s loggedServer) finish() {
	if err := os.WriteFile(s.mayEnd, nil, 0o600); err != nil {
		s.t.Fatal(err)
	}
}

func TestALocalServerGetsItsClientsSignalsAndNothingElse(t *testing.T) {
	withAndWithoutGuards(t, func(t *testing.T, flags []string) {
		for _, era := range kit.Eras {
			c, server := connectToSignalLogger(t, era, append(flags, "--grace", "10m")...)
			c.Process.Signal(os.Interrupt)
			server.await("INT")
			c.Process.Signal(syscall.SIGTERM)
			server.await("TERM")
			server.finish()
			kit.Equal(t, "exit status", c.Process.Wait(), 0)
			kit.Equal(t, "events", server.seen(), "INT TERM saved EOF")
			kit.Lacks(t, c.Process.Stderr(), "WARN")
		}
	})
}

func TestALocalServerGetsTheEndOfInputAfterASignal(t *testing.T) {
	t.Parallel()
	c, server := connectToSignalLogger(t, kit.Legacy, "--grace", "10m")
	c.Process.Signal(syscall.SIGTERM)
	server.await("TERM")
	c.Process.Stdin.Close()
	server.await("EOF")
	c.Process.Signal(os.Interrupt)
	server.await("INT")
	server.finish()
	kit.Equal(t, "exit status", c.Process.Wait(), 0)
	kit.Equal(t, "events", server.seen(), "TERM EOF INT saved")
}

// The SDKs close the server's input, and signal it 2 s later.
func TestAnOpenCallDoesNotPutASignalAheadOfTheEndOfInput(t *testing.T) {
	t.Parallel()
	c, server := connectToSignalLogger(t, kit.Legacy, "--grace", "10m")
	hang := c.StartTool("hang", "{}")
	c.Works()
	c.Process.Stdin.Close()
	kit.Equal(t, "answer", hang.Within(2*time.Second), "")
	c.Process.Signal(syscall.SIGTERM)
	server.await("TERM")
	server.finish()
	c.Process.Wait()
	kit.Equal(t, "events", server.seen(), "EOF TERM saved")
}

func TestAServerThatIgnoresASignalIsStoppedAnyway(t *testing.T) {
	t.Parallel()
	kit.NeedLinux(t)
	c := kit.Connect(t, kit.Legacy, "--grace", "100ms", "--", kit.Fixture(t), "-stubborn").Open()
	pid := c.ServerPID()
	c.Process.Signal(os.Interrupt)
	kit.Equal(t, "exit status", c.Process.Wait(), 0)
	kit.AwaitEnd(t, pid)
}

// A wrapper dies of the signal, and the server behind it learns of the end from its input.
func TestAServerBehindAWrapperSavesAfterASignal(t *testing.T) {
	t.Parallel()
	saved := filepath.Join(t.TempDir(), "saved")
	const wrapper = `exec 3<&0; { "$0" <&3; sleep 0.3; echo data >"$1"; } & wait`
	c := kit.Connect(t, kit.Legacy, "--grace", "10m", "--", "sh", "-c", wrapper, kit.Fixture(t), saved).Open()
	c.Process.Signal(syscall.SIGTERM)
	c.Process.Wait()
	data, _ := os.ReadFile(saved)
	kit.Equal(t, "saved data", string(data), "data\n")
}

func TestPipedRequestsAreAnsweredHoweverSlowly(t *testing.T) {
	kit.Long(t)
	t.Parallel()
	kit.EndBackgrounds(t, kit.Home(t))
	var calls []*kit.Call
	for _, test := range []struct {
		args      []string
		arguments string
	}{
		{[]string{"--", kit.Fixture(t), "-delay", "6s"}, `{"text":"late"}`},
		{[]string{"--", kit.Fixture(t)}, `{"text":"late","ms":6000}`},
		{[]string{"--shared", "--", kit.Fixture(t)}, `{"text":"late","ms":6000}`},
		{[]string{kit.StartRemote(t).URL}, `{"text":"late","ms":6000}`},
	} {
		c := kit.Connect(t, kit.Legacy, test.args...)
		c.Start("initialize", c.InitializeParams())
		c.Send(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
		calls = append(calls, c.StartTool("say", test.arguments))
		c.Process.Stdin.Close()
	}
	for _, call := range calls {
		kit.Equal(t, "answer", kit.Succeeded(t, call.Wait()).Get("content", 0, "text").Str(), "late")
	}
}

// pipes are the client's ends of connect's stdin and stdout.
type pipes struct {
	in, out *os.File
	lines   *bufio.Reader
}

// launchOnPipes keeps the pipes open when cmd exits, as a process that has inherited them would.
func launchOnPipes(t *testing.T, cmd *exec.Cmd) (*kit.Process, pipes) {
	theirIn, in, inErr := os.Pipe()
	out, theirOut, outErr := os.Pipe()
	if inErr != nil || outErr != nil {
		t.Fatal(inErr, outErr)
	}
	defer theirIn.Close()
	defer theirOut.Close()
	cmd.Stdin, cmd.Stdout = theirIn, theirOut
	p := kit.Launch(t, cmd)
	t.Cleanup(func() { _, _ = in.Close(), out.Close() })
	_ = out.SetReadDeadline(time.Now().Add(kit.Patience))
	return p, pipes{in, out, bufio.NewReader(out)}
}

func (p pipes) send(tool string) {
	c := &kit.Client{Era: kit.Modern, Revision: kit.ModernRevision, Capabilities: "{}"}
	fmt.Fprintln(p.in, c.Request("1", "tools/call", kit.ToolParams(tool, "{}")))
}

func (p pipes) serverPID(t *testing.T) int {
	t.Helper()
	p.send("info")
	line, _ := p.lines.ReadString('\n')
	return kit.Succeeded(t, kit.JSON(line)).Get("structuredContent", "pid").Int()
}

func TestOpenCallsEndWhenNobodyCanReadTheirAnswers(t *testing.T) {
	kit.Long(t)
	t.Parallel()
	journal := kit.NewJournal(t)
	p, client := launchOnPipes(t, kit.Command(t, append([]string{"connect"}, wrapped(t, journal, kit.Modern)...)...))
	client.send("hang")
	journal.Await(1, "receive", `"hang"`)
	client.in.Close()
	client.out.Close()
	p.Wait()
	journal.Await(1, "eof", "")
}

// underShell starts connect as the child of a shell, which then runs script.
func underShell(t *testing.T, script string) (*kit.Process, pipes) {
	connect := kit.Command(t, "connect", "--", kit.Fixture(t))
	shell := exec.Command("sh", append([]string{"-c", `exec 3<&0; "$@" <&3 & ` + script, "sh"}, connect.Args...)...)
	shell.Env = connect.Env
	return launchOnPipes(t, shell)
}

func TestConnectEndsWithItsClientThoughThePipesStayOpen(t *testing.T) {
	t.Parallel()
	kit.NeedLinux(t)
	shell, client := underShell(t, "wait")
	server := client.serverPID(t)
	shell.Kill()
	if _, err := io.ReadAll(client.lines); err != nil {
		t.Fatal("connect runs on: ", err)
	}
	kit.AwaitEnd(t, server)
}

func TestConnectOutlivesALauncher(t *testing.T) {
	t.Parallel()
	launcher, client := underShell(t, "exit")
	launcher.Wait()
	server := client.serverPID(t)
	time.Sleep(2500 * time.Millisecond) // Nothing should happen, in two looks at the parent.
	kit.Equal(t, "the server", client.serverPID(t), server)
}
