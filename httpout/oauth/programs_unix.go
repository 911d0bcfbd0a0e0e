//go:build unix

package oauth

import (
	"runtime"
	"syscall"
)

func systemOpener() []string {
	if runtime.GOOS == "darwin" {
		return []string{"/usr/bin/open"}
	}
	return []string{"xdg-open"}
}

// detached keeps the browser alive when a client kills our process group.
func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
