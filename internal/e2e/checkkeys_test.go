package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"mcp-bridge/testdata/kit"
)

func TestCheckSuggestsNoKeyInTheArguments(t *testing.T) {
	t.Parallel()
	const remote = `"args": ["mcp-remote", "https://x.example/mcp", "--header", `
	for _, c := range []struct{ file, members, args, env string }{
		{".mcp.json", remote + `"Authorization: Bearer ${TOKEN}"]`, "Authorization:${AUTHORIZATION_HEADER}", "AUTHORIZATION_HEADER=Bearer ${TOKEN}"},
		{".mcp.json", remote + `"X-Key: ${TOKEN}"], "env": {"TOKEN": "${TOKEN}"}`, "X-Key:${X_KEY_HEADER}", "X_KEY_HEADER=${TOKEN}"},
		{".cursor/mcp.json", remote + `"X-Key: ${env:TOKEN}"]`, "X-Key:${X_KEY_HEADER}", "X_KEY_HEADER=${env:TOKEN}"},
		{".gemini/settings.json", remote + `"X-Key: $TOKEN"]`, "X-Key:${X_KEY_HEADER}", "X_KEY_HEADER=$TOKEN"},
		{".mcp.json", `"args": ["mcp-remote", "https://x.example/mcp?key=${TOKEN}"]`, "connect ${MCP_BRIDGE_URL}", "MCP_BRIDGE_URL=https://x.example/mcp?key=${TOKEN}"},
		{".mcp.json", `"args": ["mcp-remote", "https://x.example/mcp?key=hunter2"]`, "connect ${MCP_BRIDGE_URL}", "MCP_BRIDGE_URL=https://x.example/mcp?key=<secret>"},
		{".mcp.json", `"args": ["mcp-proxy", "https://x.example", "--client-id", "a", "--client-secret", "${TOKEN}"]`,
			"--client-secret ${MCP_BRIDGE_SECRET}", "MCP_BRIDGE_SECRET=${TOKEN}"},
		// In these the client leaves the variable alone, and the bridge fills it in.
		{".mcp.json", remote + `"X-Key: ${OWN}"], "env": {"OWN": "hunter2"}`, "X-Key:${OWN}", "OWN=<secret>"},
		{"claude_desktop_config.json", remote + `"X-Key: ${OWN}"], "env": {"OWN": "hunter2"}`, "X-Key:${OWN}", "OWN=<secret>"},
	} {
		_, args, env := suggestionFor(t, c.file, c.members)
		kit.Holds(t, strings.Join(args, " "), c.args)
		kit.Lacks(t, strings.Join(args, " "), "TOKEN", "<secret>")
		kit.Holds(t, strings.Join(env, "\n"), c.env)
	}
}

func TestCheckWarnsOfAKeyThatTheClientPutsInTheArguments(t *testing.T) {
	t.Parallel()
	for members, want := range map[string]string{
		`"https://x.example", "-H", "Authorization: Bearer ${SET}"]`:                        "warning key-in-arguments",
		`"https://x.example?k=${API_KEY}"]`:                                                 "warning key-in-arguments",
		`"--env", "A=${API_KEY}", "--", FIXTURE]`:                                           "warning key-in-arguments",
		`"https://x.example", "-H", "Authorization: ${OWN}"], "env": {"OWN": "${API_KEY}"}`: "",
		`"https://x.example", "-H", "X-Team: ${SET}"]`:                                      "",
		`"--clean-env", "--env", "PASSED_BY_THE_CLIENT", "--", FIXTURE]`:                    "",
		`"https://x.example", "-H", "X-Key: ${OWN}", "--env-file", ".env"]`:                 "",
		`"https://x.example", "-H", "X-Key: ${API_KEY}", "--env-file", ".env"]`:             "warning key-in-arguments",
		`"https://x.example", "-H", "X-Key: ${OWN}", "--env-file", "absent.env"]`:           "error own-entry",
	} {
		project := t.TempDir()
		saveIn(t, project, ".env", "OWN=hunter2\nAPI_KEY=hunter2")
		text := fmt.Sprintf(`{"mcpServers": {"s": {"command": %q, "args": ["connect", %s}}}`, kit.Binary(t), members)
		runCheck(t, findings(want), "SET=hunter2", "API_KEY=hunter2", "check", saveIn(t, project, ".mcp.json", text))
	}
}

func TestCheckDoesNotAdviseAVariableInAnArgument(t *testing.T) {
	t.Parallel()
	path := saveIn(t, t.TempDir(), ".mcp.json", `{"mcpServers": {"s": {"command": FIXTURE, "args": ["--api-key", "hunter2"]}}}`)
	fix := runCheck(t, findings("warning secret"), "check", path).Get("findings", 0, "fix").Str()
	kit.Holds(t, fix, "list of processes")
	kit.Lacks(t, fix, "${NAME} here")
}

func TestKeyInACommandIsNotPrinted(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"absent --key hunter2", "KEY=hunter2 absent", filepath.Join(t.TempDir(), "absent") + " --key hunter2", "absent\thunter2"} {
		quoted := kit.Quote(command)
		path := saveIn(t, t.TempDir(), ".mcp.json", `{"mcpServers": {"s": {"command": `+quoted+`, "args": ["a"]}}}`)
		own := saveIn(t, t.TempDir(), ".mcp.json", fmt.Sprintf(`{"mcpServers": {"s": {"command": %q, "args": ["connect", "--", %s, "a"]}}}`, kit.Binary(t), quoted))
		for _, args := range [][]string{{"check", path}, {"check", own}, {"check", "--", command, "a"}, {"call", "--", command, "a"}} {
			stdout, stderr, status := kit.Run(t, args...)
			kit.Equal(t, "failed", status != 0, true)
			kit.Lacks(t, stdout+stderr, checkSecret)
		}
		served := kit.Serve(t, "--config", path)
		refusal := served.Dial(kit.Modern).Call("tools/list", "{}")
		kit.Failed(t, refusal)
		kit.Lacks(t, string(refusal)+served.Stderr(), checkSecret)
	}
}

func TestCheckEscapesWhatATerminalWouldObey(t *testing.T) {
	t.Parallel()
	const name = "a\u009b2J\u202eb\U000E0041\u007f"
	tools := kit.File(t, "tools.json", `[{"name": "`+name+`", "description": "`+name+`", "inputSchema": {"type": "object"}}]`)
	config := saveIn(t, t.TempDir(), ".mcp.json", `{"mcpServers": {"`+name+`": {"command": "absent"}}}`)
	for _, target := range [][]string{{"--", kit.Fixture(t), "-tools", tools}, {config}} {
		text, _, _ := kit.Run(t, append([]string{"check"}, target...)...)
		report, _, _ := kit.Run(t, append([]string{"check", "--json"}, target...)...)
		kit.Lacks(t, text+report, "\u009b", "\u202e", "\U000E0041", "\u007f")
		facts := kit.JSON(report).Get("facts")
		kit.Holds(t, facts.Get("names").Str()+facts.Get("servers").Str(), name) // a script still reads it whole
	}
}

func TestCheckFindsPathsOnAnotherMachine(t *testing.T) {
	t.Parallel()
	bin, project := t.TempDir(), t.TempDir()
	for _, program := range []string{"node", "uv", "dotnet", "npx", "docker", "ssh"} {
		saveIn(t, bin, program, "")
		saveIn(t, bin, program+".exe", "")
	}
	script := filepath.ToSlash(saveIn(t, project, "dist/index.js", ""))
	for line, want := range map[string]string{
		"node /Users/someone-else/hunter2/index.js":           "error missing-path",
		`node C:\Users\someone-else\index.js`:                 "error missing-path",
		"node build/index.js":                                 "error missing-path",
		"node --inspect /opt/absent/index.js":                 "warning missing-path",
		"uv --directory /opt/absent run server.py":            "warning missing-path",
		"dotnet run --project=/opt/absent/App.csproj":         "warning missing-path",
		"npx -y files /home/someone-else/notes":               "warning missing-path",
		"npx -y files /path/to/notes":                         "warning missing-path",
		"BRIDGE connect -- node /opt/absent/index.js":         "error missing-path",
		"node dist/index.js --out /opt/absent/made-later.db":  "",
		"node " + script + " --project my-cloud --route /api": "",
		"node dist/index":                                     "",
		"uv --directory dist run elsewhere.py":                "",
		"npx -y chart.js https://x.example/a.js @scope/b.js":  "",
		"BRIDGE connect --dir dist -- node index.js":          "",
		"ssh host node /home/someone-else/index.js":           "",
		"docker run -i --rm image node /app/index.js -t":      "",
		"docker run --init -e A=1 --interactive image":        "",
		"docker compose run server":                           "",
		"docker run -it --rm image":                           "error container-stdio",
		"docker run --rm -e A=hunter2 -i --tty image":         "error container-stdio",
		"docker container exec -ti name server":               "error container-stdio",
		"docker run --rm image -i":                            "error container-stdio",
		"docker run -i -d image":                              "error container-stdio",
		"BRIDGE connect -- docker run -it image":              "error container-stdio",
	} {
		t.Run(line, func(t *testing.T) {
			var words []string
			for word := range strings.FieldsSeq(line) {
				words = append(words, kit.Quote(strings.Replace(word, "BRIDGE", kit.Binary(t), 1)))
			}
			text := fmt.Sprintf(`{"mcpServers": {"s": {"command": %s, "args": [%s]}}}`, words[0], strings.Join(words[1:], ", "))
			runCheck(t, findings(want), "PATH="+bin, "check", saveIn(t, project, ".mcp.json", text))
		})
	}
}

func TestPluginsAndOtherClientsAreReadByTheirOwnRules(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ client, name, text, args, dir string }{
		{"a Gemini CLI extension", "gemini-extension.json",
			`{"name": "x", "mcpServers": {"s": {"command": FIXTURE, "args": ["--", "${extensionPath}${/}a"], "cwd": "${extensionPath}/sub"}}}`, "FOLDER/a", "FOLDER/sub"},
		{"a Codex plugin", ".mcp.json", `{"mcpServers": {"s": {"command": FIXTURE, "args": ["--", "a"], "cwd": "./sub", "env_vars": ["KEY"]}}}`, "a", "FOLDER/sub"},
		{"mcporter", "mcporter.json", `{"imports": [], "mcpServers": {"s": {"command": [FIXTURE, "--", "$env:KEY"], "lifecycle": "keep-alive"},
			"r": {"baseUrl": "https://x.example/mcp", "auth": "oauth", "headers": {"Authorization": "$env:KEY"}}}}`, "k", "FOLDER"},
		{"mcporter", "mcporter.json", `{"mcpServers": {"s": {"command": "fixture -- ${KEY}", "cwd": "sub"}}}`, "k", "FOLDER/sub"},
		{"Amp", ".amp/settings.json", `{"amp.mcpServers": {"s": {"command": FIXTURE, "args": ["--", "${KEY}"], "includeTools": ["in*"]},
			"r": {"url": "https://x.example/mcp"}}}`, "k", "FOLDER"},
	} {
		t.Run(c.client, func(t *testing.T) {
			t.Parallel()
			folder, _ := filepath.EvalSymlinks(t.TempDir())
			saveIn(t, folder, "sub/file", "")
			saveIn(t, folder, ".codex-plugin/plugin.json", "{}")
			path := saveIn(t, folder, c.name, c.text)
			variables := []string{"KEY=k", "PATH=" + filepath.Dir(kit.Fixture(t))}
			kit.Equal(t, "client", runCheck(t, nil, append(variables, "check", path)...).Get("facts", "client").Str(), c.client)
			info := childInfo(t, append(variables, "--config", path)...)
			inFolder := func(text string) string { return filepath.FromSlash(strings.Replace(text, "FOLDER", folder, 1)) }
			kit.Equal(t, "argument", info.Get("args", 0).Str(), inFolder(c.args))
			kit.Equal(t, "folder", info.Get("dir").Str(), inFolder(c.dir))
		})
	}
}

func TestToolLimitsOfOtherClientsAreApplied(t *testing.T) {
	t.Parallel()
	for name, text := range map[string]string{
		"gemini-extension.json": `{"excludeTools": ["say"], "mcpServers": {"s": {"command": FIXTURE}}}`,
		"mcporter.json":         `{"mcpServers": {"s": {"command": [FIXTURE], "blockedTools": ["say"]}}}`,
		".amp/settings.json":    `{"amp.tools.disable": ["mcp__s__sa*"], "amp.mcpServers": {"s": {"command": FIXTURE}}}`,
	} {
		tools := kit.Serve(t, "--config", saveIn(t, t.TempDir(), name, text)).Dial(kit.Modern).Call("tools/list", "{}")
		kit.Holds(t, tools, `"name":"info"`)
		kit.Lacks(t, tools, `"name":"say"`)
	}
	rules := `{"amp.mcpPermissions": [{"matches": {"command": "*"}, "action": "reject"}], "amp.mcpServers": {"s": {"command": FIXTURE}}}`
	kit.Failed(t, kit.Serve(t, "--config", saveIn(t, t.TempDir(), ".amp/settings.json", rules)).Dial(kit.Modern).Call("tools/list", "{}"), "cannot enforce")
}

func TestNoAdviceRestsOnAGuessAtTheClient(t *testing.T) {
	t.Parallel()
	both := t.TempDir()
	saveIn(t, both, ".claude-plugin/plugin.json", "{}")
	saveIn(t, both, ".codex-plugin/plugin.json", "{}")
	runCheck(t, nil, "check", saveIn(t, both, ".mcp.json", `{"mcpServers": {"s": {"command": FIXTURE, "cwd": "."}}}`))

	asked := `{"settings": [{"envVar": "ASKED_"}], "mcpServers": {"s": {"command": FIXTURE, "env": {"A": "${ASKED_}"}}}}`
	runCheck(t, findings("note not-served"), "check", saveIn(t, t.TempDir(), "gemini-extension.json", asked))

	for _, c := range []struct{ text, want, fix string }{
		{`{"amp.mcpServers": {"s": {"command": FIXTURE}}}`, "", ""},
		{`{"mcpServers": {"s": {"baseUrl": "https://x.example"}}}`, "", ""},
		{`{"mcp": {"s": {"command": [FIXTURE]}}}`, "", ""}, // opencode would want a type
		{`{"context_servers": {"s": {"command": FIXTURE, "env": {"API_KEY": "hunter2"}}}}`, "warning secret", "if the client can"},
		{`{"context_servers": {"s": {"command": FIXTURE, "cwd": "."}}}`, "warning unknown-key", "for serve --config"},
		{`{"mcpServers": {"s": {"command": FIXTURE, "args": ["${pluginDir}"]}}}`, "warning unset-variable", "for serve --config"},
		{`{"tools": {"s": {"run": "x"}}}`, "warning no-servers", "for serve --config"},
	} {
		report := runCheck(t, findings(c.want), "check", saveIn(t, t.TempDir(), "other.json", c.text))
		kit.Holds(t, report.Get("findings", 0, "fix").Str(), c.fix)
		kit.Lacks(t, report.Get("findings"), "Zed")
	}
}
