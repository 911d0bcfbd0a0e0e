package interop

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"mcp-bridge/testdata/kit"
)

// withVariables returns a, started with more variables.
func (a agent) withVariables(variables ...string) agent {
	command := a.command
	a.command = func(h host, modelURL string) *exec.Cmd {
		cmd := command(h, modelURL)
		cmd.Env = append(cmd.Env, variables...)
		return cmd
	}
	return a
}

// serveWithKey starts a server that wants a key, which no other test has.
func serveWithKey(h host) (url, key string) {
	key = fmt.Sprint("key-of-", os.Getpid(), "-", filepath.Base(h.Name()))
	return kit.Serve(h.T, "MCP_BRIDGE_TOKEN="+key, "--", kit.Example(h)).URL, key
}

func TestHostsLeaveTheVariableOfAnEnvFileToTheBridge(t *testing.T) {
	eachAgent(t, func(h host, a agent) {
		url, key := serveWithKey(h)
		file := h.save("mcp.env", "SEARCH_API_KEY="+key)
		a.configure(h, entry{name: "remote", command: []string{"mcp-bridge", "connect", url, "--env-file", file, "--header", "Authorization:Bearer ${SEARCH_API_KEY}"}})
		kit.Holds(h, h.open(a).call("remote", "greet", `{"name":"Ada"}`), "Hello, Ada!")
		kit.NoArgumentHolds(h, key)
	})
}

// The key is in the host's own environment here, so the host would fill it into any argument that named it.
func TestSuggestedEntryShowsNoKeyUnderItsHost(t *testing.T) {
	eachAgent(t, func(h host, a agent) {
		url, key := serveWithKey(h)
		a.configure(h, entry{name: "remote", command: []string{"npx", "mcp-remote", url + "?k=${API_TOKEN}", "--header", "Authorization: Bearer ${API_TOKEN}"}})
		path := filepath.Join(h.home, map[string]string{"claude": ".claude.json", "gemini": ".gemini/settings.json", "codex": ".codex/config.toml"}[a.name])
		text, err := os.ReadFile(path)
		if err != nil {
			h.Fatal(err)
		}
		if a.name == "codex" {
			text = append(text, `env_vars = ["API_TOKEN"]`...)
			h.save(".codex/config.toml", string(text))
		}
		report, _, _ := kit.Run(h.T, "API_TOKEN="+key, "check", "--json", path)
		findings := kit.JSON(report).Get("findings").Items()
		suggested := findings[len(findings)-1].Get("detail").Str()
		if a.name == "codex" {
			suggested = codexSettings + suggested + "default_tools_approval_mode = \"approve\"\nrequired = true\nstartup_timeout_sec = 60\n"
		} else {
			suggested = strings.Replace(string(text), string(kit.JSON(text).Get("mcpServers")), "{"+suggested+"}", 1)
		}
		if err := os.WriteFile(path, []byte(suggested), 0o600); err != nil {
			h.Fatal(err)
		}
		kit.Lacks(h, suggested, "mcp-remote")
		kit.Holds(h, h.open(a.withVariables("API_TOKEN="+key)).call("remote", "greet", `{"name":"Ada"}`), "Hello, Ada!")
		kit.NoArgumentHolds(h, key)
	})
}

func TestGeminiExtensionMeansWhatItMeansToGemini(t *testing.T) {
	offline(t, func() {
		h, journal := newHost(t), kit.NewJournal(t)
		const schema = `"inputSchema":{"type":"object","properties":{}}`
		h.save(".gemini/extensions/mine/tools.json", `[{"name":"info",`+schema+`},{"name":"write",`+schema+`}]`)
		path := h.save(".gemini/extensions/mine/gemini-extension.json", fmt.Sprintf(`{"name": "mine", "version": "1.0.0", "excludeTools": ["write"],
			"mcpServers": {"full": {"command": %q, "cwd": "${extensionPath}",
				"args": ["-tools", "${extensionPath}${/}tools.json", "-journal", %q, "${workspacePath}", "${PLAIN}", "$PLAIN"]}}}`, kit.Fixture(t), journal.Path))
		geminiAgent.configure(h)
		w := h.open(geminiAgent.withVariables("PLAIN=plain"))
		w.call("full", "info", "{}")
		direct := lastCalled(t, journal, slices.Collect(maps.Keys(w.tools("full"))))

		cmd := exec.Command(kit.Binary(t), "serve", "--port", "0", "--config", path, "--dir", h.project())
		cmd.Env = append(kit.Command(t).Env, "PLAIN=plain", "MCP_BRIDGE_TOKEN="+kit.Token)
		serve := kit.Launch(t, cmd)
		serve.AwaitStderr("/full/mcp")
		served := lastCalled(t, journal, callServed(serve, "full"))
		kit.Equal(t, "calls", len(journal.Received("tools/call")), 2)
		kit.Equal(t, "arguments", served.args, direct.args)
		kit.Equal(t, "folder", served.dir, direct.dir)
		kit.Equal(t, "tools", fmt.Sprint(served.tools), fmt.Sprint(direct.tools))
	})
}
