package shell

import (
	"context"
	"os/exec"
	"syscall"
)

// Command returns a command that runs script in cmd.exe. It writes the command line itself, because
// cmd.exe does not undo the quoting that os/exec applies.
func Command(ctx context.Context, script string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "cmd.exe")
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd.exe /d /s /c "` + script + `"`}
	return cmd
}
