package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"mcp-bridge/testdata/authmock"
	"mcp-bridge/testdata/kit"
)

func TestEnvFileReachesALocalServer(t *testing.T) {
	t.Parallel()
	first := kit.File(t, ".env", "\uFEFF# keys\r\nexport KEY=\"a b\" # mine\r\nLATER=first\r\nFLAG=file\r\nSHELLS=file\r\n"+
		"MCP_BRIDGE_CLIENT_SECRET=ours\r\nALIAS=Bearer "+kit.Token+"\r\n")
	flags := []string{"--clean-env", "--env-file", first, "--env", "FLAG=flag", "--env-file", kit.File(t, ".env", "LATER=second"), "--", kit.Fixture(t)}
	shell := []string{"SHELLS=shell", "OTHER=shell"}
	served := childInfo(t, append(shell, flags...)...).Get("env")
	kit.Lacks(t, served, "ALIAS")
	for _, env := range []kit.JSON{served, kit.Connect(t, kit.Legacy, append(shell, flags...)...).Open().Tool("info", "{}").Structured("env")} {
		kit.Holds(t, env, `"KEY=a b"`, `"LATER=second"`, `"FLAG=flag"`, `"SHELLS=file"`)
		kit.Lacks(t, env, "LATER=first", "FLAG=file", "=shell", "MCP_BRIDGE_CLIENT_SECRET")
	}
}

func TestEnvPassesAVariableByName(t *testing.T) {
	t.Parallel()
	env := childInfo(t, "KEY=a=b", "EMPTY=", "OTHER=no", "--clean-env", "--env", "KEY", "--env", "EMPTY", "--env", "MCP_BRIDGE_TOKEN", "--", kit.Fixture(t)).Get("env")
	kit.Holds(t, env, `"KEY=a=b"`, `"EMPTY="`, `"MCP_BRIDGE_TOKEN=`+kit.Token+`"`)
	kit.Lacks(t, env, "OTHER")

	for name, shown := range map[string]string{"UNSET_": `"UNSET_", which is not set`, "ghp_hunter2hunter2hunter2": "which is not set"} {
		_, stderr, status := kit.Run(t, "connect", "--env", name, "--", kit.Fixture(t))
		kit.Equal(t, "status", status, 2)
		kit.Holds(t, stderr, shown)
		kit.Lacks(t, stderr, checkSecret)
	}
}

func TestEnvFileReachesTheEntriesOfAConfig(t *testing.T) {
	t.Parallel()
	config := saveIn(t, t.TempDir(), "servers.json", `{"mcpServers": {"s": {"command": FIXTURE, "env": {"NAMED": "${KEY}!"}}}}`)
	flags := []string{"--env-file", kit.File(t, ".env", "KEY=k"), "--env", "BY_NAME"}
	kit.Holds(t, childInfo(t, append([]string{"BY_NAME=b", "--config", config}, flags...)...).Get("env"), `"NAMED=k!"`, `"KEY=k"`, `"BY_NAME=b"`)
	runCheck(t, nil, append([]string{"BY_NAME=b", "check", config}, flags...)...)
}

func TestEnvFileOfAnEntryIsReadByItsClientsRules(t *testing.T) {
	t.Parallel()
	project := t.TempDir()
	saveIn(t, project, ".env", "K: v\nHASH=v#comment\nTICKS=`a b`\n")
	const entry = `{"s": {"command": FIXTURE, "envFile": "${workspaceFolder}/.env"}}}`
	vscode, cursor := saveIn(t, project, ".vscode/mcp.json", `{"servers": `+entry), saveIn(t, project, ".cursor/mcp.json", `{"mcpServers": `+entry)
	kit.Holds(t, childInfo(t, "--config", vscode).Get("env"), `"K=v"`, `"HASH=v"`, `"TICKS=a b"`)
	runCheck(t, nil, "check", vscode)
	kit.Holds(t, childInfo(t, "--config", cursor).Get("env"), `"HASH=v#comment"`, `"TICKS=a b"`)
	kit.Holds(t, runCheck(t, findings("warning env-file"), "check", cursor), "line 1 ")
}

func TestEnvFileFillsInHeadersAndTheURL(t *testing.T) {
	g := startGated(t, authmock.Options{Needs: func(string) string { return "-" }})
	file := kit.File(t, ".env", "KEY='secret-k$y'\nURL="+g.URL+"\nLAST=mcp")
	g.works(kit.Connect(t, kit.Modern, "${URL}", "--header", "X-Key: ${KEY}", "--env-file", file).Open())
	stdout, stderr, _ := kit.Run(t, "call", "--env-file", file, "-H", "X-Key: ${KEY}", "say", "text=hi", strings.TrimSuffix(g.URL, "mcp")+"${LAST}")
	kit.Equal(t, "what call prints", stdout+stderr, "hi\n")
	g.run(0, "0 errors", "check", "--env-file", file, "-H", "X-Key: ${KEY}")
	for _, request := range g.Requests("mcp") {
		kit.Equal(t, "the header", request.Header.Get("X-Key"), "secret-k$y")
	}
}

func TestEnvFileGivesTheClientsCredentials(t *testing.T) {
	g := startGated(t, authmock.Options{})
	flags := []string{"--grant", "client-credentials", "--issuer", g.Issuer, "--env-file", kit.File(t, ".env", idInEnvironment+"\n"+secretInEnvironment)}
	stdout, stderr, _ := kit.Run(t, append([]string{"login", g.URL}, flags...)...)
	kit.Holds(t, stdout+stderr, "Signed in")
	kit.Lacks(t, stdout, "MCP_BRIDGE_CLIENT") // the entry has the same flag, and needs no "env" for them
	g.ExpireTokens()
	g.works(g.connect(kit.Modern, flags...))
	g.run(0, "Signed out", append([]string{"logout"}, flags...)...)

	g.works(g.connect(kit.Modern, "--grant", "client-credentials", "--client-id", authmock.ClientID, "--client-secret", "${SECRET}",
		"--env-file", kit.File(t, ".env", "SECRET="+authmock.ClientSecret)))
}

func TestBadEnvFileIsNamedButNotQuoted(t *testing.T) {
	t.Parallel()
	bad := kit.File(t, "keys.env", "A=1\nKEY=\"hunter2\n")
	for file, want := range map[string]string{
		bad:                                      "keys.env: line 2 has a quote that is not closed",
		filepath.Join(t.TempDir(), "absent.env"): "absent.env",
		kit.File(t, "large.env", strings.Repeat("A=hunter2\n", 1<<17)): "larger than 1 MiB",
	} {
		for _, args := range [][]string{{"serve", "--", kit.Fixture(t)}, {"connect", "https://x.example"}, {"login", "https://x.example"}} {
			stdout, stderr, status := kit.Run(t, append([]string{args[0], "--env-file", file}, args[1:]...)...)
			kit.Equal(t, "status", status, 1)
			kit.Holds(t, stderr, want, "hint: ")
			kit.Lacks(t, stdout+stderr, checkSecret)
		}
	}
}

func TestSharedComparesTheValuesThatFlagsOnlyName(t *testing.T) {
	t.Parallel()
	kit.NeedLinux(t)
	kit.EndBackgrounds(t, kit.Home(t))
	file := kit.File(t, ".env", "")
	open := func(fileText, named string) (pid int, env kit.JSON) {
		if err := os.WriteFile(file, []byte(fileText), 0o600); err != nil {
			t.Fatal(err)
		}
		c := kit.Connect(t, kit.Legacy, "MCP_BRIDGE_TOKEN="+named, "GPG_TTY=mine", "TMUX_PANE=1", "OTHER="+fileText, "--shared", "--clean-env",
			"--env-file", file, "--env", "MCP_BRIDGE_TOKEN", "--env", "GPG_TTY", "--", kit.Fixture(t)).Open()
		return c.ServerPID(), c.Tool("info", "{}").Structured("env")
	}
	first, env := open("KEY=a\nWINDOW=30", "x")
	kit.Holds(t, env, `"KEY=a"`, `"WINDOW=30"`, `"MCP_BRIDGE_TOKEN=x"`, `"GPG_TTY=mine"`)
	kit.Lacks(t, env, "OTHER", "TMUX_PANE", "MCP_BRIDGE_BACKGROUND")
	same, _ := open("# saved again\nWINDOW=30\nKEY=b\nKEY='a'", "x")
	kit.Equal(t, "the server for the same values", same, first)
	_, env = open("WINDOW=30\nKEY=a\nKEY=b", "x")
	kit.Holds(t, env, `"KEY=b"`)
	_, env = open("KEY=a\nWINDOW=30", "y")
	kit.Holds(t, env, `"MCP_BRIDGE_TOKEN=y"`)
}

// A password manager may offer its file as a pipe, which can be read only once.
func TestSharedReadsAnEnvFileOnce(t *testing.T) {
	t.Parallel()
	kit.NeedLinux(t)
	kit.EndBackgrounds(t, kit.Home(t))
	pipe := filepath.Join(t.TempDir(), ".env")
	if err := exec.Command("mkfifo", pipe).Run(); err != nil {
		t.Fatal(err)
	}
	c := kit.Connect(t, kit.Legacy, "--shared", "--env-file", pipe, "--", kit.Fixture(t))
	kit.Launch(t, exec.Command("sh", "-c", `echo KEY=a >"$0"`, pipe))
	kit.Holds(t, c.Open().Tool("info", "{}").Structured("env"), `"KEY=a"`)
}
