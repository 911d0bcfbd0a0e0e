package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"mcp-bridge/testdata/kit"
)

// TestTheBinaryRunsItsThreeLibraries holds the bridge to the libraries that its design names. A line
// in go.mod or a linked symbol would not show that one is used, so the binary counts what it runs.
func TestTheBinaryRunsItsThreeLibraries(t *testing.T) {
	t.Parallel()
	kit.NeedLinux(t)
	doesTheWork := map[string]string{ // by module, a pattern for its functions
		"github.com/urfave/cli/v2":       `parseFlags`,
		"github.com/cenkalti/backoff/v4": `NextBackOff`,
		"golang.org/x/sync":              `Do|DoChan|Acquire|Go`,
	}
	covered, counts := filepath.Join(t.TempDir(), "mcp-bridge"), t.TempDir()
	packages := "."
	for module := range doesTheWork {
		packages += "," + module + "/..."
	}
	runGo(t, "build", "-cover", "-coverpkg", packages, "-o", covered, ".")

	// A server that keeps failing makes the bridge pause between its starts.
	broken := filepath.Join(t.TempDir(), "broken")
	cmd := kit.Command(t, "GOCOVERDIR="+counts, "connect", "--", kit.Fixture(t), "-broken-if", broken)
	cmd.Path = covered
	bridge := kit.Launch(t, cmd)
	send := func(id int, method, params string) {
		fmt.Fprintf(bridge.Stdin, `{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`+"\n", id, method, params)
		kit.Eventually(t, "an answer", func() bool { return strings.Contains(bridge.Stdout(), fmt.Sprintf(`"id":%d`, id)) })
	}
	send(1, "initialize", `{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"test","version":"1"}}`)
	if err := os.WriteFile(broken, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for id := 2; id <= 5; id++ {
		send(id, "tools/call", `{"name":"crash"}`)
	}
	bridge.Stdin.Close()
	bridge.Wait()

	report := runGo(t, "tool", "covdata", "func", "-i", counts) // lines such as "FILE:LINE: *Type.Method 80.0%"
	for module, functions := range doesTheWork {
		ran := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(module) + `/\S+\s+\S+\.(` + functions + `)\s+[1-9]`)
		if !ran.MatchString(report) {
			t.Errorf("the binary did not run %s of %s", functions, module)
		}
	}
}

func runGo(t *testing.T, args ...string) string {
	t.Helper()
	cmd := exec.Command("go", args...)
	cmd.Dir = kit.Root()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}
