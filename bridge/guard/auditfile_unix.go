//go:build unix

package guard

import "os"

// openRotatable opens or creates a file for reading and appending. Others may rename the file while it
// is open.
func openRotatable(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
}
