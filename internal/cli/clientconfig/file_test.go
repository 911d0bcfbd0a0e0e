package clientconfig

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func read(t *testing.T, name, text string) *File {
	t.Helper()
	f, err := Read(write(t, filepath.Join(t.TempDir(), name), text))
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func TestReadsFilesAsPeopleSaveThem(t *testing.T) {
	const entry = `{"command": "run", "args": ["é", "a // b"], "env": {"K": "v"}}`
	for _, c := range []struct {
		name, text string
		client     string
		place      string
	}{
		{".mcp.json", `{"mcpServers": {"é": 1, "s": ` + entry + `}}`, "Claude Code", "1:25"},
		{"claude_desktop_config.json", "\uFEFF{\r\n\"mcpServers\": {\r\n\"s\": " + entry + "\r\n}}\r\n", "Claude Desktop", "3:1"},
		{".cursor/mcp.json", "// mine\n{\"mcpServers\": { /* one */\n\t\"s\": " + entry + ",},} // end", "Cursor", "3:2"},
		{"User/mcp.json", `{"inputs": [], "servers": {"s": ` + entry + `}}`, "VS Code", "1:28"},
		{"servers.json", `{"mcpServers": {"s": ` + entry + `}}`, "an unknown client", "1:17"},
		{"config.toml", "\uFEFFmodel = 'x'\r\n[mcp_servers.s] # one\r\ncommand = 'run'\r\nargs = ['é', 'a // b',]\r\n[mcp_servers.s.env]\r\nK = 'v'", "Codex", "2:14"},
		{"config.toml", "[mcp_servers]\n\"s\" = {command = 'run', args = ['é', 'a // b'], env.K = 'v'}", "Codex", "2:1"},
	} {
		f := read(t, c.name, c.text)
		e := f.Entries[len(f.Entries)-1]
		got := e.Resolve(Options{})
		if got.Err() != nil || !slices.Equal(got.Argv, []string{"run", "é", "a // b"}) || !slices.Contains(got.Env, "K=v") {
			t.Errorf("%s: got %q, %q, %v", c.name, got.Argv, got.Env, got.Err())
		}
		if place := e.Place(Value{}); f.Client.Name != c.client || place.String() != f.Path+":"+c.place {
			t.Errorf("%s: client %s, place %s", c.name, f.Client.Name, place)
		}
	}
}

func TestWarnsOfWhatOnlyTheClientRefuses(t *testing.T) {
	const text = "\uFEFF{\"mcpServers\": {}, /* a, */\n\"b\": [1 ,]}"
	for name, want := range map[string]string{
		".mcp.json":                  "[1:20 2:9]",
		".gemini/settings.json":      "[1:1 2:9]",
		"claude_desktop_config.json": "[1:1 1:20 2:9]",
		".cursor/mcp.json":           "[]",
	} {
		var got []string
		for _, fault := range read(t, name, text).Faults {
			got = append(got, fmt.Sprintf("%d:%d", fault.Place.Line, fault.Place.Column))
		}
		if fmt.Sprint(got) != want {
			t.Errorf("%s: got %v, want %s", name, got, want)
		}
	}
}

func TestSyntaxFaultsGiveThePlaceAndNoValue(t *testing.T) {
	for _, c := range []struct{ name, text, want string }{
		{"a.json", "{\n \"é\": \"x\" \"b\": 1}", "2:11: bad JSON: invalid character"},
		{"a.json", `{"a": hunter2}`, "1:7: bad JSON: text outside quotes"},
		{"a.json", `{"a": "C:\Users\hunter2"}`, "1:7: bad JSON: this string has a bad backslash"},
		{"a.json", `{“a”: "hunter2"}`, "1:2: bad JSON: “ is not a JSON quote"},
		{"a.json", "{\"a\": {\n", "2:1: bad JSON: the file ends too soon"},
		{"a.json", " ", "the file is empty"},
		{"a.json", "[]", "1:1: the file is not a JSON object"},
		{"a.json", "\xff\xfe{\x00}\x00", "1:1: the file is not UTF-8"},
		{"a.toml", "a = 1\nb = hunter2", "2:5: bad TOML"},
		{"a.toml", "a = 99999999999999999999hunter2", "bad TOML"},
		{"a.toml", "[a]\n[a]", "2:2: bad TOML"},
	} {
		_, err := Read(write(t, filepath.Join(t.TempDir(), c.name), c.text))
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", c.text, err, c.want)
		}
	}
}

func TestEachClientExpandsItsOwnVariables(t *testing.T) {
	t.Setenv("SET", "${userHome}")
	t.Setenv("EMPTY", "")
	const text = "${SET} ${UNSET_:-d} (${EMPTY:-d}) ${env:SET} ${workspaceFolderBasename} $SET {env:SET} {file:key}"
	const entries = `{"s": {"type": "local", "command": %s, "env": {"A": %[2]q}, "environment": {"A": %[2]q}}}`
	for name, want := range map[string]string{
		"p/.mcp.json":                  "${userHome} d () ${env:SET} ${workspaceFolderBasename} $SET {env:SET} {file:key}",
		"p/.gemini/settings.json":      "${userHome} d (d) ${env:SET} ${workspaceFolderBasename} ${userHome} {env:SET} {file:key}",
		"p/.cursor/mcp.json":           "${SET} ${UNSET_:-d} (${EMPTY:-d}) ${userHome} p $SET {env:SET} {file:key}",
		"p/opencode.json":              "${SET} ${UNSET_:-d} (${EMPTY:-d}) ${env:SET} ${workspaceFolderBasename} $SET ${userHome} k",
		"p/claude_desktop_config.json": text,
		"p/servers.json":               "${userHome} d () ${userHome} p $SET {env:SET} {file:key}",
	} {
		file := `{"mcpServers": ` + fmt.Sprintf(entries, `"x"`, text) + `, "mcp": ` + fmt.Sprintf(entries, `["x"]`, text) + "}"
		f := read(t, name, file)
		write(t, filepath.Join(filepath.Dir(f.Path), "key"), "k\n")
		if got := f.Entries[0].Resolve(Options{}).Env; !slices.Contains(got, "A="+want) {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestResolve(t *testing.T) {
	f := read(t, ".vscode/mcp.json", `{"inputs": [{"id": "key"}], "servers": {
		"ok": {"command": "x", "cwd": "sub", "envFile": "${workspaceFolder}/.env", "env": {"A": 1.0, "G": null}},
		"unset": {"command": "x", "env": {"A": "${env:UNSET_}"}},
		"input": {"command": "x", "args": ["${input:key}"]},
		"no file": {"command": "x", "envFile": "absent"}}}`)
	project := filepath.Dir(filepath.Dir(f.Path))
	write(t, filepath.Join(project, ".env"), "\uFEFFA=1\nP=p$ss#1\r\n# no=1\r\nexport B = \"x # y\\nz\" # why\r\nC='q'\nD=\nE= a b # c\nF= # fill in")
	got := f.Entries[0].Resolve(Options{Inherited: []string{"G=1", "H=1", "I=1"}, Env: []string{"C=flag", "I=flag"}})
	want := []string{"H=1", "I=flag", "P=p$ss", "B=x # y\nz", "C=q", "D=", "E=a b", "F=", "A=1.0"}
	if got.Err() != nil || !slices.Equal(got.Env, want) || got.Dir != filepath.Join(project, "sub") {
		t.Errorf("got %q in %s, %v; want %q", got.Env, got.Dir, got.Err(), want)
	}
	for i, want := range []string{"UNSET_ is not set", `only the client can fill in "key"`, "absent"} {
		if err := f.Entries[i+1].Resolve(Options{}).Err(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestEachRowNamesItsSourceAndClaimsItsFiles(t *testing.T) {
	home := t.TempDir()
	for _, name := range []string{"HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA"} {
		t.Setenv(name, home)
	}
	for _, name := range []string{"XDG_CONFIG_HOME", "CODEX_HOME", "CLAUDE_CONFIG_DIR", "COPILOT_HOME"} {
		t.Setenv(name, "")
	}
	for _, client := range Clients() {
		if client.Source == "" {
			t.Errorf("%s has no source", client.Name)
		}
		for _, pattern := range client.userFiles {
			folder, rest, _ := strings.Cut(strings.ReplaceAll(pattern, "*", "x"), "/")
			path := write(t, filepath.Join(folderNamed(folder), rest), "")
			claimed := slices.ContainsFunc(claimsTo(path), func(c claim) bool { return c.client.Name == client.Name && c.project == "" })
			if !claimed || !slices.Contains(Find(t.TempDir()), path) {
				t.Errorf("%s is not found as a file of %s with no project", pattern, client.Name)
			}
		}
	}
}

func TestVariablesForPaths(t *testing.T) {
	f := read(t, ".cursor/mcp.json", `{"mcpServers": {"s": {"command": "x", "args": ["${userHome}${/}a${pathSeparator}b"]}}}`)
	folder := t.TempDir()
	t.Setenv("HOME", folder)
	t.Setenv("USERPROFILE", folder)
	if got := f.Entries[0].Resolve(Options{}).Argv[1]; got != filepath.Join(folder, "a", "b") {
		t.Errorf("got %s", got)
	}
}

func TestNoServerRunsWithAFileThatWasNotRead(t *testing.T) {
	for name, want := range map[string]string{"absent": "absent", "large": "larger than 1 MiB"} {
		f := read(t, "opencode.json", `{"mcp": {"s": {"type": "local", "command": ["x"], "environment": {"KEY": "{file:`+name+`}"}}}}`)
		write(t, filepath.Join(filepath.Dir(f.Path), "large"), strings.Repeat("x", 1<<20+1))
		if err := f.Entries[0].Resolve(Options{}).Err(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAnUnsetBareVariableStaysOnlyInAnArgument(t *testing.T) {
	f := read(t, ".gemini/settings.json", `{"mcpServers": {
		"script": {"command": "sh", "args": ["-c", "echo $UNSET_"]},
		"key": {"command": "x", "env": {"KEY": "$UNSET_"}}}}`)
	if got := f.Entries[0].Resolve(Options{}); got.Err() != nil || got.Argv[2] != "echo $UNSET_" {
		t.Errorf("got %q, %v", got.Argv, got.Err())
	}
	if f.Entries[1].Resolve(Options{}).Err() == nil {
		t.Error("a server would get the variable's name for its key")
	}
}

func TestNoServerRunsUnderToolRulesThatWereNotUnderstood(t *testing.T) {
	f := read(t, "opencode.json", `{"permissions": [{"action": "s_drop", "resource": "*", "effect": "deny"}],
		"mcp": {"s": {"type": "local", "command": ["x"]}}}`)
	if err := f.Entries[0].Resolve(Options{}).Err(); !strings.Contains(fmt.Sprint(err), "cannot enforce") {
		t.Errorf("got %v", err)
	}
}

func TestGeminiPassesItsOwnVariablesWhateverTheirNames(t *testing.T) {
	f := read(t, ".gemini/settings.json", `{"mcpServers": {"s": {"command": "x"}}}`)
	got := f.Entries[0].Resolve(Options{Inherited: []string{"GEMINI_API_KEY=1", "GEMINI_CLI_IDE_AUTH_TOKEN=2"}}).Env
	if !slices.Equal(got, []string{"GEMINI_CLI_IDE_AUTH_TOKEN=2"}) {
		t.Errorf("got %q", got)
	}
}

// People keep their settings in a repository, and link to them.
func TestAFileThatAClientLinksToIsThatClients(t *testing.T) {
	folder := t.TempDir()
	t.Setenv("CODEX_HOME", folder)
	kept := write(t, filepath.Join(t.TempDir(), "mine.toml"), "[mcp_servers.s]\ncommand = 'x'")
	link := filepath.Join(folder, "config.toml")
	if err := os.Symlink(kept, link); err != nil || !exists(link) {
		t.Skip("needs symbolic links")
	}
	f, err := Read(kept)
	if err != nil {
		t.Fatal(err)
	}
	if f.Client.Name != "Codex" || f.Guessed {
		t.Errorf("got %s, guessed: %v", f.Client.Name, f.Guessed)
	}
}
