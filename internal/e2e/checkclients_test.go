package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"mcp-bridge/testdata/kit"
)

// saveIn writes a file below folder, with FIXTURE standing for the fixture's quoted path.
func saveIn(t *testing.T, folder, name, text string) string {
	t.Helper()
	path := filepath.Join(folder, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(strings.ReplaceAll(text, "FIXTURE", kit.Quote(kit.Fixture(t)))), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

// atHome returns the variables that put every folder of the user's into home.
func atHome(home string) []string {
	return []string{"HOME=" + home, "USERPROFILE=" + home, "APPDATA=" + home, "LOCALAPPDATA=" + home,
		"XDG_CONFIG_HOME=", "CODEX_HOME=", "CLAUDE_CONFIG_DIR=", "COPILOT_HOME="}
}

// workingFiles has a file that works for each client, with one local and one remote server.
var workingFiles = []struct{ client, name, text string }{
	{"Claude Code", ".mcp.json", `{"mcpServers": {"a": {"command": FIXTURE, "args": ["${KEY}"]}, "b": {"type": "http", "url": "https://x.example"}}}`},
	{"a Claude Code plugin", "plugin/.mcp.json", `{"a": {"command": FIXTURE, "args": ["${CLAUDE_PLUGIN_ROOT}/x"]}, "b": {"type": "http", "url": "https://x.example"}}`},
	{"Claude Desktop", "claude_desktop_config.json", `{"preferences": {}, "mcpServers": {"a": {"command": FIXTURE}, "b": {"command": FIXTURE}}}`},
	{"Cursor", ".cursor/mcp.json", `{"mcpServers": {"a": {"command": FIXTURE, "args": ["${workspaceFolder}"]}, "b": {"url": "https://x.example"}}}`},
	{"VS Code", ".vscode/mcp.json", `{"servers": {"a": {"command": FIXTURE, "env": {"A": null, "B": 1, "PATH": "/opt"}}, "b": {"type": "http", "url": "https://x.example"}}}`},
	{"Visual Studio", ".vs/mcp.json", `{"servers": {"a": {"command": FIXTURE}, "b": {"url": "https://x.example"}}}`},
	{"Gemini CLI", ".gemini/settings.json", `{"telemetry": {"url": "x"}, "mcp": {"excluded": []}, "mcpServers": {"a": {"command": FIXTURE, "trust": true, "excludeTools": ["x"]},
		"b": {"httpUrl": "https://x.example", "headers": {"Authorization": "Bearer $KEY"}}}}`},
	{"opencode", "opencode.json", `{"command": {"test": {"template": "x"}}, "mcp": {"a": {"type": "local", "command": [FIXTURE, "x"], "environment": {"API_KEY": "{env:KEY}"}},
		"b": {"type": "remote", "url": "https://x.example", "headers": {"Authorization": "Bearer {env:KEY}"}}}}`},
	{"opencode", ".opencode/opencode.jsonc", `{"mcp": {"servers": {"a": {"type": "local", "command": [FIXTURE]}, "b": {"disabled": true}}}}`},
	{"Zed", ".zed/settings.json", `{"tab_size": 2, "context_servers": {"a": {"source": "custom", "command": FIXTURE, "args": [], "env": null}, "b": {"settings": {}}}}`},
	{"Zed", "zed/settings.json", `{"context_servers": {"a": {"command": {"path": FIXTURE, "args": [], "env": {}}}, "b": {"url": "https://x.example"}}}`},
	{"Windsurf", "windsurf/mcp_config.json", `{"mcpServers": {"a": {"command": FIXTURE, "disabledTools": []}, "b": {"serverUrl": "https://x.example/${env:KEY}"}}}`},
	{"Cline", "cline_mcp_settings.json", `{"mcpServers": {"a": {"transport": {"type": "stdio", "command": FIXTURE}, "timeout": 60}, "b": {"type": "streamableHttp", "url": "https://x.example"}}}`},
	{"Roo Code", ".roo/mcp.json", `{"mcpServers": {"a": {"command": FIXTURE, "alwaysAllow": []}, "b": {"type": "streamable-http", "url": "https://x.example"}}}`},
	{"Kiro", ".kiro/settings/mcp.json", `{"mcpServers": {"a": {"command": FIXTURE, "env": {"API_KEY": "${KEY}"}, "autoApprove": []}, "b": {"url": "https://x.example"}}}`},
	{"Copilot CLI", ".github/mcp.json", `{"a": {"type": "local", "command": FIXTURE, "tools": ["*"]}, "b": {"type": "http", "url": "https://x.example"}}`},
	{"an unknown client", ".other/mcp.json", `{"mcpServers": {"a": {"type": "exec", "command": FIXTURE, "env": {"PORT": 80}}, "b": {"transport": "http", "serverUrl": "x.example"}}}`},
	{"Codex", ".codex/config.toml", "model = 'x'\n[mcp_servers.a]\ncommand = FIXTURE\nargs = ['x']\nenv_vars = ['KEY', {name = 'PATH'}]\ntool_timeout_sec = 5\n" +
		"[mcp_servers.b]\nurl = 'https://x.example'\nbearer_token_env_var = 'KEY'\n"},
}

func TestCheckReadsEachClientByItsOwnRules(t *testing.T) {
	t.Parallel()
	for _, c := range workingFiles {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			facts := runCheck(t, nil, "KEY=k", "check", saveIn(t, t.TempDir(), c.name, c.text)).Get("facts")
			kit.Equal(t, "client", facts.Get("client").Str(), c.client)
			kit.Equal(t, "servers", facts.Get("servers").Str(), "a, b")
		})
	}
}

// The only difference is a warning, where the client itself refuses the form.
func TestCheckReadsEachClientHoweverItIsSaved(t *testing.T) {
	t.Parallel()
	for _, c := range workingFiles {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			commented := "// mine\n" + strings.Replace(c.text, "{", "{ /* a, b */\n", 1)
			if strings.HasSuffix(c.name, ".toml") {
				commented = "# mine\n" + strings.ReplaceAll(c.text, "\n", " # a, b\n")
			}
			withCommas := strings.NewReplacer(`"}`, `",}`, `"]`, `",]`, `']`, `',]`).Replace(commented)
			text := "\uFEFF" + strings.ReplaceAll(withCommas, "\n", "\r\n")
			stdout, _, status := kit.Run(t, "KEY=k", "check", "--json", saveIn(t, t.TempDir(), c.name, text))
			kit.Equal(t, "status", status, 0)
			kit.Equal(t, "client", kit.JSON(stdout).Get("facts", "client").Str(), c.client)
			kit.Equal(t, "servers", kit.JSON(stdout).Get("facts", "servers").Str(), "a, b")
			for _, f := range kit.JSON(stdout).Get("findings").Items() {
				kit.Equal(t, "finding", f.Get("code").Str(), "strict-json")
			}
		})
	}
}

func TestCheckJudgesNoFileByAnothersRules(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ name, text, want string }{
		{".other/config.toml", "[[mcp_servers]]\nname = 'a'\ncommand = 'x'", "warning structure"},
		{".other/mcp.json", `{"mcpServers": {"a": {"command": ["x", "y"]}, "b": {"endpoint": "https://x.example"}}}`,
			"warning entry,warning entry,note not-served"},
		{".other/mcp.json", `{"mcpServers": {"a": {"command": "./elsewhere.sh"}}}`, "warning command-not-found"},
		{".other/mcp.json", `{"extensions": {"a": {"cmd": "x"}}}`, "warning no-servers"},
		{".mcp.json", `{"mcpServers": {},}`, "warning no-servers,warning strict-json"},
		{".mcp.json", `{"servers": {"a": {"url": "https://x.example"}}}`, "warning structure"}, // Visual Studio's
		{".mcp.json", `{"a": {"command": FIXTURE}}`, "warning structure"},                      // a plugin's, with no manifest
		{".vscode/mcp.json", `{"servers": {}, "mcpServers": {"a": {"command": FIXTURE}}}`, "warning structure"},
		{".vscode/mcp.json", `{"mcpServers": {"a": {"command": FIXTURE}}}`, "error structure"},
	} {
		runCheck(t, findings(c.want), "check", saveIn(t, t.TempDir(), c.name, c.text))
	}
}

func TestCheckWithNoArgumentFindsTheFiles(t *testing.T) {
	t.Parallel()
	home, project := t.TempDir(), t.TempDir()
	inside := filepath.Dir(saveIn(t, project, "src/main.go", ""))
	saveIn(t, project, ".git/HEAD", "")
	check := func() (kit.JSON, int) {
		cmd := kit.Command(t, append(atHome(home), "check", "--json")...)
		cmd.Dir = inside
		p := kit.Launch(t, cmd)
		status := p.Wait()
		return kit.JSON(p.Stdout()), status
	}
	saveIn(t, home, ".gemini/settings.json", `{"ui": {"theme": "dark"}}`)
	report, status := check()
	kit.Equal(t, "status", status, 0)
	kit.Equal(t, "finding", report.Get("findings", 0, "code").Str(), "no-servers")

	want := map[string]string{
		saveIn(t, project, ".mcp.json", `{"mcpServers": {"a": {"command": FIXTURE}}}`):                   "Claude Code: a",
		saveIn(t, home, ".codex/config.toml", "[mcp_servers.b]\ncommand = 'no-such-program'"):            "Codex: b",
		saveIn(t, home, ".config/zed/settings.json", `{"context_servers": {"c": {"command": FIXTURE}}}`): "Zed: c",
		saveIn(t, home, "Packages/Claude_1/LocalCache/Roaming/Claude/claude_desktop_config.json",
			`{"mcpServers": {"d": {"command": FIXTURE}}}`): "Claude Desktop: d",
	}
	saveIn(t, home, ".cursor/mcp.json", `{"mcpServers": `)
	report, status = check()
	kit.Equal(t, "status", status, 1)
	for path, servers := range want {
		kit.Equal(t, path, report.Get("facts", path).Str(), servers)
	}
	var codes []string
	for _, f := range report.Get("findings").Items() {
		codes = append(codes, f.Get("code").Str())
	}
	kit.Equal(t, "findings", fmt.Sprint(codes), "[syntax command-not-found]")
}

func TestCheckParsesEntriesForTheBridgeItself(t *testing.T) {
	t.Parallel()
	const url = `"https://x.example/mcp"`
	audit := filepath.Join(t.TempDir(), "audit.jsonl")
	for name, c := range map[string]struct{ args, env, want, says string }{
		"works":                 {`"connect", ` + url + `, "--audit", ` + kit.Quote(audit), "", "", ""},
		"its own variable":      {`"connect", ` + url + `, "--header", "Authorization:${AUTH}"`, `"AUTH": "${env:PATH}"`, "", ""},
		"asked of the user":     {`"connect", "${input:url}", "-H", "X-Key: ${input:url}"`, "", "note not-served,note not-served,warning key-in-arguments", ""},
		"not set here":          {`"connect", ` + url + `, "--timeout", "${env:UNSET_}"`, "", "warning unset-variable", ""},
		"a local server":        {`"connect", "--read-only", "--", FIXTURE, "--port", "1"`, "", "", ""},
		"a missing server":      {`"connect", "--", "absent"`, `"PATH": "/hunter2"`, "error own-entry", `program "absent"`},
		"a relative server":     {`"connect", "--", "bin/absent"`, "", "", ""},
		"no connect":            {url, "", "error own-entry", "mcp-bridge connect URL"},
		"no arguments":          {"", "", "error own-entry", "no command"},
		"another's flag":        {`"connect", ` + url + `, "--transport", "http-only"`, "", "error own-entry", "unknown flag --transport"},
		"a split header":        {`"connect", ` + url + `, "--header", "X-Key:", "hunter2"`, "", "error own-entry", "has no value"},
		"a split, unset header": {`"connect", ` + url + `, "-H", "Authorization:", "Bearer", "${env:UNSET_}"`, "", "warning unset-variable,warning key-in-arguments,error own-entry", "has no value"},
		"an empty variable":     {`"connect", ` + url + `, "--header", "X-Key:${AUTH}"`, `"AUTH": ""`, "error own-entry", `"AUTH"`},
		"one string":            {`"connect https://x.example/hunter2"`, "", "error own-entry", "mcp-bridge connect URL"},
		"a key for a command":   {`"hunter2"`, "", "error own-entry", "unknown command"},
		"a missing file":        {`"connect", ` + url + `, "--ca-file", "absent.pem"`, "", "error own-entry", "absent.pem"},
		"serve":                 {`"serve", "--", FIXTURE`, "", "error own-entry", "serve does not speak MCP on stdio"},
		"help":                  {`"connect", "--help"`, "", "error own-entry", "print its help"},
	} {
		t.Run(name, func(t *testing.T) {
			path := saveIn(t, t.TempDir(), ".vscode/mcp.json", fmt.Sprintf(
				`{"inputs": [{"id": "url"}], "servers": {"s": {"command": %q, "args": [%s], "env": {%s}}}}`, kit.Binary(t), c.args, c.env))
			kit.Holds(t, strings.ReplaceAll(string(runCheck(t, findings(c.want), "check", path)), `\"`, `"`), c.says)
		})
	}
	if _, err := os.Stat(audit); err == nil {
		t.Error("checking an entry opened its audit log")
	}
}

// Claude Desktop would not pass the variable on, so that it is set here does not help.
func TestCheckParsesAnEntryInItsClientsEnvironment(t *testing.T) {
	t.Parallel()
	text := fmt.Sprintf(`{"mcpServers": {"s": {"command": %q, "args": ["connect", "https://x.example", "-H", "X-Key:${KEY}"]}}}`, kit.Binary(t))
	runCheck(t, findings("warning variable-syntax,error own-entry"), "KEY=k", "check", saveIn(t, t.TempDir(), "claude_desktop_config.json", text))
	runCheck(t, findings("warning key-in-arguments"), "KEY=k", "check", saveIn(t, t.TempDir(), ".mcp.json", text))
}

func TestCheckPrintsNoWrittenValue(t *testing.T) {
	t.Parallel()
	const env = `{"PRODUCT": "hunter2", "DB": "Server=db;Uid=me;Pw=hunter2", "NODE_EXTRA_CA_CERTS": "/hunter2.pem", "A": "${env:PATH}-hunter2"}`
	for address, shown := range map[string]string{
		"https://x.example/api/ab-hunter2-cd/v1/mcp":             "https://x.example/api/<secret>/v1/mcp",
		"https://x.example/correct-horse-battery/sse":            "https://x.example/<secret>/sse",
		"https://x.example/mcp?code=hunter2&a=${env:PATH}":       "https://x.example/mcp?code=<secret>&a=${env:PATH}",
		"https://x.example?hunter2==#hunter2":                    "https://x.example?<secret>#<secret>",
		"https://hunter2:${env:PATH}@x.example:8443/a;b=hunter2": "https://<secret>@x.example:8443/<secret>",
	} {
		for name, entry := range map[string]string{
			"claude_desktop_config.json": fmt.Sprintf(`{"url": %q, "env": %s}`, address, env),
			".cursor/mcp.json":           fmt.Sprintf(`{"command": FIXTURE, "args": ["mcp-remote", %q, "--authorize-param", "hint=hunter2"], "env": %s}`, address, env),
		} {
			stdout, stderr, _ := kit.Run(t, "check", saveIn(t, t.TempDir(), name, `{"mcpServers": {"s": `+entry+`}}`))
			kit.Holds(t, stdout, `"`+shown+`"`, `"PRODUCT": "<secret>"`)
			kit.Lacks(t, stdout+stderr, checkSecret, "horse")
		}
	}
	gone := kit.StartRemote(t)
	gone.Kill()
	runCheck(t, []string{"error no-answer"}, "check", gone.URL+"/ab-hunter2-cd?code=hunter2")
}

func TestCheckOffersConnectForMCPProxy(t *testing.T) {
	t.Parallel()
	bin := t.TempDir()
	saveIn(t, bin, "uvx", "")
	saveIn(t, bin, "uvx.exe", "")
	check := func(want, args string) kit.JSON {
		path := saveIn(t, t.TempDir(), ".mcp.json", `{"mcpServers": {"s": {"command": "uvx", "args": [`+args+`]}}}`)
		return runCheck(t, findings(want), "PATH="+bin, "check", path)
	}
	detail := check("note other-bridge", `"mcp-proxy", "https://x.example/sse"`).Get("findings", 0, "detail").Str()
	if args := strings.Fields(string(kit.JSON("{"+detail+"}").Get("s", "args"))); !slices.Equal(args, []string{"[", `"connect",`, `"https://x.example/sse"`, "]"}) {
		t.Errorf("got %s", detail)
	}
	check("", `"mcp-proxy", "--port", "8080", "--", "fetcher", "https://x.example"`) // it serves a command
}
