package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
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

// refusingServer answers each request for method by quoting the credentials that it came with.
func refusingServer(t *testing.T, method string, status int, member string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		request := kit.JSON(body)
		quoted := kit.Quote(fmt.Sprint("bad key: ", r.Header.Get("X-Key"), " ", r.Header.Get("Authorization"), " ", r.URL.Query().Get("k")))
		answer := map[string]string{
			"server/discover": `"error":{"code":-32601,"message":"no"}`,
			"initialize":      `"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}`,
			"tools/list":      `"result":{"tools":[{"name":"t","inputSchema":{"type":"object"}}]}`,
		}[request.Method()]
		w.Header().Set("Content-Type", "application/json")
		switch {
		case request.Get("id") == "":
			w.WriteHeader(http.StatusAccepted)
			return
		case request.Method() == method:
			w.WriteHeader(status)
			answer = strings.ReplaceAll(member, "QUOTED", quoted)
		}
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,%s}`, request.Get("id"), answer)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

var quotableKeys = []string{"-H", `X-Key: hunter2"a/b`, "-H", "X-Debug: true", "--token-command", "echo hunter2-token"}

func TestCallMasksTheKeysThatARefusalQuotes(t *testing.T) {
	t.Parallel()
	const rpcError = `"error":{"code":-32000,"message":QUOTED,"data":{"got":[QUOTED],"final":true}}`
	for _, c := range []struct {
		method string
		status int
		member string
	}{
		{"initialize", http.StatusOK, rpcError},
		{"tools/list", http.StatusOK, rpcError},
		{"tools/call", http.StatusOK, rpcError},
		{"tools/call", http.StatusBadRequest, rpcError},
		{"tools/call", http.StatusOK, `"result":{"isError":true,"content":[{"type":"text","text":QUOTED}]}`},
	} {
		address := refusingServer(t, c.method, c.status, c.member) + "?k=hunter2-query"
		for _, format := range []string{"--json=false", "--json"} {
			stdout, stderr, status := kit.Run(t, slices.Concat([]string{"call", format}, quotableKeys, []string{"t", address})...)
			kit.Equal(t, "status", status, 1)
			kit.Holds(t, stdout+stderr, "bad key: <secret>")
			kit.Lacks(t, stdout+stderr, checkSecret)
			if format == "--json" && stdout != "" && !json.Valid([]byte(stdout)) {
				t.Errorf("this is no JSON: %s", stdout)
			}
		}
		if c.method != "tools/call" {
			report, _, _ := kit.Run(t, slices.Concat([]string{"check", address}, quotableKeys)...)
			kit.Holds(t, report, "bad key: <secret>")
			kit.Lacks(t, report, checkSecret)
		}
	}
}

func TestLogOfConnectHoldsNoKeyThatARefusalQuotes(t *testing.T) {
	t.Parallel()
	for _, method := range []string{"initialize", "tools/list"} {
		for _, era := range kit.Eras {
			address := refusingServer(t, method, http.StatusOK, `"error":{"code":-32000,"message":QUOTED}`)
			c := kit.Connect(t, era, slices.Concat([]string{address, "--read-only", "--log-level", "debug"}, quotableKeys)...)
			var answers kit.JSON
			if era == kit.Legacy {
				answers = c.Call("initialize", c.InitializeParams())
			}
			kit.Holds(t, answers+c.Tool("t", "{}"), "bad key")
			c.Process.Stop()
			kit.Lacks(t, c.Process.Stderr(), checkSecret)
		}
	}
}
