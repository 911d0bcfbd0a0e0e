package e2e

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcp-bridge/testdata/authmock"
	"mcp-bridge/testdata/kit"
)

// runCall runs call, checks its exit status, and returns what it printed.
func runCall(t *testing.T, status int, args ...[]string) (stdout, stderr string) {
	t.Helper()
	line := append([]string{"call"}, slices.Concat(args...)...)
	stdout, stderr, got := kit.Run(t, line...)
	if got != status {
		t.Errorf("%q ended with %d, want %d:\n%s%s", line, got, status, stdout, stderr)
	}
	return stdout, stderr
}

func argv(args ...string) []string { return args }

// eachTarget runs test for a fixture of each era, as a command and as a URL.
func eachTarget(t *testing.T, flags []string, test func(t *testing.T, era kit.Era, server []string, journal kit.Journal)) {
	t.Parallel()
	for _, era := range kit.Eras {
		for _, kind := range []string{"command", "url"} {
			t.Run(string(era)+"/"+kind, func(t *testing.T) {
				t.Parallel()
				journal := kit.NewJournal(t)
				flags := append(argv("-era", string(era), "-journal", journal.Path), flags...)
				server := append(argv("--", kit.Fixture(t)), flags...)
				if kind == "url" {
					server = argv(kit.StartRemote(t, flags...).URL)
				}
				test(t, era, server, journal)
			})
		}
	}
}

func TestCallReachesEitherEra(t *testing.T) {
	eachTarget(t, argv("-page", "4"), func(t *testing.T, era kit.Era, server []string, journal kit.Journal) {
		stdout, stderr := runCall(t, 0, argv("say", "text=a=b https://example.com/é"), server)
		kit.Equal(t, "stdout", stdout, "a=b https://example.com/é\n")
		kit.Equal(t, "stderr", stderr, "")
		kit.Equal(t, "calls", len(journal.Received("tools/call")), 1)
		if era == kit.Legacy {
			kit.Equal(t, "handshakes", len(journal.Received("notifications/initialized")), 1)
		}

		stdout, _ = runCall(t, 0, server)
		kit.Holds(t, stdout, "announce\n", "\nwrite\n") // the first page and the last
		stdout, _ = runCall(t, 0, argv("--json"), server)
		pages := strings.Split(strings.TrimSpace(stdout), "\n")
		kit.Equal(t, "the first page's cursor", kit.JSON(pages[0]).Get("nextCursor").Str(), "4")
		kit.Holds(t, pages[len(pages)-1], `"write"`)

		// The translator for a legacy client would wrap the array, and drop resultType.
		const result = `{"resultType":"complete","content":[],"structuredContent":[1.0,9007199254740993]}`
		stdout, _ = runCall(t, 0, argv("--json", "result", "result="+result), server)
		kit.Equal(t, "--json", stdout, result+"\n")

		stdout, stderr = runCall(t, 1, argv("--json", "error", `error={"code":7,"message":"no\u001b[2J"}`), server)
		kit.Equal(t, "the error's code", kit.JSON(stdout).Get("code").Int(), 7)
		kit.Holds(t, stderr, `error 7: no\x1b[2J`)

		_, stderr, _ = kit.Run(t, slices.Concat(argv("call", "ask", "text=sure?"), server)...)
		kit.Holds(t, stderr, "call answers no questions")

		if era == kit.Modern { // and asks in spite of what was declared
			_, stderr = runCall(t, 1, argv("result", `result={"resultType":"input_required","inputRequests":{"q":{"method":"roots/list"}}}`), server)
			kit.Holds(t, stderr, "call answers no questions")
		}

		_, _, status := kit.Run(t, slices.Concat(argv("call", "--method", "server/discover"), server)...)
		kit.Equal(t, "server/discover is answered", status == 0, era == kit.Modern)
	})
}

func TestCallReachesTheGoSDKWhenThatIsOnlyModern(t *testing.T) {
	t.Parallel()
	server := mcp.NewServer(&mcp.Implementation{Name: "sdk"}, &mcp.ServerOptions{SupportedProtocolVersions: []string{kit.ModernRevision}})
	mcp.AddTool(server, &mcp.Tool{Name: "repeat"}, func(_ context.Context, _ *mcp.CallToolRequest, in struct{ N int }) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: strings.Repeat("x", in.N)}}}, nil, nil
	})
	remote := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true}))
	defer remote.Close()
	stdout, _ := runCall(t, 0, argv(remote.URL, "repeat", "N=3"))
	kit.Equal(t, "stdout", stdout, "xxx\n")
}

const typedTools = `[{"name":"typed","description":"Takes\nall kinds.\n\nFor the model.","inputSchema":{"type":"object","required":["s"],
"$defs":{"a/b":{"$ref":"#/$defs/id"},"id":{"type":"string","description":"an id"},"loop":{"anyOf":[{"$ref":"#/$defs/loop"},{"type":"integer"}]}},
"properties":{"s":{"type":"string"},"i":{"type":"integer","default":3},"n":{"type":"number"},"b":{"type":"boolean"},"list":{"type":"array"},
"either":{"type":["integer","string"]},"maybe":{"anyOf":[{"type":"string"},{"type":"null"}]},"ref":{"allOf":[{"$ref":"#/$defs/a~1b"}]},
"same":{"$ref":"#/properties/maybe/anyOf/0"},"loop":{"$ref":"#/$defs/loop"},"pick":{"enum":["1","2"]},"any":{"anyOf":[{},{"type":"null"}]}}}},
{"name":"strings","inputSchema":{"type":"object","properties":{"a":{}},"additionalProperties":{"type":"string"}}},
{"name":"union","inputSchema":{"oneOf":[{"properties":{"kind":{"const":"1"},"v":{"type":"integer"}}},{"properties":{"kind":{"const":"2"},"v":{"type":"boolean"}}}]}},
{"name":"evil\nfake\u001b[2J","inputSchema":{"type":"object"}}]`

func TestCallTypesValuesByTheSchema(t *testing.T) {
	t.Parallel()
	server := argv("--", kit.Fixture(t), "-tools", kit.File(t, "tools.json", typedTools))
	for given, want := range map[string]string{
		"typed s=007 i=9007199254740993 n=1.10 b=true":                 `{"s":"007","i":9007199254740993,"n":1.10,"b":true}`,
		"typed s=12 n=2 either=5 maybe=null list=[1,\n2]":              `{"s":"12","n":2,"either":5,"maybe":null,"list":[1,2]}`,
		"typed s= either=1.5 maybe=5 ref=5 same=5 loop=5":              `{"s":"","either":"1.5","maybe":"5","ref":"5","same":"5","loop":5}`,
		`typed s="q" pick=1 any=word`:                                  `{"s":"\"q\"","pick":"1","any":"word"}`,
		`typed s=new --arguments {"s":"old","x":{"y":[1.0]}}`:          `{"s":"new","x":{"y":[1.0]}}`,
		"strings a=5 other=5":                                          `{"a":5,"other":"5"}`,
		"union kind=1 v=5":                                             `{"kind":"1","v":5}`,
		"union kind=2 v=true":                                          `{"kind":"2","v":true}`,
		`--method tools/call name=5 --arguments {"arguments":{"z":1}}`: `{"z":1}`,
	} {
		stdout, _ := runCall(t, 0, argv("--json"), strings.Split(given, " "), server)
		kit.Equal(t, given, string(kit.JSON(stdout).Get("structuredContent", "arguments")), want)
	}
	for given, want := range map[string]string{
		"typd":         `did you mean "typed"?`,
		"typed lsit=1": `did you mean "list"?`,
		"typed i=007":  "i must be of type integer",
		"typed b=1":    "b must be of type boolean",
	} {
		stdout, stderr := runCall(t, 1, strings.Split(given, " "), server)
		kit.Equal(t, "stdout", stdout, "")
		kit.Holds(t, stderr, want)
	}
	stdout, _ := runCall(t, 0, server)
	kit.Holds(t, stdout, "typed: Takes all kinds.\n  s (string, required)\n  i (integer, default 3)\n", "  ref (string): an id\n",
		"  maybe (string or null)\n", `  pick (string, "1" | "2")`, `evil\nfake\x1b[2J`)
}

func TestCallPrintsEachKindOfResult(t *testing.T) {
	t.Parallel()
	server := argv("--", kit.Fixture(t))
	for result, want := range map[string]string{
		`{"content":[{"type":"text","text":"a\u001b"},{"type":"text","text":"b\n"}],"structuredContent":{}}`: "a\x1b\nb\n",
		`{"content":[],"structuredContent":{"n":1.0}}`:                                                       `{"n":1.0}` + "\n",
		`{"content":[{"type":"image","mimeType":"image/png","data":"AAAA"}]}`:                                "[image image/png; --json shows it]\n",
		`{"content":[{"type":"resource","resource":{"uri":"file:///a","text":"inside"}}]}`:                   "inside\n",
		`{"contents":[{"uri":"file:///a","text":"read"}]}`:                                                   "read\n",
		`{"content":[]}`: "",
		`{"other":1}`:    `{"other":1}` + "\n",
	} {
		stdout, _ := runCall(t, 0, argv("result", "result="+result), server)
		kit.Equal(t, result, stdout, want)
	}
	stdout, _ := runCall(t, 1, argv("result", `result={"isError":true,"content":[{"type":"text","text":"why"}]}`), server)
	kit.Equal(t, "with isError", stdout, "why\n")
}

func TestCallRefusesABadCommandLine(t *testing.T) {
	t.Parallel()
	for given, want := range map[string]string{
		"":                           "needs a server",
		"say --":                     "needs a server",
		"say url=http://127.0.0.1:1": "needs a server",
		"text=hi -- x":               "a tool's name",
		"http://127.0.0.1:1 -- x":    "one server",
		"say text -- x":              "NAME=VALUE",
		"say a=1 a=2 -- x":           "twice",
		"say --answer yes -- x":      "--answer 1 is not NAME=VALUE",
		"say --arguments [1] -- x":   "not a JSON object",
		"say --header A:b -- x":      "does not apply",
		"say --trace --json -- x":    "--trace needs a file",
	} {
		_, stderr := runCall(t, 2, strings.Fields(given))
		kit.Holds(t, stderr, want, "hint:")
	}
}

func TestCallReadsArgumentsFromStdin(t *testing.T) {
	t.Parallel()
	text := strings.Repeat("é", 1<<20)
	cmd := kit.Command(t, "call", "say", "--arguments", "-", "--", kit.Fixture(t))
	cmd.Stdin = strings.NewReader("\uFEFF{\r\n \"text\": \"" + text + "\"\r\n}\r\n")
	p := kit.Launch(t, cmd)
	kit.Equal(t, "exit status", p.Wait(), 0)
	kit.Equal(t, "the text came back", p.Stdout() == text+"\n", true)
}

func TestCallTakesNoMoreFromStdinThanAMessageHolds(t *testing.T) {
	t.Parallel()
	cmd := kit.Command(t, "call", "say", "--max-message", "2kB", "--arguments", "-", "--", kit.Fixture(t))
	cmd.Stdin = strings.NewReader(`{"text":"` + strings.Repeat("x", 3000) + `"}`)
	p := kit.Launch(t, cmd)
	kit.Equal(t, "exit status", p.Wait(), 1)
	kit.Holds(t, p.Stderr(), "--max-message")
}

func TestCallTracesNoCookie(t *testing.T) {
	t.Parallel()
	server := scriptedServer{
		"tools/list": func(w http.ResponseWriter, _ *http.Request, _ kit.JSON) string {
			w.Header().Set("Set-Cookie", "session=hunter2-first")
			return `"tools":[` + toolWith("who", `"description":"set hunter2-first"`) + "]"
		},
		"tools/call": func(_ http.ResponseWriter, r *http.Request, _ kit.JSON) string {
			return `"content":[{"type":"text","text":"got ` + r.Header.Get("Cookie") + `"}]`
		},
	}
	path := filepath.Join(t.TempDir(), "trace.jsonl")
	stdout, _ := runCall(t, 0, argv("who", "a=1", "--trace", path, server.start(t)))
	kit.Equal(t, "stdout", stdout, "got session=hunter2-first\n")
	trace, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	kit.Holds(t, string(trace), "set <secret>", "got session=<secret>")
	kit.Lacks(t, string(trace), "hunter2")
}

func TestCallCancelsOnInterrupt(t *testing.T) {
	eachTarget(t, nil, func(t *testing.T, _ kit.Era, server []string, journal kit.Journal) {
		p := kit.Launch(t, kit.Command(t, slices.Concat(argv("call", "hang"), server)...))
		id := journal.Await(1, "receive", `"hang"`)[0].Message.Get("id")
		p.Signal(os.Interrupt)
		kit.Equal(t, "exit status", p.Wait(), 1)
		kit.Holds(t, p.Stderr(), "interrupted")
		if server[0] == "--" { // which has exited by now, perhaps before it acted on this
			kit.Equal(t, "cancellations", journal.Count(`"requestId":`+string(id)+","), 1)
		} else {
			journal.Await(1, "cancelled", "")
		}
	})
}

func TestCallEndsQuietlyOnAClosedStdout(t *testing.T) {
	t.Parallel()
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	reader.Close()
	journal := kit.NewJournal(t)
	cmd := kit.Command(t, "call", "say", "text=hi", "--", kit.Fixture(t), "-journal", journal.Path)
	cmd.Stdout = writer
	p := kit.Launch(t, cmd)
	kit.Equal(t, "exit status", p.Wait(), 1)
	kit.Equal(t, "stderr", p.Stderr(), "")
	kit.Equal(t, "servers that were stopped in order", len(journal.Events("eof")), 1)
}

func TestCallSignsIn(t *testing.T) {
	g := startGated(t, authmock.Options{})
	g.run(0, "hi", "call", "say", "text=hi")
}

func TestCallSendsTheTokenToAnUnknownServeOnlyWhenTold(t *testing.T) {
	t.Parallel()
	socket := filepath.Join(t.TempDir(), "s")
	p := kit.Launch(t, kit.Command(t, "MCP_BRIDGE_HOME="+t.TempDir(), "MCP_BRIDGE_TOKEN="+kit.Token, "serve", "--listen", "unix:"+socket, "--", kit.Example(t)))
	p.AwaitStderr("serving")
	_, stderr := runCall(t, 1, argv("greet", "name=Ada", "unix:"+socket))
	kit.Holds(t, stderr, "401", "--token-command 'mcp-bridge token'")
	stdout, _ := runCall(t, 0, argv("greet", "name=Ada", "unix:"+socket, "--token-command", "echo "+kit.Token))
	kit.Equal(t, "stdout", stdout, "Hello, Ada!\n")
}
