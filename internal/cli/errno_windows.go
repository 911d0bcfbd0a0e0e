package cli

import (
	"errors"

	"golang.org/x/sys/windows"
)

// On Windows, syscall.ECONNREFUSED and its like are numbers that Go made up, and that no call returns.

// errRefused is what a dial gets where nothing listens.
const errRefused = windows.WSAECONNREFUSED

// isClosedPipe reports whether a write failed because the reader has gone.
func isClosedPipe(err error) bool {
	return errors.Is(err, windows.ERROR_BROKEN_PIPE) || errors.Is(err, windows.ERROR_NO_DATA)
}
