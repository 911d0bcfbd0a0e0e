//go:build unix

package child

import (
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"
)

// watchdogScript stops the server's tree as Process.stop would have done. Its input ends when the
// bridge dies, and so does the server's. $1 is the process group, and $2 the grace in tenths of a
// second. It exits as soon as the group has gone, before the system could reuse the group's number.
const watchdogScript = `read -r line
for signal in TERM KILL; do
	tenths=$2
	while [ "$tenths" -gt 0 ]; do
		kill -0 "-$1" || exit
		sleep 0.1
		tenths=$((tenths - 1))
	done
	kill "-$signal" "-$1" || exit
done`

// startWatchdog starts a shell that stops a process group if the bridge is killed. The kernel could
// do that alone, but only on Linux, and with no time for the server to save its data.
func startWatchdog(group int, grace time.Duration) (dismiss func(), err error) {
	const tenth = time.Second / 10
	tenths := int((grace + tenth - 1) / tenth)
	// The watchdog has its own name and session, so it survives a kill of the bridge by name or by session.
	shell := exec.Command("/bin/sh", "-c", watchdogScript, "watchdog", strconv.Itoa(group), strconv.Itoa(tenths))
	shell.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	shell.Dir, shell.Env = "/", []string{"PATH=/bin:/usr/bin:" + os.Getenv("PATH")}
	if _, err := shell.StdinPipe(); err != nil { // our end of the pipe stays open until Wait
		return nil, err
	}
	if err := shell.Start(); err != nil {
		return nil, err
	}
	return func() { _, _ = shell.Process.Kill(), shell.Wait() }, nil
}
