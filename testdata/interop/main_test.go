// Package interop tests the mcp-bridge binary against other people's programs: the official
// conformance suite, the official SDKs, and published servers. It needs Node 22 or later, and
// installs the packages in package.json by itself. Run it with "go test ./testdata/interop".
package interop

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"mcp-bridge/testdata/interop/npm"
)

func TestMain(m *testing.M) {
	if err := npm.Install("."); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(m.Run())
}

// node returns a command that runs Node in this folder, and is killed when the test ends.
func node(t *testing.T, args ...string) *exec.Cmd {
	return exec.CommandContext(t.Context(), "node", args...)
}

// npmBin returns the full path of an installed package's program, such as "mcp-server-memory".
func npmBin(t *testing.T, name string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("node_modules", ".bin", name))
	if err != nil {
		t.Fatal(err)
	}
	return path
}
