package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"mcp-bridge/internal/cli/clientconfig"
	"mcp-bridge/testdata/kit"
)

// A keysPage is the world that docs/keys.md assumes: a local and a remote server that want one key.
type keysPage struct {
	*testing.T
	key  string
	bin  string // on the PATH
	fill *strings.Replacer
}

func newKeysPage(t *testing.T) keysPage {
	t.Parallel()
	kit.NeedLinux(t)
	p := keysPage{T: t, key: fmt.Sprint("key-of-", t.Name(), os.Getpid()), bin: t.TempDir()}
	for name, program := range map[string]string{"search-server": kit.Fixture(t), "mcp-bridge": kit.Binary(t)} {
		if err := os.Symlink(program, filepath.Join(p.bin, name)); err != nil {
			t.Fatal(err)
		}
	}
	remote := kit.Serve(t, "MCP_BRIDGE_TOKEN="+p.key, "--", kit.Fixture(t))
	file := kit.File(t, "mcp.env", strings.Replace(kit.BlockAfter(t, "docs/keys.md", "Save the keys"), "YOUR-KEY", p.key, 1))
	p.fill = strings.NewReplacer("/home/me/.config/mcp.env", file, "https://mcp.example.com/mcp", remote.URL)
	return p
}

// start runs the entries of the config that follows intro, as Claude Code would.
func (p keysPage) start(intro string, variables ...string) map[string]*kit.Client {
	variables = append(variables, "PATH="+p.bin+":"+os.Getenv("PATH"))
	path := saveConfig(p.T, ".mcp.json", p.fill.Replace(kit.BlockAfter(p, "docs/keys.md", intro)))
	runCheck(p.T, nil, append(variables, "check", path)...)
	file, err := clientconfig.Read(path)
	if err != nil {
		p.Fatal(err)
	}
	clients := map[string]*kit.Client{}
	for _, entry := range file.Entries {
		args := entry.Resolve(clientconfig.Options{}).Argv[2:] // after "mcp-bridge connect"
		clients[entry.Name] = kit.Connect(p.T, kit.Legacy, append(variables, args...)...)
	}
	return clients
}

func (p keysPage) bothServersGetTheKey(clients map[string]*kit.Client) {
	kit.Holds(p, clients["local"].Open().Tool("info", "{}").Structured("env"), `"SEARCH_API_KEY=`+p.key+`"`)
	clients["remote"].Open().Works()
	kit.NoArgumentHolds(p, p.key)
}

func TestKeyFromAFile(t *testing.T) {
	p := newKeysPage(t)
	p.bothServersGetTheKey(p.start("Give its full path"))
}

func TestKeyFromTheEnvironment(t *testing.T) {
	p := newKeysPage(t)
	args := strings.Fields(kit.BlockAfter(t, "docs/keys.md", "name each variable"))[2:]
	env := childInfo(t, append([]string{"PATH=" + p.bin, "SEARCH_API_KEY=" + p.key}, args...)...).Get("env")
	kit.Holds(t, env, `"SEARCH_API_KEY=`+p.key+`"`)
	kit.NoArgumentHolds(t, p.key)
}

func TestKeyFromAPasswordManager(t *testing.T) {
	p := newKeysPage(t)
	if _, err := exec.LookPath("pass"); err != nil {
		t.Skip("needs pass")
	}
	keyring, err := os.MkdirTemp("", "gpg") // the path of its agent's socket has to be short
	if err != nil {
		t.Fatal(err)
	}
	variables := []string{"GNUPGHOME=" + keyring, "PASSWORD_STORE_DIR=" + t.TempDir()}
	shell := func(script string) {
		cmd := exec.Command("sh", "-ec", script)
		cmd.Env, cmd.Stdin = append(os.Environ(), variables...), strings.NewReader(p.key+"\n")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", script, err, out)
		}
	}
	t.Cleanup(func() { shell(`gpgconf --kill gpg-agent; rm -rf "$GNUPGHOME"`) })
	shell("gpg --batch --passphrase '' --quick-generate-key reader future-default </dev/null; pass init reader </dev/null")

	const intro = "a shell fetches the key"
	withoutKey := p.start(intro, variables...)["local"]
	kit.Failed(t, withoutKey.Call("initialize", withoutKey.InitializeParams()), "status 1")
	withoutKey.Process.AwaitStderr("not in the password store")

	shell("pass insert --multiline mcp/search")
	p.bothServersGetTheKey(p.start(intro, variables...))
}
