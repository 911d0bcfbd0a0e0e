package oauth

import (
	"context"
	"os/exec"
	"syscall"
)

// shellCommand writes the command line itself, because cmd.exe does not
// undo the quoting that os/exec applies.
func shellCommand(ctx context.Context, command string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "cmd.exe")
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd.exe /d /s /c "` + command + `"`}
	return cmd
}

func systemOpener() []string { return []string{"rundll32.exe", "url.dll,FileProtocolHandler"} }

// detached keeps the browser alive when the console gets Ctrl+C.
func detached() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}
