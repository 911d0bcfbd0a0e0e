package interop

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"mcp-bridge/testdata/kit"
)

// TestConformanceServerWrapped runs the server sets on: serve -- connect -- SERVER.
func TestConformanceServerWrapped(t *testing.T) {
	for revision, scored := range map[string]int{kit.LegacyRevision: 30, kit.ModernRevision: 37} {
		t.Run(revision, func(t *testing.T) {
			t.Parallel()
			scoreServer(t, newestGoSDK, revision, scored, scored, nil, kit.Binary(t), "connect", "--")
		})
	}
}

// TestConformanceClientWrapped runs the client sets on: connect -- connect URL.
func TestConformanceClientWrapped(t *testing.T) {
	chain := filepath.Join(t.TempDir(), "chain")
	script := "#!/bin/sh\nexec '" + kit.Binary(t) + "' connect -- '" + kit.Binary(t) + "' \"$@\"\n"
	if err := os.WriteFile(chain, []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	for revision, scored := range map[string]int{kit.LegacyRevision: 18, kit.ModernRevision: 32} {
		t.Run(revision, func(t *testing.T) {
			for _, scenario := range scoredScenarios(t, revision, "Client", scored) {
				t.Run(scenario, func(t *testing.T) { scoreClient(t, chain, revision, revision, scenario) })
			}
		})
	}
}

// TestAgentsCallAWrappedServer gives each host the filesystem server twice: directly, and under a
// guard. That server takes a client's roots in place of the folder on its command line.
func TestAgentsCallAWrappedServer(t *testing.T) {
	eachAgent(t, func(h host, a agent) {
		fallback := h.TempDir()
		server := []string{"node", npmBin(h.T, "mcp-server-filesystem"), fallback}
		a.configure(h,
			entry{name: "direct", command: server},
			entry{name: "wrapped", command: append([]string{"mcp-bridge", "connect", "--deny-tool", "write_file", "--"}, server...)})
		w := h.open(a)
		kit.Equal(h, "write_file is offered directly", w.tools("direct")["write_file"] != "", true)
		kit.Equal(h, "write_file is offered under the guard", w.tools("wrapped")["write_file"] != "", false)

		want, other := h.project(), fallback
		if a.name == "codex" { // which has no roots
			want, other = other, want
		}
		for _, name := range []string{"direct", "wrapped"} {
			kit.Eventually(h, name+" to allow only "+want, func() bool { // It asks for roots after the handshake.
				folders := w.call(name, "list_allowed_directories", "{}")
				return strings.Contains(folders, want) && !strings.Contains(folders, other)
			})
		}
	})
}

func TestTwoWindowsShareOneProcess(t *testing.T) {
	eachAgent(t, func(h host, a agent) {
		kit.EndBackgrounds(h, h.home)
		journal := kit.NewJournal(h)
		a.configure(h, entry{name: "shared", command: []string{
			"env", "-u", "ANTHROPIC_BASE_URL", "-u", "GOOGLE_GEMINI_BASE_URL", // Only here has each window a model of its own.
			"mcp-bridge", "connect", "--shared", "--", kit.Fixture(h), "-era", "legacy", "-journal", journal.Path,
		}})
		first, second := h.open(a), h.open(a)
		first.call("shared", "remember", `{"text":"from the first window"}`)
		first.close()
		wantContains(h.T, second.call("shared", "remember", "{}"), "from the first window")
		kit.Equal(h, "processes", len(journal.Events("start")), 1)
	})
}
