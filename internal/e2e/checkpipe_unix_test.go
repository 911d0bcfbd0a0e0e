//go:build unix

package e2e

import (
	"os/exec"
	"strings"
	"testing"

	"mcp-bridge/testdata/kit"
)

// A pipe can be read only once, also by the look that tells an audit log from a config file.
func TestCheckReadsAConfigFromAPipe(t *testing.T) {
	t.Parallel()
	cmd := exec.Command(kit.Binary(t), "check", "/dev/stdin")
	cmd.Stdin = strings.NewReader(`{"mcpServers":{"piped":{"command":"sh"}}}`)
	out, err := cmd.CombinedOutput()
	kit.Equal(t, "error", err, nil)
	kit.Holds(t, string(out), "piped", "0 errors")
}
