//go:build unix

package child

import (
	"os/exec"
	"syscall"
)

// A tree is a process group. A descendant that starts a group of its own has left it.
type tree struct {
	group int
	untie func()
}

func startTree(cmd *exec.Cmd) (*tree, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	untie, err := startTied(cmd)
	if err != nil {
		return nil, err
	}
	return &tree{cmd.Process.Pid, untie}, nil
}

// The only error is that the group has gone already.
func (t *tree) terminate() { _ = syscall.Kill(-t.group, syscall.SIGTERM) }
func (t *tree) kill()      { _ = syscall.Kill(-t.group, syscall.SIGKILL) }

func (t *tree) alive() bool { return syscall.Kill(-t.group, 0) == nil }
func (t *tree) release()    { t.untie() }
