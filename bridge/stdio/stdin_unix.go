//go:build unix

package stdio

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// pollStdin returns a reader of stdin that waits in the poller, or nil if there can be none.
//
// O_NONBLOCK would be the usual way. But that flag is shared with whoever else has our stdin: a
// parent, or our own stdout where both are one socket. They do not expect it, and after a SIGKILL
// nobody would clear it. So the flag is set only while os.NewFile checks for it.
func pollStdin() (in io.Reader, interrupt func()) {
	flags, err := unix.FcntlInt(0, unix.F_GETFL, 0)
	if err != nil || !stdinIsPollable() {
		return nil, nil
	}
	fd, err := unix.FcntlInt(0, unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, nil
	}
	_, _ = unix.FcntlInt(0, unix.F_SETFL, flags|unix.O_NONBLOCK) // a failure shows below
	file := os.NewFile(uintptr(fd), os.Stdin.Name())
	_, _ = unix.FcntlInt(0, unix.F_SETFL, flags)
	conn, err := file.SyscallConn()
	if err != nil || file.SetReadDeadline(time.Time{}) != nil { // the poller did not take it
		_ = file.Close()
		return nil, nil
	}
	return polledFile{conn}, func() { _ = file.SetReadDeadline(time.Now()) }
}

// stdinIsPollable reports whether stdin can go into the poller. A terminal cannot, since its flags are
// the shell's and are never touched. Nor can a pipe on macOS: it cannot be told from a named pipe,
// whose end kqueue misses (Go issue 24164).
func stdinIsPollable() bool {
	info, err := os.Stdin.Stat()
	if err != nil {
		return false
	}
	kind := info.Mode().Type()
	return kind == fs.ModeSocket || kind == fs.ModeNamedPipe && runtime.GOOS == "linux"
}

// A polledFile waits in the poller although its descriptor is in blocking mode, so it reads only once
// there is input.
type polledFile struct{ conn syscall.RawConn }

func (f polledFile) Read(p []byte) (n int, err error) {
	waitErr := f.conn.Read(func(fd uintptr) (done bool) {
		n, err = readIfReady(int(fd), p)
		for errors.Is(err, unix.EINTR) {
			n, err = readIfReady(int(fd), p)
		}
		return !errors.Is(err, unix.EAGAIN)
	})
	switch {
	case waitErr != nil:
		return 0, waitErr
	case err != nil:
		return 0, err
	case n == 0 && len(p) > 0:
		return 0, io.EOF
	}
	return n, nil
}

func readIfReady(fd int, p []byte) (int, error) {
	ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
	if err != nil {
		return 0, err
	}
	if ready == 0 {
		return 0, unix.EAGAIN
	}
	return unix.Read(fd, p)
}
