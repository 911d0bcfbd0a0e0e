package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"mcp-bridge/testdata/kit"
)

// endpointOf returns a serve --config as the clients of one of its servers see it.
func endpointOf(s *kit.Server, name string) *kit.Server {
	return &kit.Server{Process: s.Process, HTTP: s.HTTP, URL: "http://" + strings.Split(s.URL, "/")[2] + "/" + name + "/mcp"}
}

func TestServeConfig(t *testing.T) {
	t.Parallel()
	journal, unused := kit.NewJournal(t), kit.NewJournal(t)
	path := saveConfig(t, ".vscode/mcp.json", fmt.Sprintf("\uFEFF"+`{"servers": { // mine
		"one": {"command": %[1]q, "args": ["-journal", %[2]q], "cwd": ".vscode", "env": {"WORD": "${env:GIVEN}, b"}},
		"a {b}/c": {"command": %[1]q, "args": ["-era", "legacy"]},
		"unused": {"command": %[1]q, "args": ["-journal", %[3]q]},
		"missing": {"command": "no-such-program"},
		"exits": {"command": %[1]q, "args": ["-no-such-flag"]},
		"unset": {"command": %[1]q, "env": {"KEY": "${env:UNSET_}"}},
		"mistyped": {"command": %[1]q, "args": "a b"},
		"sandboxed": {"command": %[1]q, "sandboxEnabled": true},
		"..": {"command": %[1]q},
		"off": {"command": %[1]q, "disabled": true},
		"remote": {"type": "http", "url": "https://x.example/mcp"},
	}}`, kit.Fixture(t), journal.Path, unused.Path))
	s := kit.Serve(t, "GIVEN=a", "--translate", "--config", path, "--pin-tools", filepath.Join(t.TempDir(), "pins.json"))

	for name, want := range map[string]string{
		"missing": "not found in PATH", "exits": "exit status 2", "unset": "UNSET_ is not set", "mistyped": "not a list", "sandboxed": "sandboxEnabled",
	} {
		modern, legacy := endpointOf(s, name).Dial(kit.Modern), endpointOf(s, name).Dial(kit.Legacy)
		for _, got := range []kit.JSON{modern.Tool("say", "{}"), legacy.Call("initialize", legacy.InitializeParams())} {
			if !strings.Contains(got.Problem(), want) || got.Code() == kit.NoAnswer {
				t.Errorf("%s: got %v, want %q", name, got, want)
			}
		}
	}
	if len(journal.Events("start")) > 0 {
		t.Error("a server started before its first use")
	}
	for _, era := range kit.Eras {
		info := endpointOf(s, "one").Dial(era).Open().Tool("info", "{}")
		env := string(info.Structured("env"))
		if filepath.Base(info.Structured("dir").Str()) != ".vscode" || !strings.Contains(env, `"WORD=a, b"`) || strings.Contains(env, kit.Token) {
			t.Errorf("%s: got %v", era, info)
		}
		info = endpointOf(s, "a%20%7Bb%7D%2Fc").Dial(era).Open().Tool("info", "{}")
		if info.Structured("modern") != "false" || strings.Contains(string(info), "WORD=a") {
			t.Errorf("%s: the second server gave %v", era, info)
		}
	}
	c := s.Dial(kit.Modern)
	list := c.Request("1", "tools/list", "{}")
	for _, name := range []string{"off", "remote", "absent"} {
		if reply := endpointOf(s, name).Post(c, list); reply.Status != http.StatusNotFound {
			t.Errorf("%s: status %d", name, reply.Status)
		}
	}
	if reply := endpointOf(s, "unused").Post(c, list, "Authorization", ""); reply.Status != http.StatusUnauthorized {
		t.Errorf("without the token: status %d", reply.Status)
	}
	if status := s.Stop(); status != 0 || len(unused.Events("start")) > 0 || len(journal.Events("eof")) != len(journal.Events("start")) {
		t.Errorf("status %d; a server started unused, or was not stopped", status)
	}
}

func TestServeConfigRefusesWhatItCannotUse(t *testing.T) {
	t.Parallel()
	for want, args := range map[string][]string{
		"a.json:1:16: bad JSON": {kit.File(t, "a.json", `{"mcpServers": x}`)},
		"no stdio server":       {kit.File(t, "a.json", `{"mcpServers": {"r": {"url": "https://x.example"}}}`)},
		"absent.json":           {filepath.Join(t.TempDir(), "absent.json")},
		"not both":              {os.DevNull, "--", "cat"},
		"such as /long/gone":    {kit.File(t, ".claude.json", `{"projects": {"/long/gone": {"mcpServers": {"s": {"command": "x"}}}}}`)},
		"serve --config looks":  {kit.File(t, "a.json", `{"mcp-servers": {"s": {"command": "x"}}}`)},
	} {
		_, stderr, status := kit.Run(t, append([]string{"serve", "--port", "0", "--config"}, args...)...)
		if status == 0 || !strings.Contains(stderr, want) || !strings.Contains(stderr, "\nhint: ") {
			t.Errorf("status %d, want %q in %s", status, want, stderr)
		}
	}
}

// A seen is what a served fixture reports of how it was started.
type seen struct {
	args []string
	dir  string
	env  map[string]string
}

func seenBy(t *testing.T, s *kit.Server, name string) seen {
	t.Helper()
	info := endpointOf(s, name).Dial(kit.Legacy).Open().Tool("info", "{}")
	kit.Succeeded(t, info)
	got := seen{dir: info.Structured("dir").Str(), env: map[string]string{}}
	for _, arg := range info.Structured("args").Items() {
		got.args = append(got.args, arg.Str())
	}
	for _, variable := range info.Structured("env").Items() {
		name, value, _ := strings.Cut(variable.Str(), "=")
		got.env[name] = value
	}
	return got
}

// realFolder is a new folder, spelt as a process in it would report it.
func realFolder(t *testing.T) string {
	folder, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return folder
}

func refusalOf(s *kit.Server, name string) kit.JSON {
	c := endpointOf(s, name).Dial(kit.Legacy)
	return c.Call("initialize", c.InitializeParams())
}

func TestServeConfigHonoursToolRestrictions(t *testing.T) {
	t.Parallel()
	tools := kit.File(t, "tools.json", `[{"name":"read","inputSchema":{}},{"name":"db.drop","inputSchema":{}},{"name":"store","inputSchema":{}}]`)
	args := `"-tools", ` + kit.Quote(tools)
	fill := strings.NewReplacer("RUN", `"command": FIXTURE, "args": [`+args+`]`, "ARGS", args)
	const gemini, local = ".gemini/settings.json", `"mcp": {"s": {"type": "local", "command": [FIXTURE, ARGS]}}`
	for name, c := range map[string]struct{ file, text, flags, want string }{
		"excludeTools":          {gemini, `{"mcpServers": {"s": {RUN, "excludeTools": ["store"]}}}`, "", "read db.drop"},
		"includeTools":          {gemini, `{"mcpServers": {"s": {RUN, "includeTools": ["read(a)", "store", "db*"], "excludeTools": ["store"]}}}`, "", "read"},
		"an empty list":         {gemini, `{"mcpServers": {"s": {RUN, "includeTools": []}}}`, "", ""},
		"beside a flag":         {gemini, `{"mcpServers": {"s": {RUN, "includeTools": ["read", "store"]}}}`, "--allow-tool read --allow-tool db*", "read"},
		"another server's":      {gemini, `{"mcpServers": {"t": {RUN, "includeTools": []}, "s": {RUN}}}`, "", "read db.drop store"},
		"outside the entry":     {gemini, `{"tools": {"exclude": ["mcp_s_store", "mcp_t_read", "db.drop"]}, "mcpServers": {"s": {RUN}}}`, "", "read"},
		"Codex":                 {".codex/config.toml", "[mcp_servers.s]\ncommand = FIXTURE\nargs = [ARGS]\nenabled_tools = ['read', 'store']\ndisabled_tools = ['store']", "", "read"},
		"Roo Code":              {".roo/mcp.json", `{"mcpServers": {"s": {RUN, "disabledTools": ["read"]}}}`, "", "db.drop store"},
		"Copilot CLI":           {".github/mcp.json", `{"mcpServers": {"s": {RUN, "tools": ["read"]}}}`, "", "read"},
		"opencode's tools":      {"opencode.json", `{"tools": {"s_db_*": false, "*_st?re": false, "read": false}, ` + local + `}`, "", "read"},
		"opencode's last rule":  {"opencode.json", `{"permission": {"*": "deny", "s_store": "ask", "t_*": "allow"}, ` + local + `}`, "", "store"},
		"opencode denies all":   {"opencode.json", `{"permission": "deny", ` + local + `}`, "", ""},
		"opencode asks":         {"opencode.json", `{"permission": "ask", ` + local + `}`, "", "read db.drop store"},
		"opencode's two tables": {"opencode.json", `{"tools": {"*": true, "s_store": false}, "permission": "ask", ` + local + `}`, "", "read db.drop"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := endpointOf(kit.Serve(t, append(strings.Fields(c.flags), "--config", saveIn(t, t.TempDir(), c.file, fill.Replace(c.text)))...), "s")
			for _, era := range kit.Eras {
				client := s.Dial(era).Open()
				var listed, ran []string
				for _, tool := range kit.Succeeded(t, client.Call("tools/list", "{}")).Get("tools").Items() {
					listed = append(listed, tool.Get("name").Str())
				}
				for _, tool := range []string{"read", "db.drop", "store"} {
					if client.Tool(tool, "{}").Problem() == "" {
						ran = append(ran, tool)
					}
				}
				kit.Equal(t, "listed", strings.Join(listed, " "), c.want)
				kit.Equal(t, "ran", strings.Join(ran, " "), c.want)
			}
		})
	}
}

func TestServeConfigRunsNoEntryWithAKeyThatItDoesNotKnow(t *testing.T) {
	t.Parallel()
	s := kit.Serve(t, "--config", saveIn(t, t.TempDir(), ".gemini/settings.json", `{"mcp": {"excluded": ["excluded"]}, "mcpServers": {
		"harmless": {"command": FIXTURE, "description": "mine", "timeout": 5000, "trust": true},
		"new": {"command": FIXTURE, "network": false},
		"foreign": {"command": FIXTURE, "disabledTools": ["say"]},
		"excluded": {"command": FIXTURE}}}`))
	kit.Failed(t, refusalOf(s, "new"), "network")
	kit.Failed(t, refusalOf(s, "foreign"), "disabledTools", "excludeTools")
	kit.Holds(t, s.Stderr(), "network", "disabledTools")
	seenBy(t, s, "harmless")
	c := s.Dial(kit.Modern)
	kit.Equal(t, "status", endpointOf(s, "excluded").Post(c, c.Request("1", "tools/list", "{}")).Status, http.StatusNotFound)
}

func TestServeConfigPassesOnlyWhatTheClientWould(t *testing.T) {
	t.Parallel()
	const plain, codex = `{"mcpServers": {"s": {"command": FIXTURE}}}`, "[mcp_servers.s]\ncommand = FIXTURE\nenv_vars = ['MY_KEY', 'UNSET_']"
	for name, c := range map[string]struct{ file, text, flags, want string }{
		"Codex":                  {".codex/config.toml", codex, "", "MY_KEY"},
		"Codex with --clean-env": {".codex/config.toml", codex, "--clean-env", "MY_KEY"},
		"Claude Desktop":         {"claude_desktop_config.json", plain, "", ""},
		"with --env":             {"claude_desktop_config.json", plain, "--env PLAIN=x", "PLAIN"},
		"an unknown client":      {"servers.json", `{"mcpServers": {"s": {"command": FIXTURE, "env": {"MY_KEY": "${MY_KEY}"}}}}`, "", "MY_KEY"},
		"a guessed client":       {"servers.json", `{"servers": {"s": {"command": FIXTURE}}}`, "", ""},
		"Gemini CLI":             {".gemini/settings.json", plain, "", "PLAIN"},
		"Gemini CLI's own lists": {".gemini/settings.json", kit.With(plain, `"security": {"environmentVariableRedaction": {"blocked": ["plain"], "allowed": ["MY_KEY"]}}`), "", "MY_KEY"},
		"Claude Code":            {".mcp.json", plain, "", "MY_KEY OTHER_KEY PLAIN WITH_LOGIN"},
		"Claude Code, cleaned":   {".mcp.json", plain, "--clean-env", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			args := append(strings.Fields("MY_KEY=1 OTHER_KEY=2 PLAIN=3 WITH_LOGIN=https://me:pw@x.example "+c.flags), "--config", saveIn(t, t.TempDir(), c.file, c.text))
			env := seenBy(t, kit.Serve(t, args...), "s").env
			got := slices.DeleteFunc(strings.Fields("MY_KEY OTHER_KEY PLAIN WITH_LOGIN UNSET_ MCP_BRIDGE_TOKEN"), func(name string) bool {
				_, has := env[name]
				return !has
			})
			kit.Equal(t, "variables", strings.Join(got, " "), c.want)
			kit.Holds(t, env["PATH"], os.Getenv("PATH"))
		})
	}
}

func TestServeConfigAndCheckAgreeOnVSCode(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" {
		t.Skip("needs sh")
	}
	home, project := t.TempDir(), realFolder(t)
	saveIn(t, project, "run.sh", "#!/bin/sh\nexec FIXTURE \"$@\"\n")
	path := saveIn(t, project, ".vscode/mcp.json", `{"servers": {
		"relative": {"command": "./run.sh", "args": ["."]},
		"editor": {"command": "sh", "args": ["run.sh", "~/notes", "a~"], "env": {"GONE": null, "PATH": "/opt/more"}}}}`)
	variables := append(atHome(home), "GONE=1", "KEPT=1")
	runCheck(t, nil, append(variables, "check", path)...)
	s := kit.Serve(t, append(variables, "--config", path)...)
	kit.Equal(t, "folder", seenBy(t, s, "relative").dir, project)
	got := seenBy(t, s, "editor")
	kit.Equal(t, "arguments", fmt.Sprint(got.args), fmt.Sprint([]string{home + "/notes", "a~"}))
	kit.Holds(t, got.env["PATH"], os.Getenv("PATH")+":/opt/more")
	if _, has := got.env["GONE"]; has || got.env["KEPT"] != "1" {
		t.Errorf("got %v", got.env)
	}

	// The script is in the folder that both are started in, and not in this project.
	other := saveIn(t, t.TempDir(), ".vscode/mcp.json", `{"servers": {"s": {"command": "./run.sh"}}}`)
	for _, args := range [][]string{{"check", other}, {"serve", "--port", "0", "--config", other}} {
		cmd := kit.Command(t, args...)
		cmd.Dir = project
		p := kit.Launch(t, cmd)
		kit.Eventually(t, args[0]+" to miss the script", func() bool {
			return strings.Contains(p.Stdout(), "no program at") || strings.Contains(p.Stderr(), "cannot start")
		})
	}
}

func TestServeConfigTakesNoHomeForAProject(t *testing.T) {
	t.Parallel()
	home, project := t.TempDir(), realFolder(t)
	for _, name := range []string{".cursor/mcp.json", "servers.json"} {
		path := saveIn(t, home, name, `{"mcpServers": {"s": {"command": FIXTURE, "args": ["${workspaceFolder}"]}}}`)
		kit.Failed(t, refusalOf(kit.Serve(t, append(atHome(home), "--config", path)...), "s"), "no project", "--dir")
		got := seenBy(t, kit.Serve(t, append(atHome(home), "--config", path, "--dir", project)...), "s")
		kit.Equal(t, "argument and folder", fmt.Sprint(got.args, got.dir), fmt.Sprint([]string{project}, project))
		runCheck(t, []string{"note not-served"}, append(atHome(home), "check", path)...)
		runCheck(t, nil, append(atHome(home), "check", path, "--dir", project)...)
	}
}

func TestServeConfigReadsClaudeCodesProjects(t *testing.T) {
	t.Parallel()
	home, one, two := t.TempDir(), realFolder(t), realFolder(t)
	saveIn(t, one, ".git/HEAD", "")
	inside := filepath.Dir(saveIn(t, one, "src/main.go", ""))
	path := saveIn(t, home, ".claude.json", fmt.Sprintf(`{"numStartups": 3,
		"mcpServers": {"both": {"command": FIXTURE, "args": ["user"]}, "off": {"command": FIXTURE}},
		"projects": {
			%q: {"disabledMcpServers": ["off"], "mcpServers": {"both": {"type": "stdio", "command": FIXTURE, "args": ["one"], "env": {}}}},
			%q: {"mcpServers": {"two": {"type": "stdio", "command": FIXTURE}}},
			"/long/gone": {"mcpServers": {"old": {"command": "./gone"}}}}}`, one, two))
	kit.Equal(t, "servers", runCheck(t, nil, "check", path).Get("facts", "servers").Str(), "both, off, both, two, old")

	s := kit.Serve(t, "--config", path, "--dir", inside)
	got := seenBy(t, s, "both")
	kit.Equal(t, "argument and folder", fmt.Sprint(got.args, got.dir), fmt.Sprint([]string{"one"}, inside))
	c := s.Dial(kit.Modern)
	for _, name := range []string{"off", "two"} {
		kit.Equal(t, name, endpointOf(s, name).Post(c, c.Request("1", "tools/list", "{}")).Status, http.StatusNotFound)
	}
	s = kit.Serve(t, "--config", path, "--dir", two)
	kit.Equal(t, "argument", fmt.Sprint(seenBy(t, s, "both").args), "[user]")
	kit.Equal(t, "folder", seenBy(t, s, "two").dir, two)
}

func TestServeConfigRunsEachClientsFile(t *testing.T) {
	t.Parallel()
	for _, c := range workingFiles {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			project := realFolder(t)
			got := seenBy(t, kit.Serve(t, "KEY=k", "--config", saveIn(t, project, c.name, c.text)), "a")
			switch c.name {
			case "plugin/.mcp.json":
				kit.Equal(t, "argument", strings.Join(got.args, " "), filepath.Join(project, "plugin")+"/x")
			case "opencode.json", ".kiro/settings/mcp.json":
				kit.Equal(t, "key and folder", got.env["API_KEY"]+" "+got.dir, "k "+project)
			}
		})
	}
}

func TestSystemdRecipeGivesAServerOnlyItsOwnKey(t *testing.T) {
	t.Parallel()
	text := strings.Replace(kit.BlockAfter(t, "docs/deployment.md", "Create the user with"), `"/usr/local/bin/search-server"`, "FIXTURE", 1)
	env := seenBy(t, kit.Serve(t, "SEARCH_API_KEY=mine", "OTHER_API_KEY=theirs", "--config", saveIn(t, t.TempDir(), "servers.json", text)), "search").env
	kit.Equal(t, "keys", env["SEARCH_API_KEY"]+env["OTHER_API_KEY"], "mine")
}
