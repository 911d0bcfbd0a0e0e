package stdio

import (
	"os"
	"unsafe"

	"golang.org/x/sys/windows"
)

// findParent returns a test of whether our parent still runs. A parent that has already exited was a
// launcher, so its death is never reported. The handle stays open until we exit.
func findParent() (isAlive func() bool) {
	parent, err := windows.OpenProcess(windows.SYNCHRONIZE|windows.PROCESS_QUERY_LIMITED_INFORMATION, false, uint32(os.Getppid()))
	runs := func() bool {
		event, _ := windows.WaitForSingleObject(parent, 0)
		return event != windows.WAIT_OBJECT_0
	}
	// A process that is younger than ours is not our parent: it has reused the id of a parent that exited.
	if err != nil || !runs() || createdAt(parent) > createdAt(windows.CurrentProcess()) {
		return func() bool { return true }
	}
	return runs
}

func createdAt(process windows.Handle) int64 {
	var created, unused windows.Filetime
	_ = windows.GetProcessTimes(process, &created, &unused, &unused, &unused) // our handles have the right to ask
	return created.Nanoseconds()
}

// stdoutHasReader is false for a pipe whose other end has been closed, or whose state we may not query.
func stdoutHasReader() bool {
	const filePipeLocalInformation, filePipeConnectedState = 24, 3
	if kind, _ := windows.GetFileType(windows.Stdout); kind != windows.FILE_TYPE_PIPE {
		return true
	}
	var pipe struct { // FILE_PIPE_LOCAL_INFORMATION
		_        [8]uint32
		state, _ uint32
	}
	err := windows.NtQueryInformationFile(windows.Stdout, new(windows.IO_STATUS_BLOCK),
		(*byte)(unsafe.Pointer(&pipe)), uint32(unsafe.Sizeof(pipe)), filePipeLocalInformation)
	return err == nil && pipe.state == filePipeConnectedState
}
