//go:build unix

package stdio

import (
	"os"

	"golang.org/x/sys/unix"
)

// findParent returns a test of whether our present parent still runs. When a parent dies, its children
// get a new one.
func findParent() (isAlive func() bool) {
	parent := os.Getppid()
	return func() bool { return os.Getppid() == parent }
}

// stdoutHasReader is false for a pipe, socket or terminal whose other end has been closed.
func stdoutHasReader() bool {
	stdout := []unix.PollFd{{Fd: 1, Events: unix.POLLOUT}}
	_, _ = unix.Poll(stdout, 0) // after an error no event is set, and we look again later
	return stdout[0].Revents&(unix.POLLERR|unix.POLLHUP) == 0
}
