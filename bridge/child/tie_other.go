//go:build unix && !linux

package child

import "os/exec"

// startTied only starts cmd: these systems cannot tie a process to its parent. If the
// bridge is killed, the server sees its stdin close, and is expected to exit.
func startTied(cmd *exec.Cmd) (untie func(), err error) { return func() {}, cmd.Start() }
