package e2e

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcp-bridge/internal/cli/clientconfig"
	"mcp-bridge/testdata/kit"
)

// TestEntriesInTheManual pastes each config of the manual into the file that the text before it
// names, changes only what a reader would, and does what the client would do with it.
func TestEntriesInTheManual(t *testing.T) {
	served := kit.Serve(t, "--", kit.Example(t))
	remote := kit.Serve(t, "--no-auth", "--", kit.Example(t))
	t.Setenv("MCP_BRIDGE_HOME", kit.Home(t))
	t.Setenv("MCP_BRIDGE_TOKEN", kit.Token)
	t.Setenv("PATH", filepath.Dir(kit.Binary(t))+string(os.PathListSeparator)+os.Getenv("PATH"))
	fill := strings.NewReplacer("http://127.0.0.1:8808/mcp", served.URL, "https://mcp.example.com/mcp", remote.URL,
		`"npx", "-y", "@modelcontextprotocol/server-memory"`, kit.Quote(kit.Example(t)),
		`"/usr/local/bin/mcp-bridge"`, kit.Quote(kit.Binary(t)))
	isConfig := regexp.MustCompile(`"mcpServers"|"servers"|\[mcp_servers`)
	fileName := regexp.MustCompile(`\.mcp\.json|claude_desktop_config\.json|\.(cursor|vscode)/mcp\.json`)

	for _, page := range []string{"docs/clients.md", "README.md"} {
		t.Run(page, func(t *testing.T) {
			entries := 0
			for _, block := range kit.Blocks(t, page) {
				if !isConfig.MatchString(block.Text) || block.Language != "json" && block.Language != "toml" {
					continue
				}
				names := fileName.FindAllString(block.Intro, -1)
				if len(names) == 0 || block.Language == "toml" {
					names = []string{"config." + block.Language}
				}
				for _, name := range names {
					entries += useConfig(t, saveConfig(t, name, fill.Replace(block.Text)))
				}
			}
			if entries < 2 {
				t.Errorf("found %d entries", entries)
			}
		})
	}
}

// saveConfig writes a file whose name may include a folder.
func saveConfig(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// useConfig checks a file, calls greet through each of its entries, and returns their number.
func useConfig(t *testing.T, path string) int {
	t.Helper()
	if stdout, stderr, status := kit.Run(t, "check", path); status != 0 {
		t.Errorf("check: %s%s", stdout, stderr)
	}
	file, err := clientconfig.Read(path)
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range file.Entries {
		session, err := mcp.NewClient(&mcp.Implementation{Name: "reader"}, nil).Connect(t.Context(), entryTransport(t, entry), nil)
		if err != nil {
			t.Fatalf("%s: %v", entry.Name, err)
		}
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "greet", Arguments: map[string]any{"name": "Ada"}})
		if err != nil || result.Content[0].(*mcp.TextContent).Text != "Hello, Ada!" {
			t.Errorf("%s: got %v, %v", entry.Name, result, err)
		}
		session.Close()
	}
	return len(file.Entries)
}

func entryTransport(t *testing.T, entry *clientconfig.Entry) mcp.Transport {
	t.Helper()
	launch := entry.Resolve(clientconfig.Options{Inherited: os.Environ(), Env: []string{"MCP_BRIDGE_TOKEN=", "MCP_BRIDGE_HOME=" + os.Getenv("MCP_BRIDGE_HOME")}})
	if err := launch.Err(); err != nil {
		t.Fatal(err)
	}
	if !entry.IsLocal() {
		return &mcp.StreamableClientTransport{Endpoint: launch.URL, HTTPClient: &http.Client{Transport: entryHeaders(launch.Headers)}}
	}
	cmd := exec.Command(launch.Argv[0], launch.Argv[1:]...)
	cmd.Env = launch.Env
	return &mcp.CommandTransport{Command: cmd}
}

type entryHeaders map[string]string

func (h entryHeaders) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	for name, value := range h {
		req.Header.Set(name, value)
	}
	return http.DefaultTransport.RoundTrip(req)
}

// TestFirstCallInTheReadme runs its first two lines in a shell, in the checkout, but on a free port.
func TestFirstCallInTheReadme(t *testing.T) {
	t.Parallel()
	kit.NeedLinux(t)
	shell := func(line string) *kit.Process {
		cmd := exec.Command("sh", "-c", "exec "+line)
		cmd.Dir, cmd.Env = kit.Root(), append(kit.Command(t).Env, "PATH="+filepath.Dir(kit.Binary(t))+":"+os.Getenv("PATH"))
		return kit.Launch(t, cmd)
	}
	serve := shell(strings.Replace(kit.BlockAfter(t, "README.md", "To wrap a server"), "serve", "serve --port 0", 1))
	serve.AwaitStderr("/mcp")
	url := regexp.MustCompile(`http://\S+`).FindString(serve.Stderr())
	call := shell(strings.Replace(kit.BlockAfter(t, "README.md", "Call it from another terminal"), "http://127.0.0.1:8808/mcp", url, 1))
	kit.Equal(t, "status", call.Wait(), 0)
	kit.Equal(t, "output", call.Stdout(), "Hello, world!\n")
}
