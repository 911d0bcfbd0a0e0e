package child

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/bridge/stdio"
	"mcp-bridge/framing"
	"mcp-bridge/internal/terminal"
	"mcp-bridge/internal/trace"
	"mcp-bridge/internal/wait"
)

// exitLag is how long to wait for the exit status after the end of stdout, and the reverse. Both come
// at once, unless a descendant holds the pipe or the server closed it early.
const exitLag = 500 * time.Millisecond

// launchWindow is the time after the start in which an exit suggests that the command itself is wrong.
const launchWindow = 10 * time.Second

var errStopped = framing.Errorf(framing.CodeUnavailable, "the server was stopped; the call may have run")

// A Process is a running server and its descendants. It is a bridge.Conn.
type Process struct {
	*stdio.Pipe
	command       Command
	cmd           *exec.Cmd
	tree          *tree
	trace         *trace.Conversation // nil without --trace
	stdin, stdout *os.File            // our ends of its pipes
	exited        chan struct{}       // closed when the server itself has exited
	gone          chan struct{}       // closed when its whole tree has, and supervise is done
	stopping      func()              // tells the pool that its place will come free; may be called again
	tail          *tail               // nil without QuoteStderr
	named         *namedLines         // nil without a Name
}

// start runs the command. The caller has to run supervise.
func start(command Command, unsolicited bridge.Caller, stopping func()) (*Process, error) {
	program, err := command.Find()
	if err != nil {
		return nil, err
	}
	p := &Process{command: command, exited: make(chan struct{}), gone: make(chan struct{}), stopping: sync.OnceFunc(stopping)}
	p.cmd = &exec.Cmd{Path: program, Args: command.Args, Env: command.environment(program), Dir: command.Dir}
	if err := p.launch(); err != nil {
		return nil, fmt.Errorf("start %s: %w", terminal.Quote(command.Args[0]), err)
	}
	command.Log.Debug("started the server", "pid", p.cmd.Process.Pid)
	p.trace = command.Trace.Server(command.Name)
	p.Pipe = stdio.NewPipe(p.trace.Writer(p.stdin), unsolicited, command.Log)
	return p, nil
}

// launch starts the process. It makes the pipes itself, since exec.Cmd.Wait would close its own with
// output unread.
func (p *Process) launch() error {
	theirIn, stdin, err := os.Pipe()
	if err != nil {
		return err
	}
	defer theirIn.Close()
	stdout, theirOut, err := os.Pipe()
	if err != nil {
		return errors.Join(err, stdin.Close())
	}
	defer theirOut.Close()
	p.stdin, p.stdout, p.cmd.Stdin, p.cmd.Stdout = stdin, stdout, theirIn, theirOut
	p.cmd.Stderr, p.cmd.WaitDelay = p.command.Stderr, exitLag/2 // a descendant may hold a pipe
	if p.command.Name != "" {
		p.named = &namedLines{next: p.cmd.Stderr, label: p.command.label()}
		p.cmd.Stderr = p.named
	}
	if p.command.QuoteStderr {
		p.tail = &tail{next: p.cmd.Stderr}
		p.cmd.Stderr = p.tail
	}
	p.tree, err = startTree(p.cmd, p.command)
	if err != nil {
		return errors.Join(err, stdin.Close(), stdout.Close())
	}
	return nil
}

// ExitsAtOnce waits a while, and returns an error if the server exits by itself in that time: its
// command is then likely to be wrong. It must be called right after the start.
func (p *Process) ExitsAtOnce() error {
	if !wait.ClosedWithin(p.gone, launchWindow) || !p.cmd.ProcessState.Exited() {
		return nil
	}
	return framing.Failf("the server exited at once (%s)", p.cmd.ProcessState).WithHint(startHint)
}

// Close fails the open calls and begins to stop the tree. It does not wait.
func (p *Process) Close() {
	p.stopping()
	p.End(errStopped)
}

// supervise runs the goroutines of the process. When the process or its conversation ends, it stops
// the tree and waits for them.
func (p *Process) supervise() {
	unwatchAbort := context.AfterFunc(p.command.Abort, p.tree.kill)
	var pumps sync.WaitGroup
	var readErr error
	unwritable, unreadable := make(chan struct{}), make(chan struct{})
	p.command.Signals.add(p)
	pumps.Go(func() {
		defer p.command.Signals.remove(p)
		defer close(p.exited)
		wait.Blocking(func() { _ = p.cmd.Wait() }) // ProcessState has the outcome
		if p.named != nil {
			p.named.flush()
		}
	})
	pumps.Go(func() {
		defer close(unwritable)
		_, _ = p.Write(), p.stdin.Close()
	})
	pumps.Go(func() {
		defer close(unreadable)
		output := p.command.Load.PaceProcess(p.Life(), p.stdout)
		defer output.Close()
		readErr = p.Read(p.trace.Reader(output), p.command.MaxMessage, p.stray)
	})

	select {
	case <-p.Done():
	case <-p.exited:
		if !p.command.Signals.wereSent() { // after a signal, a wrapper may have died while its server is still saving
			p.tree.terminate()
		}
	case <-unreadable:
	case <-unwritable:
	}
	p.stopping()
	if !wait.IsClosed(p.Done()) {
		p.fail(wait.ClosedWithin(unreadable, exitLag) && errors.Is(readErr, framing.ErrEndlessLine))
	}
	p.stop()
	unwatchAbort()
	p.tree.release()
	_, _ = p.stdin.Close(), p.stdout.Close() // this frees a pump that a stray descendant blocks
	pumps.Wait()
	close(p.gone)
}

// fail ends the conversation with a server that went away by itself.
func (p *Process) fail(endlessLine bool) {
	reason := "closed its stdin or stdout"
	if endlessLine {
		reason = framing.ErrEndlessLine.Error()
	} else if wait.ClosedWithin(p.exited, exitLag) {
		reason = "exited (" + p.cmd.ProcessState.String() + ")"
	}
	if !p.command.Signals.wereSent() {
		p.command.Log.Warn("the server "+reason, "pid", p.cmd.Process.Pid)
	}
	cause := framing.Errorf(framing.CodeUnavailable, "the server %s; the call may have run, and the server's stderr may say why", reason)
	switch {
	case p.HasSpoken():
	case p.tail != nil && p.tail.String() != "":
		cause = framing.Errorf(framing.CodeUnavailable, "the server %s before it answered; its output ends:\n%s", reason, p.tail)
	default:
		cause = framing.Errorf(framing.CodeUnavailable, "the server %s before it answered; its stderr may say why", reason).WithHint(startHint)
	}
	p.End(cause.WithOutcome(framing.Rejected))
}

// stop follows MCP's order: close stdin, then SIGTERM, then SIGKILL.
func (p *Process) stop() {
	p.CloseWrite()
	if p.treeEnds() {
		return
	}
	p.tree.terminate()
	if !p.treeEnds() {
		p.tree.kill()
	}
}

// treeEnds waits for the whole tree to end, for at most the grace period, and reports whether it did.
// It polls, because nothing announces the end of a process that is not our own child.
func (p *Process) treeEnds() bool {
	deadline := time.Now().Add(p.command.Grace)
	if !wait.ClosedWithin(p.exited, p.command.Grace) {
		return false
	}
	for p.tree.alive() {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(10 * time.Millisecond)
	}
	return true
}

// maxStray keeps a runaway line out of a client's log file.
const maxStray = 4096

// stray passes on a line of stdout that is no message, such as a banner. It escapes what a terminal
// would act on.
func (p *Process) stray(line string) {
	line = strings.TrimPrefix(line[:min(len(line), maxStray)], "\uFEFF")
	if p.tail != nil { // tsc, for one, prints its errors on stdout
		p.tail.keep([]byte(line + "\n"))
	}
	fmt.Fprintln(p.command.Stray, p.command.label()+terminal.EscapeOutput(line))
}
