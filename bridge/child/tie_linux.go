package child

import (
	"errors"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// startTied starts cmd so that its whole process group dies with the bridge, even by SIGKILL.
//
// Pdeathsig reaches only the child itself. For the rest, the bridge holds both ends of
// an idle pipe, set to send SIGKILL to the group when anything happens on it (fcntl(2),
// F_SETSIG). All that ever happens is that the kernel closes one end before the other.
func startTied(cmd *exec.Cmd) (untie func(), err error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, err
	}
	untie = func() { _, _ = unix.Close(ends[0]), unix.Close(ends[1]) }
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	if err := cmd.Start(); err != nil {
		untie()
		return nil, err
	}
	for _, end := range ends {
		// A kernel that refuses leaves Pdeathsig, which is no reason not to run.
		_ = errors.Join(fcntl(end, unix.F_SETOWN, -cmd.Process.Pid),
			fcntl(end, unix.F_SETSIG, int(unix.SIGKILL)), fcntl(end, unix.F_SETFL, unix.O_ASYNC))
	}
	return untie, nil
}

func fcntl(fd, command, arg int) error {
	_, err := unix.FcntlInt(uintptr(fd), command, arg)
	return err
}
