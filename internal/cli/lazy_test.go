package cli

import (
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"mcp-bridge/bridge/keep"
)

// lazyRecords returns the records of a connect --lazy with these variables and arguments.
func lazyRecords(t *testing.T, variables []string, args ...string) keep.Records {
	t.Helper()
	c, err := parse(append([]string{"connect", "--lazy"}, args...), environment{variables: variables}, io.Discard)
	if err == nil {
		err = c.options.read(c)
	}
	if err != nil {
		t.Fatal(err)
	}
	return c.options.(*connectOptions).records(slog.New(slog.DiscardHandler))
}

func TestWhichEntriesShareARecord(t *testing.T) {
	type entry struct{ variables, args []string }
	words := func(all ...string) []string { return all }
	command, url := words("--", "server"), "https://a.test/mcp"
	cases := []struct {
		name          string
		first, second entry
		shares        bool
	}{
		{"another window", entry{words("TMUX_PANE=1"), command}, entry{words("TMUX_PANE=2", "CLAUDE_CODE_ENTRYPOINT=cli"), command}, true},
		{"flags that change no answer", entry{nil, command}, entry{nil, words("--session-idle", "1m", "--trace", "t", "--", "server")}, true},
		{"a withheld variable", entry{words("A=1"), words("--clean-env", "--", "server")}, entry{words("A=2"), words("--clean-env", "--", "server")}, true},
		{"a variable", entry{words("A=1"), command}, entry{words("A=2"), command}, false},
		{"a window's variable that is set", entry{nil, words("--env", "TERM=a", "--", "server")}, entry{nil, words("--env", "TERM=b", "--", "server")}, false},
		{"an argument", entry{nil, command}, entry{nil, words("--", "server", "a")}, false},
		{"the folder", entry{nil, command}, entry{nil, words("--dir", "..", "--", "server")}, false},
		{"a remote's unused variable", entry{words("A=1"), words(url)}, entry{words("A=2"), words(url)}, true},
		{"a header's variable", entry{words("A=1"), words(url, "-H", "Key:${A}")}, entry{words("A=2"), words(url, "-H", "Key:${A}")}, false},
		{"a URL's variable", entry{words("A=1"), words(url + "/${A}")}, entry{words("A=2"), words(url + "/${A}")}, false},
		{"the profile", entry{nil, words(url)}, entry{nil, words(url, "--profile", "work")}, false},
		{"the socket", entry{nil, words("unix:a")}, entry{nil, words("unix:b")}, false},
	}
	for _, c := range cases {
		t.Setenv("MCP_BRIDGE_HOME", t.TempDir())
		lazyRecords(t, c.first.variables, c.first.args...).Save("client", keep.Record{})
		if _, found := lazyRecords(t, c.second.variables, c.second.args...).Load("client"); found != c.shares {
			t.Errorf("%s: the record is shared: %t", c.name, found)
		}
	}
}

func TestShellsOfFnmShareARecordIfTheirNodeIsTheSame(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("links need a privilege")
	}
	t.Setenv("MCP_BRIDGE_HOME", t.TempDir())
	shell := func(node string) keep.Records {
		link := filepath.Join(t.TempDir(), "fnm_multishells")
		if err := os.Symlink(node, link); err != nil {
			t.Fatal(err)
		}
		return lazyRecords(t, []string{"FNM_MULTISHELL_PATH=" + link, "PATH=" + link + ":/bin"}, "--", "server")
	}
	node := t.TempDir()
	shell(node).Save("client", keep.Record{})
	_, sameFinds := shell(node).Load("client")
	_, otherFinds := shell(t.TempDir()).Load("client")
	if !sameFinds || otherFinds {
		t.Errorf("found with the same Node: %t; with another: %t", sameFinds, otherFinds)
	}
}

func TestEditedFileEndsARecord(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("MCP_BRIDGE_HOME", "state") // the records themselves are no edit
	program := "." + string(filepath.Separator) + "server.exe"
	appendTo := func(name string) {
		text, _ := os.ReadFile(name)
		if err := os.WriteFile(name, append(text, '.'), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	for file, args := range map[string][]string{
		program:    {"--", program},
		"index.js": {"--", "node", "index.js"},
		"tool.js":  {"--watch", ".", "--", "node"},
		"tool.ts":  {"--watch", ".", "--build", "tsc", "--", "node"},
	} {
		appendTo(file)
		kept := lazyRecords(t, nil, args...)
		kept.Save("client", keep.Record{})
		_, before := kept.Load("client")
		appendTo(file)
		if _, after := kept.Load("client"); !before || after {
			t.Errorf("%s: found before the edit: %t; after it: %t", file, before, after)
		}
	}
}
