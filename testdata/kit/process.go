package kit

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"
)

// A Process is a running program. When the test ends it is stopped, and a race, a leak or a panic
// on its stderr fails the test.
type Process struct {
	*exec.Cmd
	Stdin io.WriteCloser // nil if the test gave it a stdin of its own

	t              testing.TB
	stdout, stderr output
	exited         chan struct{}
}

// Command prepares mcp-bridge with the test's home, and no token or proxy from the environment.
// Leading arguments of the form NAME=VALUE set variables, as in a shell.
func Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	var env []string
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(strings.ToUpper(variable), "=")
		if !strings.HasPrefix(name, "MCP_BRIDGE_") && !strings.HasSuffix(name, "_PROXY") {
			env = append(env, variable)
		}
	}
	env = append(env, "MCP_BRIDGE_HOME="+Home(t), "GORACE=atexit_sleep_ms=0")
	variables, args := splitVariables(args)
	cmd := exec.Command(Binary(t), args...)
	cmd.Env = append(env, variables...)
	return cmd
}

func splitVariables(args []string) (variables, rest []string) {
	n := 0
	for ; n < len(args); n++ {
		if name, _, ok := strings.Cut(args[n], "="); !ok || strings.ContainsAny(name, "-/:") {
			break
		}
	}
	return args[:n:n], args[n:]
}

// Launch starts cmd. It keeps its stdout and stderr, and feeds its stdin, unless cmd sets them.
func Launch(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{Cmd: cmd, t: t, exited: make(chan struct{})}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.stderr
	}
	cmd.WaitDelay = time.Second // A descendant that outlives it may hold the pipes.
	if cmd.Stdin == nil {
		stdin, err := cmd.StdinPipe()
		if err != nil {
			t.Fatal(err)
		}
		p.Stdin = stdin
	}
	prepareForSignals(cmd)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // The status is in ProcessState.
	}()
	t.Cleanup(p.finish)
	return p
}

// Run runs mcp-bridge to its end, with no input.
func Run(t testing.TB, args ...string) (stdout, stderr string, status int) {
	t.Helper()
	p := Launch(t, Command(t, args...))
	p.Stdin.Close()
	status = p.Wait()
	return p.Stdout(), p.Stderr(), status
}

// Stdout returns what the process has written there so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns what the process has written there so far, up to 16 MiB.
func (p *Process) Stderr() string { return p.stderr.String() }

// AwaitStderr waits for text to appear there.
func (p *Process) AwaitStderr(text string) {
	p.t.Helper()
	p.await("stderr to hold "+text, func() bool { return strings.Contains(p.Stderr(), text) })
}

func (p *Process) await(what string, done func() bool) {
	p.t.Helper()
	Eventually(p.t, what, func() bool { return done() || p.Exited() })
	if !done() {
		p.t.Fatalf("%v while waiting for %s", p.ProcessState, what)
	}
}

// PID returns the process id.
func (p *Process) PID() int { return p.Process.Pid }

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Wait waits for the process to end and returns its exit status, which is -1 after a fatal signal.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.Kill()
		p.t.Errorf("%v did not exit", p.Args)
	}
	return p.ProcessState.ExitCode()
}

// Signal sends a signal, or kills the process where the OS has no such signal.
func (p *Process) Signal(signal os.Signal) {
	if p.send(signal) != nil {
		p.Kill()
	}
}

// Kill ends the process at once and waits for it.
func (p *Process) Kill() {
	_ = p.Process.Kill() // It fails only if the process has ended.
	<-p.exited
}

// Stop ends the process as a user would, and returns its exit status.
func (p *Process) Stop() int {
	p.t.Helper()
	isConnect := len(p.Args) > 1 && p.Args[1] == "connect"
	if !isConnect || p.Stdin == nil {
		p.Signal(os.Interrupt)
	}
	if p.Stdin != nil {
		p.Stdin.Close()
		// connect waits for open calls, so a client follows the end of input with a signal.
		if isConnect {
			defer time.AfterFunc(5*time.Second, func() { p.Signal(os.Interrupt) }).Stop()
		}
	}
	return p.Wait()
}

func (p *Process) finish() {
	p.Stop()
	stderr := p.Stderr()
	for _, report := range []string{"WARNING: DATA RACE", leakReport, "panic: ", "panic serving", "fatal error: "} {
		if at := strings.Index(stderr, report); at >= 0 {
			p.t.Errorf("%v reported:\n%.8000s", p.Args, stderr[at:])
		}
	}
	stderr, _, _ = strings.Cut(stderr, "SIGQUIT")
	if p.t.Failed() && stderr != "" {
		p.t.Logf("stderr of %.80v ends:\n%s", p.Args[1:], stderr[max(0, len(stderr)-3000):])
	}
}

// output keeps the start of a stream, for readers on other goroutines.
type output struct {
	mu   sync.Mutex
	kept bytes.Buffer
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.kept.Len() < 16<<20 {
		o.kept.Write(data)
	}
	return len(data), nil
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.kept.String()
}
