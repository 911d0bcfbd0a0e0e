package cli

import (
	"errors"
	"os"
	"syscall"
	"time"
)

// A blockingFile writes all of a text to a pipe, even one that another process has made non-blocking since
// we started. Node does that to a stderr that it shares with us, and with "2>&1" that is our stdout too.
type blockingFile struct{ file *os.File }

func (p blockingFile) Write(text []byte) (written int, err error) {
	for {
		n, err := p.file.Write(text[written:])
		written += n
		if !errors.Is(err, syscall.EAGAIN) {
			return written, err
		}
		time.Sleep(time.Millisecond)
	}
}
