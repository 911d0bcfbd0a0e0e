package e2e

import (
	"path/filepath"
	"testing"

	"mcp-bridge/testdata/kit"
)

func TestVersion1TokenFileOpens(t *testing.T) {
	t.Parallel()
	cmd := kit.Command(t, "token")
	home := filepath.Dir(kit.File(t, "token.json", `{"version":1,"token":"stored-by-the-first-release"}`))
	cmd.Env = append(cmd.Env, "MCP_BRIDGE_TOKEN=", "MCP_BRIDGE_HOME="+home)
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	kit.Equal(t, "token", string(out), "stored-by-the-first-release\n")
}
