package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"mcp-bridge/testdata/authmock"
	"mcp-bridge/testdata/kit"
)

// runStatus returns both forms of the report.
func runStatus(t *testing.T, variables ...string) (text string, report kit.JSON) {
	t.Helper()
	run := func(args ...string) string {
		stdout, stderr, status := kit.Run(t, append(variables, args...)...)
		if status != 0 || stderr != "" {
			t.Fatalf("%q ended with %d: %s", args, status, stderr)
		}
		return stdout
	}
	return run("status"), kit.JSON(run("status", "--json"))
}

func TestStatusOfNothingMakesNothing(t *testing.T) {
	t.Parallel()
	home := filepath.Join(t.TempDir(), "missing")
	text, report := runStatus(t, "MCP_BRIDGE_HOME="+home)
	kit.Holds(t, text, "Serving: none", "Shared: none", "Signed in: none")
	for _, section := range []string{"serves", "shared", "sign_ins"} {
		kit.Equal(t, section, report.Get(section), "[]")
	}
	kit.Equal(t, "version", report.Get("version"), "1")
	_, err := os.Stat(home)
	kit.Equal(t, "the folder is still missing", os.IsNotExist(err), true)
}

func TestStatusListsEachLiveServe(t *testing.T) {
	t.Parallel()
	served := kit.Serve(t, "--", kit.Fixture(t), "plain", "--api-key", "hunter1", "--password=hunter2", "postgres://me:hunter3@db/app",
		"sh -c server --token hunter4", "Authorization: Bearer hunter5", "line\nbreak\x1b[2J\u202e")
	config := kit.File(t, "mcp.json", `{"mcpServers":{"one":{"command":`+kit.Quote(kit.Fixture(t))+`,"args":["hunter6"]}}}`)
	configured := kit.Serve(t, "--no-auth", "--config", config)
	killed := kit.Serve(t, "--", kit.Fixture(t))
	killed.Kill()

	text, report := runStatus(t)
	kit.Holds(t, text, served.URL, fmt.Sprint("process ", served.PID()), "plain --api-key", configured.URL, "mcp.json")
	kit.Lacks(t, text+string(report), "hunter", kit.Token, killed.URL, "\x1b", "\u202e", "line\nbreak")
	pids := map[string]int{}
	for _, serve := range report.Get("serves").Items() {
		pids[serve.Get("addresses", 0).Str()] = serve.Get("pid").Int()
		kit.Equal(t, "token", serve.Get("token"), "")
	}
	kit.Equal(t, "serves", fmt.Sprint(pids), fmt.Sprint(map[string]int{served.URL: served.PID(), configured.URL: configured.PID()}))
}

func TestStatusListsEachSignIn(t *testing.T) {
	g := startGated(t, authmock.Options{})
	g.run(0, "Signed in", "login")
	g.run(0, "Signed in", "login", "--profile", "work", "--scope", "read")
	text, report := runStatus(t)
	g.holdsNoSecret(text + string(report))
	kit.Holds(t, text, g.URL+"\n", g.URL+` --profile "work" --scope "read"`, "expires 2", "can be refreshed")
	kit.Equal(t, "sign-ins", len(report.Get("sign_ins").Items()), 2)
	expires, err := time.Parse(time.RFC3339, report.Get("sign_ins", 0, "expires").Str())
	kit.Equal(t, "it expires later", err == nil && expires.After(time.Now()), true)

	g.run(0, "Signed out", "logout")
	_, report = runStatus(t)
	kit.Equal(t, "sign-ins after logout", len(report.Get("sign_ins").Items()), 1)
}

func TestStatusReadsOldAndDamagedSignIns(t *testing.T) {
	t.Parallel()
	const key = "Zk93hTq7LmX2vB8nR4sW"
	folder := filepath.Join(kit.Home(t), "oauth")
	_ = os.Mkdir(folder, 0o700)
	for name, text := range map[string]string{
		"damaged": `{"version":`,
		"old": `{"version":1,"server":"https://a.test/s/` + key + `/mcp","grant":{"client":{"id":"app"},"resource":"https://a.test",` +
			`"access_token":"secret-1","expiry":"2020-01-02T12:00:00Z"}}`,
		"unfinished": `{"version":2,"server":"https://b.test/mcp","sign_ins":{"":{"client":{"id":"app"}}}}`,
	} {
		if err := os.WriteFile(filepath.Join(folder, name+".json"), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	text, report := runStatus(t)
	kit.Holds(t, text, "https://a.test/s/", "expired 2020-01-0", "cannot be refreshed")
	kit.Lacks(t, text+string(report), key, "secret-1", "b.test")
	kit.Equal(t, "sign-ins", strings.Count(string(report), `"server"`), 1)
}
