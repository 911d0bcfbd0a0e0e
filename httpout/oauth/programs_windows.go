package oauth

import "syscall"

func systemOpener() []string { return []string{"rundll32.exe", "url.dll,FileProtocolHandler"} }

// detached keeps the browser alive when the console gets Ctrl+C.
func detached() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}
