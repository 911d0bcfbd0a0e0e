package e2e

import (
	"os"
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

func TestATokenFileOfNoUseIsRefusedAndKept(t *testing.T) {
	t.Parallel()
	for _, content := range []string{`{"version":1,"token":"hunter2`, `{"version":2,"token":"hunter2"}`, `{"version":1,"token":""}`} {
		path := kit.File(t, "token.json", content)
		stdout, stderr, status := kit.Run(t, "MCP_BRIDGE_HOME="+filepath.Dir(path), "token")
		kit.Equal(t, "status", status, 1)
		kit.Holds(t, stderr, "damaged", "hint: delete it")
		kit.Lacks(t, stdout+stderr, "hunter2")
		now, _ := os.ReadFile(path)
		kit.Equal(t, "the file", string(now), content)
	}
}
