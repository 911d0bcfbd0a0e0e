//go:build unix

package shared

import "syscall"

// detachments are the ways to start a process that outlives its starter, the best first. A
// session of its own keeps it from a signal to the copy's group, and from the terminal's hang-up.
var detachments = []syscall.SysProcAttr{{Setsid: true}}
