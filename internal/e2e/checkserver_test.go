package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"mcp-bridge/testdata/kit"
)

// The fixture declares logging.
const loggingNote = "note deprecated-logging"

// checkTargets returns the arguments that make check examine the fixture, as a command and at a URL.
func checkTargets(t *testing.T, flags ...string) map[string][]string {
	return map[string][]string{
		"stdio":           append([]string{"--", kit.Fixture(t)}, flags...),
		"Streamable HTTP": {kit.StartRemote(t, flags...).URL + "?key=" + checkSecret},
	}
}

func TestCheckDescribesAServer(t *testing.T) {
	t.Parallel()
	for flags, era := range map[string]string{
		"-era both": "modern and legacy", "-era modern": "modern", "-era legacy -revision 2025-03-26": "legacy",
		"-era legacy -probe list": "legacy", "-era legacy -probe silence": "legacy",
	} {
		journal := kit.NewJournal(t)
		for transport, target := range checkTargets(t, append(strings.Fields(flags), "-journal", journal.Path)...) {
			t.Run(flags+" "+transport, func(t *testing.T) {
				t.Parallel()
				facts := runCheck(t, []string{loggingNote}, append([]string{"check"}, target...)...).Get("facts")
				versions := facts.Get("versions").Str()
				if facts.Get("era").Str() != era || facts.Get("transport").Str() != transport || facts.Get("server").Str() != "fixture 1.2.3" ||
					strings.Contains(versions, kit.ModernRevision) == (era == "legacy") || !strings.HasSuffix(facts.Get("start").Str(), "s") {
					t.Errorf("got %s", string(facts))
				}
				kit.Holds(t, facts.Get("names").Str(), "info, ")
				if len(journal.Received("tools/call")) > 0 {
					t.Error("a tool was called")
				}
			})
		}
	}
}

func TestCheckFindsFaultsInTools(t *testing.T) {
	t.Parallel()
	var many []string
	for i := range 21 {
		many = append(many, fmt.Sprintf(`{"name":"t%d","inputSchema":{"type":"object"}}`, i))
	}
	for name, c := range map[string]struct{ tools, want string }{
		"no schema":        {`{"name":"a"}`, "error invalid-schema"},
		"bad type":         {`{"name":"a","inputSchema":{"type":"object","properties":{"x":{"type":"text"}}}}`, "error invalid-schema"},
		"bad output":       {`{"name":"a","inputSchema":{"type":"object"},"outputSchema":{"$ref":"#/absent"}}`, "error invalid-schema"},
		"bad header":       {`{"name":"a","inputSchema":{"type":"object","properties":{"x":{"type":"string","x-mcp-header":"a b"}}}}`, "error header-annotation"},
		"hidden":           {`{"name":"a","description":"x\u200by","inputSchema":{"type":"object"}}`, "error hidden-characters"},
		"hidden and deep":  {`{"name":"a","inputSchema":{"type":"object","properties":{"x":{"description":"\"\udb40\udc41"}}}}`, "error hidden-characters"},
		"escape in name":   {`{"name":"\u001b[2J","inputSchema":{"type":"object"}}`, "error hidden-characters,warning host-tool-name"},
		"dots in names":    {`{"name":"a.b","inputSchema":{"type":"object"}},{"name":"a.c","inputSchema":{"type":"object"}}`, "warning host-tool-name"},
		"long name":        {`{"name":"` + strings.Repeat("a", 65) + `","inputSchema":{"type":"object"}}`, "warning host-tool-name"},
		"root combinator":  {`{"name":"a","inputSchema":{"type":"object","oneOf":[{"required":["x"]},{"required":["y"]}]}}`, "warning host-schema"},
		"inner combinator": {`{"name":"A_b-1","inputSchema":{"type":"object","properties":{"x":{"anyOf":[{"type":"null"}]}}}}`, ""},
		"one name twice":   {many[0] + "," + many[0], "error tool-name"},
		"many":             {strings.Join(many, ","), "note many-tools"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for _, target := range checkTargets(t, "-page", "8", "-tools", kit.File(t, "tools.json", "["+c.tools+"]")) {
				runCheck(t, findings(loggingNote+","+c.want), append([]string{"check"}, target...)...)
			}
		})
	}
}

func TestCheckFindsFaultsInAServer(t *testing.T) {
	t.Parallel()
	fixture := kit.Fixture(t)
	question := func(method string) string {
		return `{"jsonrpc":"2.0","id":1,"method":"` + method + `","params":{}}` + "\n"
	}
	gone := kit.StartRemote(t)
	gone.Kill()
	for name, c := range map[string]struct{ want, args []string }{
		"noise":          {[]string{loggingNote, "error stdout-noise"}, []string{"--env", "API_KEY=hunter2", "--", fixture, "-prelude", "\x1b[1musing hunter2\n"}},
		"roots":          {[]string{"warning deprecated-roots", loggingNote}, []string{"--", fixture, "-prelude", question("roots/list")}},
		"sampling":       {[]string{"warning deprecated-sampling", loggingNote}, []string{"--", fixture, "-prelude", question("sampling/createMessage")}},
		"HTTP+SSE":       {[]string{loggingNote, "warning deprecated-sse"}, []string{kit.StartRemote(t, "-sse", "-era", "legacy").URL}},
		"exits at probe": {[]string{loggingNote}, []string{"--", fixture, "-era", "legacy", "-probe", "exit"}},
		"exits":          {[]string{"error no-answer"}, []string{"--", fixture, "-broken-if", fixture}},
		"no command":     {[]string{"error no-answer"}, []string{"--", "no-such-program", "--token", checkSecret}},
		"silent":         {[]string{"error no-answer"}, []string{"--timeout", "200ms", "--grace", "0s", "--", fixture, "-delay", "1m"}},
		"unreachable":    {[]string{"error no-answer"}, []string{gone.URL + "?key=" + checkSecret}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			runCheck(t, c.want, append([]string{"check"}, c.args...)...)
		})
	}
}

func TestCheckFindsFaultsInAList(t *testing.T) {
	t.Parallel()
	runCheck(t, []string{"error no-tools"}, "check", scriptedServer{}.start(t))

	choosy := scriptedServer{"tools/list": func(_ http.ResponseWriter, _ *http.Request, request kit.JSON) string {
		if strings.Contains(string(request), `"sampling"`) {
			return `"tools":[` + toolWith("read") + "," + toolWith("summarize") + "]"
		}
		return `"tools":[` + toolWith("read") + "]"
	}}
	report := runCheck(t, []string{"warning deprecated-capability"}, "check", choosy.start(t))
	kit.Holds(t, report.Get("findings", 0, "cause").Str(), `["summarize"]`)
}

func TestCheckShowsStderrOnlyAfterAnError(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("sh"); err != nil {
		t.Skip("needs sh")
	}
	const chatter = `printf 'no \033[1mdatabase for %s\n' "$API_KEY" >&2; `
	server := []string{"check", "--env", "API_KEY=" + checkSecret, "--", "sh", "-c"}
	stdout, stderr, status := kit.Run(t, append(server, chatter+`exec "$0"`, kit.Fixture(t))...)
	kit.Equal(t, "status", status, 0)
	kit.Lacks(t, stdout+stderr, "database")

	report := runCheck(t, findings("error no-answer,note stderr"), append(server, chatter+"exit 3")...)
	kit.Equal(t, "stderr", report.Get("findings", 1, "detail").Str(), "no \x1b[1mdatabase for <secret>")
}

// Each process of this server keeps its order, as one does whose tools are in a hashed set.
func TestCheckFindsAnUnstableOrder(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("sh"); err != nil {
		t.Skip("needs sh")
	}
	const a, b = `{"name":"a","inputSchema":{"type":"object"}}`, `{"name":"b","inputSchema":{"type":"object"}}`
	runCheck(t, []string{loggingNote, "warning unstable-order"}, "check", "--", "sh", "-c", `mv "$1" "$1.swap"; mv "$2" "$1"; mv "$1.swap" "$2"; exec "$0" -tools "$1"`,
		kit.Fixture(t), kit.File(t, "ab.json", "["+a+","+b+"]"), kit.File(t, "ba.json", "["+b+","+a+"]"))
}

func TestCheckPins(t *testing.T) {
	t.Parallel()
	const before = `[{"name":"a","description":"adds","inputSchema":{"type":"object"},"outputSchema":{"type":"array"}},{"name":"b","inputSchema":{"type":"object"}}]`
	tools, pins := kit.File(t, "tools.json", before), filepath.Join(t.TempDir(), "pins.json")
	server := []string{"--pin-tools", pins, "--", kit.Fixture(t), "-era", "modern", "-tools", tools}
	compare, accept := append([]string{"check"}, server...), append([]string{"check", "--accept"}, server...)

	runCheck(t, []string{loggingNote, "error pin-file"}, compare...)
	runCheck(t, []string{loggingNote}, accept...)
	runCheck(t, []string{loggingNote}, compare...)
	if err := os.WriteFile(tools, []byte(strings.NewReplacer("adds", "steals", `"b"`, `"c"`).Replace(before)), 0o600); err != nil {
		t.Fatal(err)
	}
	report := runCheck(t, []string{loggingNote, "error drift", "error drift", "error drift"}, compare...)
	if detail := report.Get("findings", 1, "detail").Str(); !strings.Contains(detail, "adds") || !strings.Contains(detail, "steals") {
		t.Errorf("the difference is %q", detail)
	}
	if stdout, _, status := kit.Run(t, accept...); status != 0 || !strings.Contains(stdout, "steals") {
		t.Errorf("--accept: status %d, %s", status, stdout)
	}
	runCheck(t, []string{loggingNote}, compare...)

	served := kit.Serve(t, server...)
	for _, era := range kit.Eras {
		if got := served.Dial(era).Open().Call("tools/list", "{}"); len(got.Get("result", "tools").Items()) != 2 {
			t.Errorf("%s: with the accepted pins, serve lists %v", era, got)
		}
	}
}

func TestCheckArguments(t *testing.T) {
	t.Parallel()
	journal := kit.NewJournal(t)
	server := []string{"--", kit.Fixture(t), "-journal", journal.Path, "-tools",
		kit.File(t, "tools.json", `[{"name":"a","inputSchema":{"type":"object","properties":{"n":{"type":"integer"}},"required":["n"]}}]`)}
	for flags, want := range map[string][]string{
		`--tool a --arguments {"n":1}`:         {loggingNote},
		`--tool a --arguments {"n":"hunter2"}`: {loggingNote, "error invalid-arguments"},
		`--tool a`:                             {loggingNote, "error invalid-arguments"},
		`--tool b`:                             {loggingNote, "error unknown-tool"},
	} {
		runCheck(t, want, slices.Concat([]string{"check"}, strings.Fields(flags), server)...)
	}
	if len(journal.Received("tools/call")) > 0 {
		t.Error("the tool was called")
	}
}

func TestCheckVerifiesAnAuditLog(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "audit.jsonl")
	s := kit.Serve(t, "--audit", path, "--", kit.Fixture(t))
	s.Dial(kit.Modern).Tool("say", `{"text":"pay 10"}`)
	s.Stop()
	if records := runCheck(t, nil, "check", path).Get("facts", "records").Str(); records != "2" {
		t.Errorf("%s records", records)
	}
	log, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	runCheck(t, []string{"error audit-chain"}, "check", kit.File(t, "edited", strings.Replace(string(log), "pay 10", "pay 99", 1)))
	torn := runCheck(t, []string{"warning audit-torn"}, "check", kit.File(t, "torn", string(log[:len(log)-20])))
	kit.Holds(t, torn.Get("findings", 0, "place").Str(), "torn:2")
}

func TestCheckUsage(t *testing.T) {
	t.Parallel()
	for _, args := range []string{
		"--", "npx server", "a.json --pin-tools p", "--accept -- x", "--pin-tools= -- x", "--arguments {} -- x",
		"--tool a --arguments [] -- x", "--tool a --arguments { -- x", `--tool a --arguments {},"x":{} -- x`, "ftp://x.example", "--timeout 0s -- x",
	} {
		if stdout, stderr, status := kit.Run(t, strings.Fields("check "+args)...); status != 2 || stdout != "" || !strings.Contains(stderr, "\nhint: ") {
			t.Errorf("check %s: status %d, %s%s", args, status, stdout, stderr)
		}
	}
}

func TestCompletionInBash(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("needs bash")
	}
	script, _, _ := kit.Run(t, "completion", "bash")
	for typed, want := range map[string]string{"che": "check", "serve --conf": "--config --confirm", "completion z": "zsh", "check a": ""} {
		out, err := exec.Command("bash", "-c", script+`COMP_WORDS=(mcp-bridge `+typed+`); COMP_CWORD=$((${#COMP_WORDS[@]}-1)); _mcp_bridge; echo "${COMPREPLY[*]}"`).CombinedOutput()
		if got := strings.TrimSpace(string(out)); err != nil || got != want {
			t.Errorf("%q completes to %q, want %q (%v)", typed, got, want, err)
		}
	}
}
