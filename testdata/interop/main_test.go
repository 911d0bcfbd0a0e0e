// Package interop tests the mcp-bridge binary against other people's programs: the official
// conformance suite, the official SDKs, and published servers. It needs Node 22 or later, and
// installs the packages in package.json by itself. Run it with "go test ./testdata/interop".
package interop

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"mcp-bridge/testdata/interop/npm"
	"mcp-bridge/testdata/kit"
)

func TestMain(m *testing.M) {
	if err := npm.Install("."); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	kit.Main(m)
}

// node returns a command that runs Node in this folder, and is killed when the test ends.
func node(t *testing.T, args ...string) *exec.Cmd {
	return exec.CommandContext(t.Context(), "node", args...)
}

// npmBin returns the full path of an installed package's program, such as "mcp-server-memory".
func npmBin(t *testing.T, name string) string {
	t.Helper()
	program, err := filepath.Abs(filepath.Join("node_modules", ".bin", name))
	if err != nil {
		t.Fatal(err)
	}
	return program
}

var goInstalls sync.Map // package to func() ([]byte, error)

// goProgram builds a Go package, which may end in @version, and returns the program's full path.
func goProgram(t *testing.T, pkg string) string {
	t.Helper()
	name, version, _ := strings.Cut(path.Base(pkg), "@")
	dir := npmBin(t, "go-"+version)
	install, _ := goInstalls.LoadOrStore(pkg, sync.OnceValues(func() ([]byte, error) {
		cmd := exec.Command("go", "install", pkg)
		cmd.Env = append(os.Environ(), "GOBIN="+dir)
		return cmd.CombinedOutput()
	}))
	if out, err := install.(func() ([]byte, error))(); err != nil {
		t.Fatalf("go install %s: %v\n%s", pkg, err, out)
	}
	return filepath.Join(dir, name)
}
