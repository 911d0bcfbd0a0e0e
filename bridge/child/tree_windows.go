package child

import (
	"cmp"
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"

	"mcp-bridge/framing"
)

// startHint is for a server that exits before it has said anything.
const startHint = "run the command by itself to see why; a stdio server stays and waits for input"

// A tree is a Job Object. Windows ends a job's processes when its last handle closes, so
// they die with the bridge however it ends.
type tree struct {
	job     windows.Handle
	group   uint32 // the server's process id, which also names its console group
	release func() // closes the job
}

func startTree(cmd *exec.Cmd, _ Command) (*tree, error) {
	// The process starts suspended, so that it has no descendant before it is in the job.
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, new(syscall.SysProcAttr))
	cmd.SysProcAttr.CreationFlags = windows.CREATE_SUSPENDED | windows.CREATE_NEW_PROCESS_GROUP
	if err := routeBatchFile(cmd); err != nil {
		return nil, err
	}
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	t := &tree{job: job, release: sync.OnceFunc(func() { _ = windows.CloseHandle(job) })}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err == nil {
		err = explainScript(cmd.Start())
	}
	if err != nil {
		t.release()
		return nil, err
	}
	t.group = uint32(cmd.Process.Pid)
	if err := t.enrol(); err != nil {
		t.release()
		_, _ = cmd.Process.Kill(), cmd.Wait()
		return nil, err
	}
	return t, nil
}

// explainScript gives a hint to the error for a file that is no program.
func explainScript(err error) error {
	if !errors.Is(err, windows.ERROR_BAD_EXE_FORMAT) {
		return err
	}
	return framing.Wrap(innermost(err)).WithHint(`a script needs its interpreter in front, as in "powershell -NoProfile -File server.ps1" or "node server.js"`)
}

// routeBatchFile runs a shim such as npx.cmd through cmd.exe, whose quoting differs.
func routeBatchFile(cmd *exec.Cmd) error {
	if ext := strings.ToLower(filepath.Ext(cmd.Path)); ext != ".cmd" && ext != ".bat" {
		return nil
	}
	system, err := windows.GetSystemDirectory()
	if err != nil {
		return err
	}
	cmd.SysProcAttr.CmdLine, err = batchCommandLine(cmd.Path, cmd.Args[1:])
	cmd.Path = filepath.Join(system, "cmd.exe")
	return err
}

// enrol puts the suspended process in the job, and lets it run.
func (t *tree) enrol() error {
	process, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE, false, t.group)
	if err != nil {
		return err
	}
	if err := errors.Join(windows.AssignProcessToJobObject(t.job, process), windows.CloseHandle(process)); err != nil {
		return err
	}
	// os/exec has closed the thread's handle, so it has to be found again.
	threads, err := windows.CreateToolhelp32Snapshot(windows.TH32CS_SNAPTHREAD, 0)
	if err != nil {
		return err
	}
	defer func() { _ = windows.CloseHandle(threads) }()
	entry := windows.ThreadEntry32{Size: uint32(unsafe.Sizeof(windows.ThreadEntry32{}))}
	for err = windows.Thread32First(threads, &entry); err == nil; err = windows.Thread32Next(threads, &entry) {
		if entry.OwnerProcessID == t.group {
			return resume(entry.ThreadID)
		}
	}
	return err
}

func resume(id uint32) error {
	thread, err := windows.OpenThread(windows.THREAD_SUSPEND_RESUME, false, id)
	if err != nil {
		return err
	}
	_, err = windows.ResumeThread(thread)
	return errors.Join(err, windows.CloseHandle(thread))
}

// terminate sends Ctrl+Break, the nearest thing to SIGTERM. It fails without a console.
func (t *tree) terminate() { _ = windows.GenerateConsoleCtrlEvent(windows.CTRL_BREAK_EVENT, t.group) }
func (t *tree) kill()      { _ = windows.TerminateJobObject(t.job, 1) }

func (t *tree) alive() bool {
	var accounting struct { // JOBOBJECT_BASIC_ACCOUNTING_INFORMATION
		_               [4]int64
		_, _, active, _ uint32
	}
	err := windows.QueryInformationJobObject(t.job, windows.JobObjectBasicAccountingInformation,
		uintptr(unsafe.Pointer(&accounting)), uint32(unsafe.Sizeof(accounting)), nil)
	return err == nil && accounting.active > 0
}
