package interop

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"mcp-bridge/testdata/kit"
)

// Claude Code ends a server with SIGINT, then SIGTERM after 100 ms, then SIGKILL after 400 ms more.
func TestServerSavesWhenClaudeCodeExits(t *testing.T) {
	offline(t, func() {
		h := newHost(t)
		script, err := filepath.Abs("exit-server.mjs")
		if err != nil {
			t.Fatal(err)
		}
		prefixes := map[string][]string{
			"direct":  nil,
			"bridged": {"mcp-bridge", "connect", "--"},
			"guarded": {"mcp-bridge", "connect", "--validate", "--deny-tool", "crash", "--"},
		}
		var entries []entry
		for name, prefix := range prefixes {
			entries = append(entries, entry{name: name, command: append(prefix, "node", script, filepath.Join(h.home, name), kit.Fixture(t))})
		}
		claudeAgent.configure(h, entries...)
		w := h.open(claudeAgent)
		for name := range prefixes {
			wantContains(t, w.call(name, "say", `{"text":"hello"}`), "hello")
		}
		w.close()
		for name := range prefixes {
			var events []byte
			kit.Eventually(t, name+" to save", func() bool {
				events, _ = os.ReadFile(filepath.Join(h.home, name))
				return strings.Contains(string(events), "saved")
			})
			kit.Equal(t, name, string(events), "SIGINT SIGTERM saved")
		}
	})
}
