package watch

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"mcp-bridge/bridge/child"
)

// Stamp returns a digest of the names, sizes and times of the files that a Watcher would look at. It is the
// same in any process, so it shows an edit that was made while no bridge ran. With --build, pass no servers.
func Stamp(config Config, servers ...child.Command) string {
	t := newTree(config)
	t.serve(servers)
	t.readBudget = 0
	files := t.walk(nil)
	hash := sha256.New()
	for _, path := range slices.Sorted(maps.Keys(files)) {
		info := files[path].info
		fmt.Fprintf(hash, "%q %d %d\n", path, info.Size(), info.ModTime().UnixNano())
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}
