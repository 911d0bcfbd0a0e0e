package running

import (
	"os"
	"sync"
)

// Machine tells apart the machines and containers that share a state folder, since a port, a socket
// or a process id means nothing on another. The host's name is only the last resort: on macOS it
// changes with the network.
var Machine = sync.OnceValue(func() string {
	id, err := machineID()
	if err != nil {
		id, _ = os.Hostname()
	}
	return id
})
