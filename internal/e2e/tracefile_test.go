package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"mcp-bridge/testdata/authmock"
	"mcp-bridge/testdata/kit"
)

func newTracePath(t *testing.T) string { return filepath.Join(t.TempDir(), "trace.jsonl") }

// readTrace returns the text and the lines of a trace whose writers have ended.
func readTrace(t *testing.T, path string) (text string, lines []kit.JSON) {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(data)) {
		var common struct {
			Trace, PID, Conversation int
			Time                     time.Time
		}
		if err := json.Unmarshal([]byte(line), &common); err != nil || common.Trace != 1 || common.PID*common.Conversation == 0 || common.Time.IsZero() {
			t.Fatalf("a bad line (%v): %.300s", err, line)
		}
		lines = append(lines, kit.JSON(line))
	}
	return string(data), lines
}

// tracedMessages returns the messages whose field "from" or "to" names side, sorted.
func tracedMessages(lines []kit.JSON, field, side string) (messages []string) {
	for _, line := range lines {
		if message := line.Get("message"); message != "" && line.Get(field).Str() == side {
			messages = append(messages, string(message))
		}
	}
	slices.Sort(messages)
	return messages
}

func TestTraceFileHasWhatEachSideSaw(t *testing.T) {
	t.Parallel()
	kit.Each(t, func(t *testing.T, s kit.Setup) {
		path := newTracePath(t)
		b := kit.Start(t, s.With("--trace", path, "--log-level", "debug"))
		c := b.Client()
		params := kit.ToolParams("echo", `{"n": 9007199254740993, "s":"\ud83d"}`)
		c.StartID(`"mine"`, "tools/call", params).Wait()
		c.Call("tools/call", `{"name":"progress","_meta":{"progressToken":"p"},"arguments":{"count":2}}`)
		c.Tool("ask", `{"text":"sure?"}`)
		c.Tool("big", `{"bytes":300000}`)
		hanging := c.StartTool("hang", "{}")
		b.Journal.Await(1, "receive", `"hang"`)
		hanging.Cancel()
		b.Journal.Await(1, "cancelled", "")
		seen, received := c.Received(), b.Journal.Events("receive")
		b.Stop()

		text, lines := readTrace(t, path)
		toServer, toClient := tracedMessages(lines, "to", "server"), tracedMessages(lines, "to", "client")
		for _, event := range received {
			if !slices.Contains(toServer, string(event.Message)) {
				t.Errorf("the server got %.300s, which the trace lacks", event.Message)
			}
		}
		for _, message := range seen {
			if message.Code() != kit.NoAnswer && !slices.Contains(toClient, string(message)) {
				t.Errorf("the client got %.300s, which the trace lacks", message)
			}
		}
		kit.Holds(t, strings.Join(tracedMessages(lines, "from", "client"), "\n"), c.Request(`"mine"`, "tools/call", params))
		fromServer := strings.Join(tracedMessages(lines, "from", "server"), "\n")
		kit.Holds(t, fromServer, `{"n": 9007199254740993, "s":"\ud83d"}`, kit.Progress, "sure?", strings.Repeat("x", 300000))
		kit.Lacks(t, fromServer, `"mine"`)
		kit.Holds(t, text, `"status":200`)
		kit.Lacks(t, text, kit.Token, `"text":"event:`, `"text":"{`)
		kit.Holds(t, b.Stderr(), "tool=echo")

		if s.Client == kit.Legacy {
			conversations := map[int]bool{}
			for _, line := range lines {
				if line.Get("from").Str() == "client" {
					conversations[line.Get("conversation").Int()] = true
				}
			}
			kit.Equal(t, "conversations of one session", len(conversations), 1)
		}
	})
}

func TestTraceFileHasWhatIsNoMessage(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("an argument there cannot hold a byte that is not UTF-8")
	}
	t.Parallel()
	path := newTracePath(t)
	c := kit.Connect(t, kit.Legacy, "--trace", path, "--max-message", "100kB", "--", kit.Fixture(t), "-prelude", "Starting\x1b\n\xff\n").Open()
	c.Send(`{"broken`)
	kit.Failed(t, c.Tool("big", `{"bytes":900000}`))
	c.Works()
	c.Process.Stop()
	text, _ := readTrace(t, path)
	kit.Holds(t, text, `"text":"Starting\u001b"`, `"base64":"/w=="`, `"text":"{\"broken"`, `"code":-32700`, `"size":900`)
	kit.Equal(t, "it is short", len(text) < 20000, true)
}

func TestTraceFileHoldsNoCredential(t *testing.T) {
	t.Parallel()
	for _, status := range []int{http.StatusOK, http.StatusBadRequest, http.StatusForbidden} {
		address := kit.Intercept(t, kit.StartRemote(t).URL, func(w http.ResponseWriter, r *http.Request, message kit.JSON) bool {
			quoted := kit.Quote(fmt.Sprint("refused ", r.Header["Authorization"], r.Header["X-Key"], r.URL))
			quoted = strings.ReplaceAll(quoted, "/", `\/`) // as PHP writes it
			return kit.Respond(w, status, "application/json", fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":{"code":1,"message":%s}}`, message.Get("id"), quoted))
		})
		path := newTracePath(t)
		c := kit.Connect(t, kit.Legacy, "--trace", path, address+"/key-in-the-path?k=key-in-query",
			"-H", "Authorization: Bearer first-half-of-it/second-half-of-it", "-H", "X-Key: key-in-header")
		c.Call("initialize", c.InitializeParams())
		c.Process.Stop()
		text, _ := readTrace(t, path)
		kit.Holds(t, text, "refused [Bearer <secret>", fmt.Sprint(`"status":`, status))
		kit.Lacks(t, text, "half-of-it", "key-in")
	}
}

func TestTraceFileHasThe401ButNoSignIn(t *testing.T) {
	g := startGated(t, authmock.Options{})
	path := newTracePath(t)
	g.run(0, "hi", "call", "say", "text=hi", "--trace", path)
	text, _ := readTrace(t, path)
	kit.Holds(t, text, `"status":401`, `"text":"hi"`)
	kit.Lacks(t, text, "secret-", "access_token", "token_endpoint", "client_id")
}

func TestTraceFileOverHTTPAndSSE(t *testing.T) {
	t.Parallel()
	path := newTracePath(t)
	runCall(t, 0, argv("say", "text=hi", "--trace", path, kit.StartRemote(t, "-era", "legacy", "-sse").URL))
	text, lines := readTrace(t, path)
	kit.Holds(t, strings.Join(tracedMessages(lines, "from", "server"), "\n"), `"text":"hi"`)
	kit.Lacks(t, text, "/messages")
}

func TestTraceFileIsSharedByCopies(t *testing.T) {
	t.Parallel()
	kit.NeedLinux(t)
	const copies, calls = 4, 10
	path := kit.File(t, "trace.jsonl", "")
	if err := os.Chmod(path, 0o644); err != nil {
		t.Fatal(err)
	}
	var clients []*kit.Client
	for range copies {
		clients = append(clients, kit.Connect(t, kit.Legacy, "--trace", path, "--", kit.Fixture(t)).Open())
	}
	var started []*kit.Call
	for i := range copies * calls {
		started = append(started, clients[i%copies].StartTool("big", `{"bytes":100000}`))
	}
	for _, call := range started {
		call.Wait()
	}
	for _, c := range clients {
		c.Process.Stop()
	}
	text, _ := readTrace(t, path)
	kit.Equal(t, "results", strings.Count(text, `xxx"`), 2*copies*calls)
	info, _ := os.Stat(path)
	kit.Equal(t, "mode", info.Mode().Perm(), 0o600)
}

func TestTraceFileReadsAsTheManualSays(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("jq"); err != nil {
		t.Skip(err)
	}
	path := newTracePath(t)
	runCall(t, 0, argv("say", "text=hi", "--trace", path, "--", kit.Fixture(t), "-prelude", "Starting\n"))
	line := kit.BlockAfter(t, "docs/developing.md", "Watch the wire")
	cmd := exec.Command("sh", "-c", strings.Replace(line, "tail -F", "cat", 1))
	cmd.Dir = filepath.Dir(path)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Error(err)
	}
	kit.Holds(t, string(output), `bridge>server {"jsonrpc":"2.0","id":1,"method":"initialize"`, `server>bridge "Starting"`)
}

func TestTraceFileIsNoOtherFile(t *testing.T) {
	t.Parallel()
	source := kit.File(t, "server.js", "serve()\n")
	_, stderr := runCall(t, 1, argv("--trace", source, "--", kit.Fixture(t)))
	kit.Holds(t, stderr, "is no trace")
	kept, _ := os.ReadFile(source)
	kit.Equal(t, "the file", string(kept), "serve()\n")
}
