package running

import "golang.org/x/sys/unix"

// machineID is the same until the next boot.
func machineID() (string, error) { return unix.Sysctl("kern.bootsessionuuid") }
