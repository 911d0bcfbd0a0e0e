package running

import (
	"errors"
	"os"
	"strings"
)

// machineID is the same until the next boot, for processes that see the same ports and process ids.
func machineID() (string, error) {
	boot, bootErr := os.ReadFile("/proc/sys/kernel/random/boot_id")
	network, networkErr := os.Readlink("/proc/self/ns/net")
	processes, processesErr := os.Readlink("/proc/self/ns/pid")
	return strings.TrimSpace(string(boot)) + " " + network + " " + processes, errors.Join(bootErr, networkErr, processesErr)
}
