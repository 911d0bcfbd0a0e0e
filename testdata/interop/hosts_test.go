package interop

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"mcp-bridge/testdata/interop/npm"
	"mcp-bridge/testdata/kit"
)

// A host is the account-less home folder in which one real MCP host runs.
type host struct {
	*testing.T
	home string
	fill *strings.Replacer // puts our servers' addresses into a config
}

// TestHosts gives real hosts the entries of docs/clients.md: "remote" goes through connect, and
// "served" through serve. They run where there is no network but loopback.
func TestHosts(t *testing.T) {
	if os.Getenv("MCP_BRIDGE_TEST_OFFLINE") == "" {
		runOffline(t)
		return
	}
	for name, run := range map[string]func(host){"claude": claudeCode, "codex": codex, "gemini": gemini, "inspector": inspector} {
		for _, era := range kit.Eras {
			t.Run(fmt.Sprintf("%s_to_%s", name, era), func(t *testing.T) {
				served := kit.Serve(t, "--", kit.Fixture(t), "-era", string(era))
				remote := kit.StartRemote(t, "-era", string(era))
				run(host{t, t.TempDir(), strings.NewReplacer("http://127.0.0.1:8808/mcp", served.URL, "https://mcp.example.com/mcp", remote.URL)})
			})
		}
	}
}

// runOffline runs TestHosts again in a network namespace.
func runOffline(t *testing.T) {
	argv, ok := npm.Isolated(os.Args[0], "-test.run=^TestHosts$", "-test.v")
	if !ok {
		t.Skip("this system gives no network namespace, and the hosts would call their makers")
	}
	if err := npm.Install("hosts"); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	cmd.Env = append(os.Environ(), "MCP_BRIDGE_TEST_OFFLINE=1")
	out, err := cmd.CombinedOutput()
	if t.Logf("%s", out); err != nil {
		t.Fatal(err)
	}
}

func (h host) save(name, text string) {
	path := filepath.Join(h.home, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		h.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(h.fill.Replace(text)), 0o600); err != nil {
		h.Fatal(err)
	}
}

func (h host) entries(client string) string {
	return kit.BlockAfter(h, "docs/clients.md", "## "+client)
}

func (h host) command(script string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(h.Context(), 2*time.Minute)
	h.Cleanup(cancel)
	script = filepath.Join(kit.Root(), "testdata", "interop", "hosts", "node_modules", script)
	cmd := exec.CommandContext(ctx, "node", append([]string{script}, args...)...)
	cmd.Dir, cmd.WaitDelay = h.home, time.Second
	cmd.Env = []string{
		"HOME=" + h.home, "PATH=" + filepath.Dir(kit.Binary(h)) + ":" + os.Getenv("PATH"), "MCP_BRIDGE_TOKEN=" + kit.Token,
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "DISABLE_AUTOUPDATER=1", "DISABLE_TELEMETRY=1", "MCP_INSPECTOR_SECRET_STORE=memory",
	}
	return cmd
}

func (h host) expect(cmd *exec.Cmd, patterns ...string) {
	out, err := cmd.CombinedOutput()
	for _, pattern := range patterns {
		if err != nil || !regexp.MustCompile(pattern).Match(out) {
			h.Errorf("want %s; got %v:\n%s", pattern, err, out)
		}
	}
}

func claudeCode(h host) {
	h.save(".mcp.json", h.entries("Claude Code"))
	h.save(".claude.json", fmt.Sprintf(`{"projects":{%q:{"hasTrustDialogAccepted":true}}}`, h.home))
	h.save(".claude/settings.json", `{"enabledMcpjsonServers":["remote","served"]}`)
	h.expect(h.command("@anthropic-ai/claude-code/cli-wrapper.cjs", "mcp", "list"), `(?m)^remote: .* Connected$`, `(?m)^served: .* Connected$`)
}

// Gemini CLI reads entries of Claude Code's form.
func gemini(h host) {
	h.save(".gemini/settings.json", kit.With(h.entries("Claude Code"),
		`"privacy":{"usageStatisticsEnabled":false},"general":{"enableAutoUpdate":false,"enableAutoUpdateNotification":false}`))
	h.save(".gemini/trustedFolders.json", fmt.Sprintf(`{%q:"TRUST_FOLDER"}`, h.home))
	h.expect(h.command(".bin/gemini", "mcp", "list"), `remote: .* - Connected`, `served: .* - Connected`)
}

func inspector(h host) {
	h.save("mcp.json", strings.ReplaceAll(h.entries("Claude Code"), "${MCP_BRIDGE_TOKEN}", kit.Token))
	for _, server := range []string{"remote", "served"} {
		for _, era := range kit.Eras {
			h.expect(h.command(".bin/mcp-inspector", "--cli", "--config", "mcp.json", "--server", server, "--protocol-era", string(era),
				"--method", "tools/call", "--tool-name", "say", "--tool-arg", "text=it works"), `"text": "it works"`)
		}
	}
}

// "codex mcp list" connects to nothing, so this asks Codex's app server, as its editor extension does.
func codex(h host) {
	h.save(".codex/config.toml", "check_for_update_on_startup = false\nanalytics.enabled = false\n"+h.entries("Codex"))
	cmd := h.command(".bin/codex", "app-server")
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		h.Fatal(err)
	}
	process, lines := kit.Launch(h, cmd), bufio.NewReader(stdout)
	call := func(method, params string) kit.JSON {
		fmt.Fprintf(process.Stdin, `{"id":1,"method":%q,"params":%s}`+"\n", method, params)
		for {
			line, err := lines.ReadString('\n')
			if err != nil {
				h.Fatalf("%s: %v\n%s", method, err, process.Stderr())
			}
			if kit.JSON(line).Method() == "" {
				return kit.JSON(line)
			}
		}
	}
	call("initialize", `{"clientInfo":{"name":"test","version":"1"}}`)
	thread := call("thread/start", "{}").Get("result", "thread", "id")
	for _, server := range []string{"remote", "served"} {
		got := call("mcpServer/tool/call", fmt.Sprintf(`{"threadId":%s,"server":%q,"tool":"say","arguments":{"text":"it works"}}`, thread, server))
		if got.Text() != "it works" {
			h.Errorf("%s: got %s", server, got)
		}
	}
	process.Stdin.Close()
	process.Wait()
}
