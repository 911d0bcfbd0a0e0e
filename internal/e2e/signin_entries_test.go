package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"mcp-bridge/testdata/authmock"
	"mcp-bridge/testdata/kit"
)

const (
	idInEnvironment     = "MCP_BRIDGE_CLIENT_ID=" + authmock.ClientID
	secretInEnvironment = "MCP_BRIDGE_CLIENT_SECRET=" + authmock.ClientSecret
)

func TestSecretInTheShellsProfile(t *testing.T) {
	g := startGated(t, authmock.Options{})
	g.fails(g.connect(kit.Modern, idInEnvironment, secretInEnvironment), "add --issuer "+g.Issuer+" ")
	g.fails(g.connect(kit.Modern, secretInEnvironment, "--client-id", authmock.ClientID), "add --issuer "+g.Issuer+" ")
	g.Expect("tab", 0)

	// These entries have a client of their own, so they work, and the secret stays out of it.
	g.Adopt("public", "", "secret-unused", "")
	g.works(g.connect(kit.Modern, secretInEnvironment))
	g.works(g.connect(kit.Modern, idInEnvironment, secretInEnvironment, "--client-id", "public", "--issuer", g.Issuer))
	for _, request := range g.Expect("authorization_code", 2) {
		if request.Form.Has("client_secret") || request.Header.Get("Authorization") != "" {
			t.Errorf("the issuer got a secret: %v", request)
		}
	}
	g.works(g.connect(kit.Modern, idInEnvironment, secretInEnvironment, "--issuer", g.Issuer))
}

func TestCheckWithoutTheSecretErasesNothing(t *testing.T) {
	g := startGated(t, authmock.Options{ExpiresIn: -1})
	flags := []string{"--client-id", authmock.ClientID, "--client-secret", authmock.ClientSecret}
	g.run(0, "Signed in", append([]string{"login"}, flags...)...)
	g.ExpireTokens()
	g.run(1, "mcp-bridge login", "check")
	g.run(1, "mcp-bridge login", "check", "--client-id", authmock.ClientID)
	g.Expect("refresh_token", 0)
	g.works(g.connect(kit.Modern, flags...))
	g.Expect("tab", 1)
}

func TestLoginAndLogoutFindTheEntrysSignIn(t *testing.T) {
	g := startGated(t, authmock.Options{})
	bearer := func(hint string) string {
		g.works(g.connect(kit.Modern, "--authorize-param", "login_hint="+hint, "--scope", "read write"))
		calls := g.Requests("mcp")
		return calls[len(calls)-1].Header.Get("Authorization")
	}
	for _, hint := range []string{"a", "b"} {
		g.run(0, "Signed in", "login", "--scope", "write", "--scope", "read", "--authorize-param", "login_hint="+hint)
	}
	b := bearer("b")
	if bearer("a") == b {
		t.Error("two accounts share a token")
	}
	const stillB = `Still signed in with --scope "read write" --authorize-param "login_hint=b".`
	g.run(0, stillB, "logout")
	g.Expect("revoke", 0)
	g.run(0, "revoked.\n"+stillB, "logout", "--scope", "read write", "--authorize-param", "login_hint=a")
	if bearer("b") != b {
		t.Error("logout ended the other account")
	}
	g.Expect("tab", 2)
	if strings.Contains(bearer("a"), b) {
		t.Error("the entry fell back on the other account")
	}
	g.Expect("tab", 3)
}

func TestLoginPrintsTheVariablesThatTheEntryNeeds(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("XDG_CONFIG_HOME counts only here")
	}
	g := startGated(t, authmock.Options{})
	home := t.TempDir()
	desktop := []string{"MCP_BRIDGE_HOME=", "XDG_CONFIG_HOME=", "HOME=" + home}
	login := func(shell ...string) kit.JSON {
		stdout, stderr, status := kit.Run(t, slices.Concat(g.Env(), desktop, shell, []string{"login", g.URL, "--issuer", g.Issuer})...)
		g.holdsNoSecret(stdout)
		if status != 0 {
			t.Fatal(stderr)
		}
		return kit.JSON("{" + regexp.MustCompile(`"env":.*`).FindString(stdout) + "}").Get("env")
	}
	env := login("XDG_CONFIG_HOME=" + t.TempDir())
	g.works(g.connect(kit.Modern, append(desktop, "MCP_BRIDGE_HOME="+env.Get("MCP_BRIDGE_HOME").Str(), "--issuer", g.Issuer)...))
	g.Expect("tab", 1)

	if env := login("XDG_CONFIG_HOME=" + filepath.Join(home, ".config")); env != "" {
		t.Errorf("the usual folder needs no variable, but login printed %v", env)
	}
	env = login(idInEnvironment, secretInEnvironment)
	if env.Get("MCP_BRIDGE_CLIENT_ID").Str() != authmock.ClientID || env.Get("MCP_BRIDGE_CLIENT_SECRET") == "" {
		t.Errorf("login printed %v", env)
	}
}

func TestBrowserAndTokenCommandInheritNoSecret(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the commands are for sh")
	}
	g := startGated(t, authmock.Options{})
	script := kit.File(t, "script", `echo "[$MCP_BRIDGE_CLIENT_SECRET|$MCP_BRIDGE_TOKEN|$OTHER]" >"$0.new" && mv "$0.new" "$0.saw"`)
	saw := func(args ...string) (text string) {
		sayHi(g.connect(kit.Modern, append([]string{secretInEnvironment, "MCP_BRIDGE_TOKEN=serves", "OTHER=kept"}, args...)...))
		kit.Eventually(t, "the script", func() bool { return os.Rename(script+".saw", script+".read") == nil })
		data, _ := os.ReadFile(script + ".read")
		return strings.TrimSpace(string(data))
	}
	if got := saw("BROWSER=sh " + script); got != "[||kept]" {
		t.Errorf("the browser saw %s", got)
	}
	if got := saw("--token-command", "sh "+script); got != "[|serves|kept]" { // "mcp-bridge token" reads it
		t.Errorf("the token command saw %s", got)
	}
}

func TestLogoutNamesTheSignInsThatRemain(t *testing.T) {
	g := startGated(t, authmock.Options{})
	g.run(0, "Signed in", "login", "--profile", "work")
	g.run(0, `Still signed in with --profile "work".`, "logout")
	g.run(0, "Signed in", "login", "--profile", "home", "--scope", "read")
	g.run(0, "Signed in", "login")
	g.run(0, "revoked.\nStill signed in with no flags.\n"+`Still signed in with --profile "home" --scope "read".`, "logout", "--profile", "work")

	logout := func(address string) string {
		stdout, _, _ := kit.Run(t, "logout", address)
		return stdout
	}
	kit.Holds(t, logout(g.URL+"?key=a"), "Not signed in", "Still signed in with no flags, at a URL that differs in its query or last slash.")
	kit.Holds(t, logout(g.URL+"/"), "differs in its query or last slash")
	kit.Lacks(t, logout(g.URL+"/other"), "Still")
}

func TestScopeOfAMachineIsNotWidened(t *testing.T) {
	needsWrite := func(body string) string {
		if strings.Contains(body, "tools/call") {
			return "write"
		}
		return ""
	}
	machine := []string{"--grant", "client-credentials", "--client-id", authmock.ClientID, "--client-secret", authmock.ClientSecret}
	for _, scope := range []string{"read", "none"} {
		t.Run(scope, func(t *testing.T) {
			g := startGated(t, authmock.Options{Needs: needsWrite})
			c := g.connect(kit.Modern, append([]string{"--scope", scope}, machine...)...).Open()
			g.fails(c, `"write"`, "--scope")
			kit.Succeeded(t, c.Call("tools/list", "{}"))
			kit.Lacks(t, g.Expect("client_credentials", 1)[0].Form.Get("scope"), "write")
		})
	}
	t.Run("without --scope the server chooses", func(t *testing.T) {
		g := startGated(t, authmock.Options{Needs: needsWrite})
		g.works(g.connect(kit.Modern, machine...).Open())
	})
}
