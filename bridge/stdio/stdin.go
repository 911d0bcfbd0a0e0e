package stdio

import (
	"io"
	"os"

	"mcp-bridge/internal/wait"
)

// Stdin is the standard input of this process.
type Stdin struct {
	io.Reader
	// Polled says that a waiting read does not occupy a thread, as on a pipe or a socket.
	// [wait.Blocking] explains why that matters.
	Polled bool
	// Interrupt ends a read that is waiting, if it is Polled.
	Interrupt func()
}

// OpenStdin returns stdin, through the poller where it can.
func OpenStdin() Stdin {
	if polled, interrupt := pollStdin(); polled != nil {
		return Stdin{polled, true, interrupt}
	}
	return Stdin{blockingStdin{}, false, func() {}}
}

// blockingStdin is a terminal, a file, or whatever else the poller cannot be trusted with.
type blockingStdin struct{}

func (blockingStdin) Read(p []byte) (n int, err error) {
	wait.Blocking(func() { n, err = os.Stdin.Read(p) })
	return n, err
}
