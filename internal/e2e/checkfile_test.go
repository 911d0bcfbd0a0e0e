package e2e

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"mcp-bridge/testdata/authmock"
	"mcp-bridge/testdata/kit"
)

// checkSecret is planted wherever a secret may stand.
const checkSecret = "hunter2"

// findings splits a list such as "error syntax,warning secret".
func findings(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
}

// runCheck runs check in both formats, and returns the JSON report. It fails the test unless the
// findings are exactly want, each as "severity code", with an exit status to match.
func runCheck(t *testing.T, want []string, args ...string) kit.JSON {
	t.Helper()
	at := slices.IndexFunc(args, func(arg string) bool { return arg == "check" }) + 1
	stdout, stderr, status := kit.Run(t, slices.Insert(slices.Clone(args), at, "--json")...)
	report := kit.JSON(stdout)
	text, textErr, textStatus := kit.Run(t, args...)
	var got []string
	for _, f := range report.Get("findings").Items() {
		got = append(got, f.Get("severity").Str()+" "+f.Get("code").Str())
		if f.Get("place").Str() == "" || f.Get("cause").Str() == "" || f.Get("fix").Str() == "" {
			t.Errorf("a finding lacks its place, cause or fix: %s", f)
		}
	}
	wantStatus := 0
	if slices.ContainsFunc(want, func(f string) bool { return strings.HasPrefix(f, "error") }) {
		wantStatus = 1
	}
	if !slices.Equal(got, want) || status != wantStatus || textStatus != wantStatus || report.Get("ok") != kit.JSON(fmt.Sprint(status == 0)) {
		t.Errorf("got %q and status %d, want %q\n%s%s", got, status, want, text, textErr)
	}
	if all := stdout + stderr + text + textErr; strings.Contains(all, checkSecret) || strings.ContainsAny(text, "\x1b\u200b\u202e") {
		t.Errorf("the output holds a secret or a hidden character:\n%q", all)
	}
	return report
}

func TestCheckFileFindsEachFault(t *testing.T) {
	t.Parallel()
	const (
		code, desktop  = ".mcp.json", "claude_desktop_config.json"
		cursor, vscode = ".cursor/mcp.json", ".vscode/mcp.json"
	)
	for name, c := range map[string]struct{ file, entry, want string }{
		"bad syntax":                      {code, `{"command": hunter2}`, "error syntax"},
		"comment":                         {code, `{"command": PROGRAM} // mine` + "\n", "warning strict-json"},
		"comment in an editor":            {vscode, `{"command": PROGRAM,} // mine` + "\n", ""},
		"name twice":                      {code, `{"command": PROGRAM}, "s": {"command": PROGRAM}`, "warning structure"},
		"outside the section":             {code, `{"command": PROGRAM}}, "t": {"command": PROGRAM`, "error structure"},
		"no type":                         {code, `{"url": "https://x.example/mcp"}`, "error remote-type"},
		"no type in VS Code":              {vscode, `{"url": "https://x.example/mcp"}`, ""},
		"another's type":                  {".roo/mcp.json", `{"type": "http", "url": "https://x.example/mcp"}`, "error remote-type"},
		"a key with no effect":            {code, `{"command": PROGRAM, "cwd": "absent"}`, "warning unknown-key"},
		"a key that serve refuses":        {code, `{"command": PROGRAM, "network": false}`, "note not-served"},
		"arguments that Cursor may split": {cursor, `{"command": "npx -y server hunter2"}`, "warning unsplit-arguments"},
		"a variable that Gemini drops":    {".gemini/settings.json", `{"command": PROGRAM, "env": {"PYTHONPATH": "src"}}`, "warning unknown-key"},
		"no type in Cursor":               {cursor, `{"url": "https://x.example/mcp"}`, ""},
		"no scheme":                       {cursor, `{"url": "x.example/mcp"}`, "error bad-url"},
		"remote in Desktop":               {desktop, `{"type": "http", "url": "https://x.example/mcp"}`, "error needs-bridge"},
		"sse":                             {code, `{"type": "sse", "url": "https://x.example/sse"}`, "warning deprecated-sse"},
		"not on the PATH":                 {code, `{"command": "no-such-program"}`, "error command-not-found"},
		"not on its own PATH":             {code, `{"command": "go", "env": {"PATH": "/nowhere"}}`, "error command-not-found"},
		"tilde":                           {code, `{"command": "~/bin/server"}`, "error command-not-found"},
		"escape in a command":             {code, `{"command": "\u001b[2J"}`, "error command-not-found"},
		"no folder":                       {vscode, `{"command": PROGRAM, "cwd": "absent"}`, "error missing-path"},
		"disabled":                        {cursor, `{"command": "no-such-program", "disabled": true}`, ""},
		"disabled, in quotes":             {cursor, `{"command": PROGRAM, "disabled": "true"}`, "warning entry"},
		"syntax that Kiro may know":       {".kiro/settings/mcp.json", `{"command": PROGRAM, "env": {"A": "${env:PATH}"}}`, ""},
		"unset":                           {code, `{"command": PROGRAM, "env": {"KEY": "${UNSET_}", "A": "${UNSET_:-1}"}}`, "warning unset-variable"},
		"undeclared input":                {vscode, `{"command": PROGRAM, "env": {"KEY": "${input:key}"}}`, "warning unset-variable"},
		"another's syntax":                {cursor, `{"command": PROGRAM, "env": {"A": "${PATH}"}}`, "warning variable-syntax"},
		"a default in another's syntax":   {code, `{"command": PROGRAM, "env": {"A": "${B:hunter2}"}}`, "warning variable-syntax"},
		"variable in Desktop":             {desktop, `{"command": PROGRAM, "env": {"A": "${PATH}"}}`, "warning variable-syntax"},
		"arguments in command":            {code, `{"command": "npx -y server hunter2"}`, "error unsplit-arguments"},
		"flag with its value":             {code, `{"command": PROGRAM, "args": ["--token hunter2"]}`, "error unsplit-arguments"},
		"spaces that belong":              {code, `{"command": PROGRAM, "args": ["/My Files", "--name", "a b", "--x=a b"]}`, ""},
		"args as a string":                {code, `{"command": PROGRAM, "args": "a b"}`, "error entry"},
		"number in env":                   {code, `{"command": PROGRAM, "env": {"PORT": 80}}`, "error entry"},
		"misspelt key":                    {code, `{"command": PROGRAM, "arguments": []}`, "warning unknown-key"},
		"env as a list":                   {code, `{"command": PROGRAM, "env": ["KEY=hunter2"]}`, "error entry"},
		"URL as a command":                {code, `{"command": "https://x.example/hunter2"}`, "error entry"},
		"command and URL":                 {".roo/mcp.json", `{"command": PROGRAM, "url": "https://x.example"}`, "error entry"},
		"command and URL in Cursor":       {cursor, `{"command": PROGRAM, "url": "https://x.example"}`, "warning entry"},
		"unset in a command":              {code, `{"command": "${UNSET_}/server"}`, "warning unset-variable"},
		"supergateway as a server":        {code, `{"command": PROGRAM, "args": ["supergateway", "--stdio", "server hunter2"]}`, "error other-bridge"},
		"secret in env":                   {code, `{"command": PROGRAM, "env": {"GITHUB_TOKEN": "hunter2"}}`, "warning secret"},
		"secret after a flag":             {code, `{"command": PROGRAM, "args": ["--api-key", "hunter2"]}`, "warning secret"},
		"secret in an argument":           {code, `{"command": PROGRAM, "args": ["postgres://me:hunter2@db/x"]}`, "warning secret"},
		"secret by its shape":             {code, `{"command": PROGRAM, "env": {"X": "ghp_hunter2hunter2hunter2"}}`, "warning secret"},
		"no secret":                       {code, `{"command": PROGRAM, "env": {"MAX_TOKENS": "5", "SSH_KEY": "~/.ssh/id", "AUTH": "true"}}`, ""},
		"secrets that only might be": {desktop, `{"url": "https://hunter2@x.example", "env": {"GITHUB_TOKEN_2": "hunter2", "PGPASSWORD": "/hunter2"}}`,
			"error needs-bridge"},
		"secret beside a variable": {code, `{"type": "sse", "url": "https://x.example", "headers": {"Cookie": "a=${PATH}; b=hunter2"}}`,
			"warning secret,warning deprecated-sse"},
		"secret of an OAuth client": {cursor, `{"url": "https://x.example", "auth": {"CLIENT_ID": "a", "CLIENT_SECRET": "hunter2"}}`, "warning secret"},
		"empty default":             {code, `{"command": PROGRAM, "env": {"API_KEY": "${API_KEY:-}"}}`, ""},
		"secret as a default": {code, `{"type": "sse", "url": "https://x.example", "headers": {"Authorization": "Bearer ${T:-hunter2}"}}`,
			"warning secret,warning deprecated-sse"},
		"secrets in a remote": {desktop, `{"url": "https://x.example/s/hunter2hunter2hunter2hunter2/mcp?api_key=hunter2", "headers": {"X-Odd": "hunter2"}}`,
			"warning secret,error needs-bridge"},
		"secrets in mcp-remote": {code, `{"command": PROGRAM, "args": ["mcp-remote", "https://x.example", "--header", "Authorization:", "Bearer", "hunter2", "--odd", "hunter2"]}`,
			"warning secret,note other-bridge"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			section := "mcpServers"
			if c.file == vscode {
				section = "servers"
			}
			text := fmt.Sprintf(`{%q: {"s": %s}}`, section, strings.ReplaceAll(c.entry, "PROGRAM", kit.Quote(kit.Example(t))))
			runCheck(t, findings(c.want), "check", saveConfig(t, c.file, text))
		})
	}
}

func TestCheckFileGivesThePlaceAndRunsNothing(t *testing.T) {
	t.Parallel()
	journal := kit.NewJournal(t)
	path := saveConfig(t, "config.toml", fmt.Sprintf("[mcp_servers.a]\ncommand = %q\nargs = ['-journal', %q]\n"+
		"[mcp_servers.b]\nurl = 'https://x.example'\n  bearer_token_env_var = 'UNSET_'\n", kit.Fixture(t), journal.Path))
	report := runCheck(t, []string{"warning unset-variable"}, "check", path)
	if place := report.Get("findings", 0, "place").Str(); place != path+":6:3" {
		t.Errorf("the place is %s", place)
	}
	if len(journal.Events("start")) > 0 {
		t.Error("the server was started")
	}
	runCheck(t, []string{"error structure"}, "check", saveConfig(t, "config.toml", fmt.Sprintf("[mcpServers.a]\ncommand = %q", kit.Fixture(t))))
	runCheck(t, []string{"error unreadable"}, "check", filepath.Join(t.TempDir(), "absent.json"))
	runCheck(t, []string{"warning secret"}, "check", saveConfig(t, "config.toml", "[mcp_servers.a]\nurl = 'https://x.example'\nbearer_token_env_var = 'a-hunter2'"))
}

// The entry that check prints is pasted into the file, and used.
func TestCheckFileSuggestsAnEntryThatWorks(t *testing.T) {
	served := kit.Serve(t, "--", kit.Example(t))
	t.Setenv("MCP_BRIDGE_HOME", t.TempDir())
	t.Setenv("AUTH_TOKEN", kit.Token)
	const wrap = `{"mcpServers": {%s}}`
	fill := strings.NewReplacer("URL", kit.Quote(served.URL), "NPX", kit.Quote(kit.Example(t)))
	for _, c := range []struct{ file, wrap, entry, want string }{
		{"claude_desktop_config.json", wrap, `"s": {"url": URL, "headers": {"Authorization": "Bearer hunter2"}}`, `"Authorization:${AUTHORIZATION_HEADER}"`},
		{".mcp.json", wrap, `"s": {"command": NPX, "args": ["-y", "mcp-remote@latest", URL, "--transport", "http-only",
			"--header", "Authorization: Bearer ${AUTH_TOKEN}", "--ignore-tool", "delete*", "--ipv4", "--debug"]}`, `"--deny-tool"`},
		{".cursor/mcp.json", wrap, `"s": {"command": NPX, "args": ["supergateway", "--streamableHttp", URL, "--oauth2Bearer", "hunter2"]}`, `"Bearer <secret>"`},
		{".gemini/settings.json", wrap, `"s": {"command": NPX, "args": ["mcp-proxy", "--transport", "streamablehttp", URL], "excludeTools": ["drop"],
			"env": {"API_ACCESS_TOKEN": "hunter2"}}`, `"Authorization:Bearer ${API_ACCESS_TOKEN}"`},
		{"opencode.json", `{"mcp": {%s}}`, `"s": {"type": "local", "command": [NPX, "--from", "mcp-proxy==0.8", "mcp-proxy",
			"--headers", "Authorization", "Bearer hunter2", URL]}`, `"environment"`},
		{"config.toml", "%s", "[mcp_servers.s]\ntype = 'sse'\nurl = URL\nbearer_token_env_var = 'AUTH_TOKEN'", "env_vars = ['AUTH_TOKEN']"},
		{"config.toml", "%s", "[mcp_servers.s]\ntype = 'sse'\nurl = URL\nenv_http_headers = {X-API-Key = 'AUTH_TOKEN'}", "X-API-Key:${AUTH_TOKEN}"},
	} {
		stdout, _, _ := kit.Run(t, "check", "--json", saveConfig(t, c.file, fmt.Sprintf(c.wrap, fill.Replace(c.entry))))
		findings := kit.JSON(stdout).Get("findings").Items()
		if len(findings) == 0 {
			t.Fatalf("%s: no findings", c.file)
		}
		entry := findings[len(findings)-1].Get("detail").Str()
		if !strings.Contains(entry, c.want) || strings.Contains(stdout, checkSecret) {
			t.Errorf("%s: want %s and no secret in %s", c.file, c.want, stdout)
		}
		if n := useConfig(t, saveConfig(t, c.file, fmt.Sprintf(c.wrap, strings.ReplaceAll(entry, "<secret>", kit.Token)))); n != 1 {
			t.Errorf("%s: %d entries in %s", c.file, n, entry)
		}
	}
}

// suggestionFor returns the fix for an entry that runs another bridge, and the arguments and env of its replacement.
func suggestionFor(t *testing.T, file, members string) (fix string, args, env []string) {
	t.Helper()
	stdout, _, _ := kit.Run(t, "check", "--json", saveIn(t, t.TempDir(), file, `{"mcpServers": {"s": {"command": FIXTURE, `+members+`}}}`))
	kit.Lacks(t, stdout, checkSecret, authmock.ClientSecret)
	findings := kit.JSON(stdout).Get("findings").Items()
	if len(findings) == 0 {
		t.Fatalf("no findings for %s", members)
	}
	last := findings[len(findings)-1]
	var entries map[string]struct {
		Args []string
		Env  map[string]string
	}
	if err := json.Unmarshal([]byte("{"+last.Get("detail").Str()+"}"), &entries); err != nil {
		t.Fatal(err)
	}
	for name, value := range entries["s"].Env {
		env = append(env, name+"="+value)
	}
	return last.Get("fix").Str(), entries["s"].Args, env
}

func TestCheckFileCarriesOverOrNamesEachSetting(t *testing.T) {
	t.Parallel()
	const run = `"args": ["mcp-remote", "https://x.example"`
	for _, c := range []struct{ members, flags, left string }{
		{run + `, "3334", "--static-oauth-client-metadata", "{\"scope\": \"a b\"}"]`, "--callback-port,3334,--scope,a b", ""},
		{run + `, "--static-oauth-client-info", "@/hunter2.json"]`, "", "--static-oauth-client-info"},
		{run + `, "--static-oauth-client-info", "{\"client_secret\": \"hunter2\"}"]`, "", "--static-oauth-client-info"},
		{run + `, "--header", "hunter2"]`, "", "--header"},
		{run + `], "includeTools": ["read", "db*"], "cwd": "."`, `--allow-tool,read,--allow-tool,db\*`, "cwd"},
	} {
		fix, args, env := suggestionFor(t, ".gemini/settings.json", c.members)
		_, left, _ := strings.Cut(fix, "it leaves out ")
		kit.Equal(t, "the flags for "+c.members, strings.Join(args[2:], ","), c.flags)
		kit.Equal(t, "left out of "+c.members, left, c.left)
		kit.Equal(t, "variables for "+c.members, len(env), 0)
	}
}

func TestCheckFileSuggestsAClientThatCanSignIn(t *testing.T) {
	id, secret := kit.Quote(authmock.ClientID), kit.Quote(authmock.ClientSecret)
	info := kit.Quote(`{"client_id": ` + id + `, "client_secret": ` + secret + `}`)
	for grant, args := range map[string]string{
		"authorization_code": `"mcp-remote", URL, "--static-oauth-client-info", ` + info,
		"client_credentials": `"mcp-proxy", URL, "--client-id", ` + id + `, "--client-secret", ` + secret,
	} {
		t.Run(grant, func(t *testing.T) {
			t.Parallel()
			mock := authmock.Start(t, authmock.Options{})
			_, args, env := suggestionFor(t, ".mcp.json", `"args": [`+strings.Replace(args, "URL", kit.Quote(mock.URL), 1)+`]`)
			line := slices.Concat(mock.Env(), env, []string{"login"}, args[1:])
			for i, word := range line {
				line[i] = strings.ReplaceAll(word, "<secret>", authmock.ClientSecret)
			}
			_, stderr, status := kit.Run(t, line...)
			kit.Equal(t, "status of "+stderr, status, 0)
			mock.Expect(grant, 1)
		})
	}
}

func TestCheckFileKnowsThatADesktopHasAShortPath(t *testing.T) {
	t.Parallel()
	kit.NeedLinux(t)
	program := saveIn(t, t.TempDir(), "server", "")
	path := saveConfig(t, "claude_desktop_config.json", `{"mcpServers": {"s": {"command": "server"}}}`)
	report := runCheck(t, []string{"note short-path"}, "PATH="+filepath.Dir(program), "check", path)
	kit.Holds(t, report.Get("findings", 0, "fix").Str(), program)
}

func TestCheckFileExplainsSpacesInACommand(t *testing.T) {
	t.Parallel()
	for command, want := range map[string]string{" go": "white space", "go ": "white space", "/My Files/hunter2": `My …"`} {
		path := saveConfig(t, ".mcp.json", fmt.Sprintf(`{"mcpServers": {"s": {"command": %q}}}`, command))
		kit.Holds(t, runCheck(t, []string{"error command-not-found"}, "check", path).Get("findings", 0, "cause").Str(), want)
	}
}
