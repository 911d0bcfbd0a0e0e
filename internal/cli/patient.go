package cli

import (
	"errors"
	"os"
	"syscall"
	"time"
)

// A patientFile writes all of a text to a pipe, even one that another process has made non-blocking
// since we started. Node does that to a stderr that it shares with us, and "2>&1" makes that stdout too.
type patientFile struct{ file *os.File }

func (p patientFile) Write(text []byte) (written int, err error) {
	for {
		n, err := p.file.Write(text[written:])
		written += n
		if !errors.Is(err, syscall.EAGAIN) {
			return written, err
		}
		time.Sleep(time.Millisecond)
	}
}
