//go:build unix

package child

import (
	"os/exec"
	"syscall"
)

// startHint is for a server that exits before it has said anything.
const startHint = "run the command by itself to see why; a stdio server stays and waits for input, " +
	"and has no terminal on which to ask for a passphrase"

// A tree is a process group. A descendant that starts a group or a session of its own has left
// it, and is left alone: it may be the user's browser.
type tree struct {
	group   int
	release func() // dismisses the watchdog
}

func startTree(cmd *exec.Cmd, command Command) (*tree, error) {
	// The server gets a new session, not just a new group. A background group in our own session would
	// be stopped silently when it read /dev/tty. In a new session the server cannot open /dev/tty and
	// reports that, as it would under a desktop client.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	dismiss, err := startWatchdog(cmd.Process.Pid, command.Grace)
	if err != nil { // as in a container with no shell; the server can run without a watchdog
		command.Log.Warn("if the bridge is killed, this server will only see its input end", "cause", err)
		dismiss = func() {}
	}
	return &tree{group: cmd.Process.Pid, release: dismiss}, nil
}

// The only error is that the group has gone already.
func (t *tree) terminate() { _ = syscall.Kill(-t.group, syscall.SIGTERM) }
func (t *tree) kill()      { _ = syscall.Kill(-t.group, syscall.SIGKILL) }

func (t *tree) alive() bool { return syscall.Kill(-t.group, 0) == nil }
