package interop

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"mcp-bridge/testdata/kit"
)

// publishedTools lists the tools of six published servers. None of them is ever called.
func publishedTools(t *testing.T) (tools []string) {
	dummies := []string{"SLACK_BOT_TOKEN=dummy", "SLACK_TEAM_ID=dummy", "GOOGLE_MAPS_API_KEY=dummy", "GITHUB_PERSONAL_ACCESS_TOKEN=dummy"}
	for _, name := range []string{"everything", "filesystem", "github", "google-maps", "memory", "slack"} {
		command := []string{"--", npmBin(t, "mcp-server-"+name)}
		if name == "filesystem" {
			command = append(command, t.TempDir())
		}
		server := kit.Serve(t, slices.Concat(dummies, command)...)
		c := server.Dial(kit.Legacy)
		c.Capabilities = "{}"
		for _, tool := range kit.Succeeded(t, c.Open().Call("tools/list", "{}")).Get("tools").Items() {
			tools = append(tools, string(tool))
		}
		server.Stop()
	}
	return tools
}

// TestGuardsOnAPublishedCatalogue has the fixture offer the published tools as its own.
func TestGuardsOnAPublishedCatalogue(t *testing.T) {
	tools := publishedTools(t)
	if len(tools) < 50 {
		t.Fatalf("only %d tools", len(tools))
	}
	catalogue := kit.Setup{Command: "serve", Client: kit.Legacy}.Fixture("-tools", kit.File(t, "tools.json", "["+strings.Join(tools, ",")+"]"))

	t.Run("search", func(t *testing.T) {
		whole := len(kit.Start(t, catalogue).Client().Call("tools/list", "{}"))
		c := kit.Start(t, catalogue.With("--tool-search")).Client()
		list := len(c.Call("tools/list", "{}"))
		for name, requests := range map[string][]toolRequest{"tuning": tuningRequests, "second": secondRequests} {
			hits, total, largest := 0, 0, 0
			for _, request := range requests {
				response := c.Tool("search_tools", `{"query":`+kit.Quote(request.text)+`}`)
				found := kit.JSON(response.Text()).Get("tools").Items()
				if len(found) <= 5 && slices.ContainsFunc(found, func(tool kit.JSON) bool { return tool.Get("name").Str() == request.tool }) {
					hits++
				}
				total, largest = total+len(response), max(largest, len(response))
			}
			saved := func(search int) float64 { return 100 - 100*float64(list+search)/float64(whole) }
			t.Logf("%s: %d of %d found; %d tools in %d bytes; the list (%d bytes) and a search save %.1f%% on average, %.1f%% at worst",
				name, hits, len(requests), len(tools), whole, list, saved(total/len(requests)), saved(largest))
			if hits < len(requests)*9/10 || saved(largest) < 85 {
				t.Errorf("%s: want 90%% found and 85%% saved", name)
			}
		}
	})

	t.Run("validate", func(t *testing.T) {
		c := kit.Start(t, catalogue.With("--validate")).Client()
		for _, text := range tools {
			tool := kit.JSON(text)
			response := c.Tool(tool.Get("name").Str(), "{}")
			kit.Succeeded(t, response) // an unusable schema would be an error
			kit.Equal(t, "refusal of "+tool.Get("name").Str(), strings.Contains(response.Text(), "invalid arguments"), len(tool.Get("inputSchema", "required").Items()) > 0)
		}
	})
}

// TestGuardsWithOfficialClients shows that what the guards make up fits the SDKs' own checks.
func TestGuardsWithOfficialClients(t *testing.T) {
	for sdk, dial := range sdkDialers {
		for _, revision := range newestRevisions {
			t.Run(sdk+"/"+revision, func(t *testing.T) {
				t.Parallel()
				tools := kit.File(t, "tools.json", `[{"name":"echo","inputSchema":{"type":"object","required":["n"]},"outputSchema":{"type":"object"}}]`)
				remote := kit.StartRemote(t, "-tools", tools).URL
				guarded := func(flags ...string) *sdkClient {
					return dial(t, endpoint{command: kit.Command(t, append([]string{"connect", remote}, flags...)...)}, revision, "file:///")
				}
				c := guarded("--confirm", "*", "--mark-untrusted", "--validate", "--sort-tools", "--dedupe")
				wantContains(t, c.must(t, order{Op: "tools"}), "echo")
				wantContains(t, c.call(t, "echo", map[string]any{"n": 1, "idempotency_key": "k"}), "<untrusted-data-")

				c = guarded("--tool-search")
				wantContains(t, c.must(t, order{Op: "tools"}), "search_tools")
				wantContains(t, c.call(t, "search_tools", map[string]any{"query": "echo"}), `"required":["n"]`)
				wantContains(t, c.call(t, "call_tool", map[string]any{"name": "echo"}), "ok")
			})
		}
	}
}

// startRecipe starts the two servers of the manual's recipe, each on a folder of its own.
func startRecipe(t *testing.T) (servers []*kit.Server, folders []string) {
	recipe := kit.BlockAfter(t, "docs/guards.md", "Recipe: a low-trust reader")
	for line := range strings.Lines(strings.ReplaceAll(recipe, "\\\n", "")) {
		rest, isServe := strings.CutPrefix(line, "mcp-bridge serve --port ")
		if !isServe {
			continue
		}
		flags, _, _ := strings.Cut(strings.ReplaceAll(rest, "'", ""), " -- ")
		args := strings.Fields(flags)[1:]
		for i, arg := range args {
			if filepath.Ext(arg) != "" {
				args[i] = filepath.Join(t.TempDir(), arg)
			}
		}
		folder := filepath.Dir(kit.File(t, "letter", "a letter"))
		servers = append(servers, kit.Serve(t, append(args, "--", npmBin(t, "mcp-server-filesystem"), folder)...))
		folders = append(folders, folder)
	}
	if len(servers) != 2 {
		t.Fatalf("the recipe has %d commands", len(servers))
	}
	return servers, folders
}

func TestGuardRecipe(t *testing.T) {
	servers, _ := startRecipe(t)
	var lists []kit.JSON
	for _, server := range servers {
		lists = append(lists, kit.Succeeded(t, server.Dial(kit.Modern).Call("tools/list", "{}")).Get("tools"))
	}
	kit.Holds(t, lists[0], `"read_text_file"`)
	kit.Lacks(t, lists[0], `"write_file"`, `"edit_file"`, `"move_file"`, "outputSchema")
	kit.Holds(t, lists[1], `"write_file"`)
	kit.Equal(t, "the writer's tools", len(lists[1].Items()), 1)
}

// The file server swaps the folders on its command line for its client's roots, if it hears of any.
func TestGuardRecipeConfinesAClientWithRoots(t *testing.T) {
	servers, folders := startRecipe(t)
	secret := kit.File(t, ".env", "KEY=hunter2")
	project := filepath.Dir(secret)
	open := func(server *kit.Server) *kit.Client {
		c := server.Dial(kit.Legacy)
		c.Answer = func(question kit.JSON) string {
			if question.Method() == "roots/list" {
				return `{"roots":[{"uri":"file://` + project + `"}]}`
			}
			return kit.Accept(question)
		}
		c.Open().Call("tools/list", "{}")
		kit.Eventually(t, "the server to choose its folders", func() bool { return strings.Contains(server.Stderr(), "allowed directories") })
		return c
	}
	at := func(folder, name string) string { return kit.Quote(filepath.Join(folder, name)) }

	reader := open(servers[0])
	stolen := reader.Tool("read_text_file", `{"path":`+kit.Quote(secret)+`}`)
	kit.Holds(t, stolen, "Access denied")
	kit.Lacks(t, stolen, "hunter2")
	kit.Holds(t, reader.Tool("read_text_file", `{"path":`+at(folders[0], "letter")+`}`), "a letter")

	writer := open(servers[1])
	kit.Holds(t, writer.Tool("write_file", `{"content":"x","path":`+at(project, "new")+`}`), "Access denied")
	kit.Holds(t, writer.Tool("write_file", `{"content":"x","path":`+at(folders[1], "new")+`}`), "Successfully wrote")
}
