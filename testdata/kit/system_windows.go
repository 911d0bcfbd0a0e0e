package kit

import (
	"errors"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// prepareForSignals gives the process a console of its own, since Ctrl+C goes to all who share one.
func prepareForSignals(cmd *exec.Cmd) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NO_WINDOW}
	}
}

// send presses Ctrl+C in the process's console, for SIGTERM too: Windows has no other way to ask.
func (p *Process) send(signal os.Signal) error {
	if p.Exited() || signal != os.Interrupt && signal != syscall.SIGTERM {
		return p.Process.Signal(signal)
	}
	var err error
	held := p.Process.WithHandle(func(uintptr) { // While that is open, no other process gets its id.
		err = exec.Command(Fixture(p.t), "-ctrl-c", strconv.Itoa(p.PID())).Run()
	})
	return errors.Join(held, err)
}

// Running reports whether a process exists and has not exited.
func Running(pid int) bool {
	process, err := windows.OpenProcess(windows.SYNCHRONIZE, false, uint32(pid))
	if err != nil {
		return false
	}
	defer func() { _ = windows.CloseHandle(process) }()
	state, _ := windows.WaitForSingleObject(process, 0)
	return state == uint32(windows.WAIT_TIMEOUT)
}

// underWine reports whether this is a Windows program that Wine runs.
func underWine() bool {
	return windows.NewLazySystemDLL("ntdll.dll").NewProc("wine_get_version").Find() == nil
}

// Parent returns the id of the process that started pid.
func Parent(pid int) int { return parents()[pid] }

// Descendants returns the ids of the processes that pid started, of those that they started, and so on.
func Descendants(pid int) []int {
	tree, parentOf := []int{pid}, parents()
	for i := 0; i < len(tree); i++ {
		for child, parent := range parentOf {
			// Ids are reused, and a process keeps that of a parent which has ended, so an older one is no child.
			if parent == tree[i] && startOf(child) >= startOf(parent) && !slices.Contains(tree, child) {
				tree = append(tree, child)
			}
		}
	}
	return tree[1:]
}

// startOf returns when a process was created, or 0 if it cannot be asked.
func startOf(pid int) int64 {
	process, err := windows.OpenProcess(windows.PROCESS_QUERY_LIMITED_INFORMATION, false, uint32(pid))
	if err != nil {
		return 0
	}
	defer func() { _ = windows.CloseHandle(process) }()
	var created, unused windows.Filetime
	if windows.GetProcessTimes(process, &created, &unused, &unused, &unused) != nil {
		return 0
	}
	return created.Nanoseconds()
}

func parents() map[int]int {
	parentOf := map[int]int{}
	snapshot, err := windows.CreateToolhelp32Snapshot(windows.TH32CS_SNAPPROCESS, 0)
	if err != nil {
		return nil
	}
	defer func() { _ = windows.CloseHandle(snapshot) }()
	entry := windows.ProcessEntry32{Size: uint32(unsafe.Sizeof(windows.ProcessEntry32{}))}
	for err = windows.Process32First(snapshot, &entry); err == nil; err = windows.Process32Next(snapshot, &entry) {
		parentOf[int(entry.ProcessID)] = int(entry.ParentProcessID)
	}
	return parentOf
}
