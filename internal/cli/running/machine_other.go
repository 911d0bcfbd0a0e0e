//go:build !linux && !darwin

package running

import "os"

// machineID is the host's name, which on Windows changes only with a restart.
func machineID() (string, error) { return os.Hostname() }
