package clientconfig

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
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
		client     Client
		place      string
	}{
		{".mcp.json", `{"mcpServers": {"é": 1, "s": ` + entry + `}}`, ClaudeCode, "1:25"},
		{"claude_desktop_config.json", "\uFEFF{\r\n\"mcpServers\": {\r\n\"s\": " + entry + "\r\n}}\r\n", ClaudeDesktop, "3:1"},
		{".cursor/mcp.json", "// mine\n{\"mcpServers\": { /* one */\n\t\"s\": " + entry + ",},} // end", Cursor, "3:2"},
		{"User/mcp.json", `{"inputs": [], "servers": {"s": ` + entry + `}}`, VSCode, "1:28"},
		{"servers.json", `{"mcpServers": {"s": ` + entry + `}}`, Other, "1:17"},
		{"config.toml", "\uFEFFmodel = 'x'\r\n[mcp_servers.s] # one\r\ncommand = 'run'\r\nargs = ['é', 'a // b',]\r\n[mcp_servers.s.env]\r\nK = 'v'", Codex, "2:14"},
		{"config.toml", "[mcp_servers]\n\"s\" = {command = 'run', args = ['é', 'a // b'], env.K = 'v'}", Codex, "2:1"},
	} {
		f := read(t, c.name, c.text)
		e := f.Entries[len(f.Entries)-1]
		got, err := f.Launch(e)
		if want := (Launch{Argv: []string{"run", "é", "a // b"}, Env: []string{"K=v"}}); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %q, %v", c.name, got, err)
		}
		if f.Client != c.client || e.Place().String() != f.Path+":"+c.place || len(f.Faults) > 0 {
			t.Errorf("%s: client %s, place %s, faults %v", c.name, f.Client.Name, e.Place(), f.Faults)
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
		{"a.json", `{"mcpServers": []}`, `1:2: "mcpServers" does not map names to servers`},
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
	const text = "${SET} ${UNSET_:-d} ${env:SET} ${workspaceFolderBasename} $SET"
	for name, want := range map[string]string{
		"p/.mcp.json":                  "${userHome} d ${env:SET} ${workspaceFolderBasename} $SET",
		"p/.cursor/mcp.json":           "${SET} ${UNSET_:-d} ${userHome} p $SET",
		"p/claude_desktop_config.json": text,
		"p/servers.json":               "${userHome} d ${userHome} p $SET",
	} {
		if got, _ := read(t, name, "{}").Expand(text); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestLaunch(t *testing.T) {
	f := read(t, ".vscode/mcp.json", `{"servers": {
		"ok": {"command": "x", "cwd": "sub", "envFile": "${workspaceFolder}/.env", "env": {"A": 1.0, "B": null}},
		"unset": {"command": "x", "env": {"A": "${env:UNSET_}"}},
		"input": {"command": "x", "args": ["${input:key}"]},
		"no file": {"command": "x", "envFile": "absent"}}}`)
	project := filepath.Dir(filepath.Dir(f.Path))
	write(t, filepath.Join(project, ".env"), "\uFEFFA=p$ss#1\r\n# no=1\r\nexport B = \"x # y\\nz\" # why\r\nC='q'\nD=\nE= a b # c\nF= # fill in")
	want := Launch{[]string{"x"}, []string{"A=p$ss#1", "B=x # y\nz", "C=q", "D=", "E=a b", "F=", "A=1.0"}, filepath.Join(project, "sub")}
	if got, err := f.Launch(f.Entries[0]); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	for i, want := range []string{"UNSET_ is not set", `only the editor can fill in "key"`, "absent"} {
		if _, err := f.Launch(f.Entries[i+1]); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
