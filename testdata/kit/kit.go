// Package kit drives the real mcp-bridge binary from tests. Call Main from TestMain; then, to cover
// both commands and all pairs of eras:
//
//	kit.Each(t, func(t *testing.T, s kit.Setup) {
//		s.Flags = []string{"--timeout", "1s"}
//		b := kit.Start(t, s)
//		c := b.Client()
//		got := c.Tool("say", `{"text":"hi"}`).Text()
//		calls := b.Journal.Received("tools/call") // what the server saw
//	})
//
// For a server of your own use Serve or Connect, and for any other command Run. The server behind
// Start is testdata/fixture, whose tools.go lists what it can do. Each test has its own
// MCP_BRIDGE_HOME, and what it starts is stopped when it ends.
package kit

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Patience is how long anything is waited for before the test fails.
const Patience = 30 * time.Second

var (
	root   = findRoot()
	binDir string
	builds sync.Map // name to func() error
	homes  sync.Map // testing.TB to folder
)

// Main runs the tests and removes the programs built for them.
func Main(m *testing.M) {
	var err error
	if binDir, err = os.MkdirTemp("", "mcp-bridge-test"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(binDir)
	m.Run()
}

// Root returns the module's folder.
func Root() string { return root }

// findRoot looks upwards from the package under test. Source paths are no help, since tests for
// another platform are built with -trimpath.
func findRoot() string {
	folder, _ := os.Getwd()
	for ; folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if _, err := os.Stat(filepath.Join(folder, "go.mod")); err == nil {
			break
		}
	}
	return folder
}

// Race reports whether the tests, and so the binary, have the race detector.
func Race() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// fullVariable turns on the long tests. The value "short" runs them at a small size, and any other at their full size.
const fullVariable = "MCP_BRIDGE_TEST_FULL"

// Long skips a test that takes many seconds even at its small size, unless the long tests were asked for.
func Long(t testing.TB) {
	t.Helper()
	if os.Getenv(fullVariable) == "" {
		t.Skipf("a long test; set %s to short or 1", fullVariable)
	}
}

// Size returns full if the tests are to run at their full size, and otherwise short.
func Size[T any](short, full T) T {
	if value := os.Getenv(fullVariable); value == "" || value == "short" {
		return short
	}
	return full
}

// Binary returns the path of mcp-bridge. Under -race it has the race detector and goleak.
func Binary(t testing.TB) string {
	t.Helper()
	if !Race() {
		return build(t, "mcp-bridge", ".")
	}
	overlay, err := leakOverlay()
	if err != nil {
		t.Fatal(err)
	}
	return build(t, "mcp-bridge", "-race", "-overlay", overlay, ".")
}

// Fixture returns the path of the scriptable server.
func Fixture(t testing.TB) string {
	t.Helper()
	return build(t, "fixture", "./testdata/fixture")
}

// Example returns the path of the example server.
func Example(t testing.TB) string {
	t.Helper()
	return build(t, "example", "./testdata/example")
}

func build(t testing.TB, name string, args ...string) string {
	t.Helper()
	if binDir == "" {
		t.Fatal("TestMain must call kit.Main")
	}
	if runtime.GOOS == "windows" {
		name += ".exe"
	}
	if prebuilt := os.Getenv("MCP_BRIDGE_TEST_BIN"); prebuilt != "" { // for Wine and QEMU
		return filepath.Join(prebuilt, name)
	}
	path := filepath.Join(binDir, name)
	once, _ := builds.LoadOrStore(name, sync.OnceValue(func() error {
		cmd := exec.Command("go", append([]string{"build", "-o", path}, args...)...)
		cmd.Dir = Root()
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("build %s: %w\n%s", name, err, out)
		}
		return filepath.WalkDir(Root(), noteSource)
	}))
	if err := once.(func() error)(); err != nil {
		t.Fatal(err)
	}
	return path
}

// noteSource looks at a source file, so that "go test" reuses no result after the file changes.
func noteSource(path string, entry fs.DirEntry, err error) error {
	switch {
	case err != nil:
	case entry.Name() == ".git" || entry.Name() == "node_modules":
		return fs.SkipDir
	case strings.HasSuffix(path, ".go"):
		_, err = os.Stat(path)
	}
	return err
}

// Home returns the MCP_BRIDGE_HOME of the processes that t starts.
func Home(t testing.TB) string {
	home, ok := homes.Load(t)
	if !ok {
		home, _ = homes.LoadOrStore(t, t.TempDir())
		t.Cleanup(func() { homes.Delete(t) })
	}
	return home.(string)
}

// File writes a file in a new temporary folder and returns its path.
func File(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// Gate returns the arguments that make a tool of the fixture wait, and the function that lets it go on.
func Gate(t testing.TB) (arguments string, open func()) {
	path := filepath.Join(t.TempDir(), "gate")
	return `{"until":` + Quote(path) + `}`, func() {
		if err := os.WriteFile(path, nil, 0o600); err != nil {
			t.Error(err)
		}
	}
}

// Eventually waits for a state that sends no event, and fails the test if it never comes.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
