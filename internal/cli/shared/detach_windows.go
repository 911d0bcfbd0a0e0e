package shared

import (
	"syscall"

	"golang.org/x/sys/windows"
)

// ownConsole gives the background a hidden console, which the server inherits. With no console, the
// server would open a window.
const ownConsole = windows.CREATE_NO_WINDOW | windows.CREATE_NEW_PROCESS_GROUP

// detachments are the ways to start a process that outlives its starter, the best first. A client's
// job may forbid leaving it. The background then ends with that client, and another copy starts one.
var detachments = []syscall.SysProcAttr{
	{CreationFlags: ownConsole | windows.CREATE_BREAKAWAY_FROM_JOB},
	{CreationFlags: ownConsole},
}
