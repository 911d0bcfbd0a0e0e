//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"mcp-bridge/testdata/kit"
)

// A sharedEntry is one config entry with --shared. Its backgrounds are ended with the test.
type sharedEntry struct {
	t       *testing.T
	journal kit.Journal
	args    []string
}

func newSharedEntry(t *testing.T, server kit.Era, flags ...string) *sharedEntry {
	t.Parallel()
	e := &sharedEntry{t: t, journal: kit.NewJournal(t)}
	e.args = wrapped(t, e.journal, server, append(flags, "--shared")...)
	kit.EndBackgrounds(t, kit.Home(t))
	return e
}

// copy starts a copy, with these variables, and shakes hands.
func (e *sharedEntry) copy(era kit.Era, variables ...string) *kit.Client {
	return kit.Connect(e.t, era, append(variables, e.args...)...).Open()
}

func (e *sharedEntry) background() int {
	e.t.Helper()
	var pids []int
	kit.Eventually(e.t, "exactly one background", func() bool {
		pids = kit.Backgrounds(kit.Home(e.t))
		return len(pids) == 1
	})
	return pids[0]
}

func TestTenCopiesAtOnceShareOneProcess(t *testing.T) {
	eachServerEra(t, func(t *testing.T, server kit.Era) {
		e := newSharedEntry(t, server)
		var copies []*kit.Client
		for i := range 10 {
			copies = append(copies, kit.Connect(t, kit.Eras[i%2], append([]string{"TMUX_PANE=%" + strconv.Itoa(i)}, e.args...)...))
		}
		var all sync.WaitGroup
		for i, c := range copies {
			all.Go(func() {
				text := fmt.Sprint("from copy ", i)
				kit.Equal(t, "answer", c.Open().Tool("say", `{"text":"`+text+`"}`).Text(), text)
			})
		}
		all.Wait()
		kit.Equal(t, "servers", len(e.journal.Events("start")), 1)
		kit.Lacks(t, string(copies[0].Tool("info", "{}").Structured("env")), "TMUX_PANE", "MCP_BRIDGE_BACKGROUND")
		e.background()
		copies[0].Tool("stderr", `{"text":"a word from the server"}`)
		for _, c := range copies {
			c.Process.AwaitStderr("a word from the server\n")
		}
		folder, err := os.Stat(filepath.Join(kit.Home(t), "shared"))
		kit.Equal(t, "the sockets' folder is private", err == nil && folder.Mode().Perm() == 0o700, true)
	})
}

func TestSharedCopiesGetTheirQuestionsProgressAndNews(t *testing.T) {
	eachServerEra(t, func(t *testing.T, server kit.Era) {
		e := newSharedEntry(t, server)
		legacy, modern := e.copy(kit.Legacy), e.copy(kit.Modern)
		modern.Listen(`{"toolsListChanged":true}`)
		for _, c := range []*kit.Client{legacy, modern} {
			kit.Holds(t, string(c.Tool("ask", `{"text":"for `+string(c.Era)+`"}`)), "for "+string(c.Era))
			kit.Succeeded(t, c.Call("tools/call", `{"name":"progress","arguments":{"count":2},"_meta":{"progressToken":"p"}}`))
			c.Await(2, kit.Progress)
		}
		legacy.Tool("announce", `{"method":"`+kit.ToolsChanged+`"}`)
		legacy.Await(1, kit.ToolsChanged)
		modern.Await(1, kit.ToolsChanged)
	})
}

func TestASharedCopyKeepsTheOrderOfMessages(t *testing.T) {
	eachServerEra(t, func(t *testing.T, server kit.Era) {
		e := newSharedEntry(t, server, "--dedupe")
		wantOrder(t, e.copy(kit.Legacy), e.journal)
	})
}

func TestTheBackgroundOutlivesItsStarterAndEndsAfterTheLastCopy(t *testing.T) {
	e := newSharedEntry(t, kit.Legacy)
	cmd := kit.Command(t, append([]string{"connect"}, e.args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	starter := kit.Launch(t, cmd)
	e.journal.Await(1, "start", "")
	second := e.copy(kit.Legacy)
	second.Tool("remember", `{"text":"staging"}`)
	server, background := second.ServerPID(), e.background()
	kit.Eventually(t, "the starter to have no descendant", func() bool { return len(starter.Children()) == 0 })
	if err := syscall.Kill(-starter.PID(), syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	starter.Wait()
	kit.Equal(t, "state", second.Tool("remember", "{}").Text(), "staging")
	second.Process.Kill()

	last := e.copy(kit.Modern)
	kit.Equal(t, "state for a window that is reopened", last.Tool("remember", "{}").Text(), "staging")
	leaving := time.Now()
	kit.Equal(t, "exit status", last.Process.Stop(), 0)
	kit.AwaitEnd(t, server, background)
	kit.Equal(t, "it stayed for 10 s", time.Since(leaving) >= 10*time.Second, true)
	left, err := os.ReadDir(filepath.Join(kit.Home(t), "shared"))
	kit.Equal(t, "nothing is left", err == nil && len(left) == 0, true)
}

func TestEachCopyIsToldOfLostState(t *testing.T) {
	eachServerEra(t, func(t *testing.T, server kit.Era) {
		e := newSharedEntry(t, server)
		// The two modern clients cannot be told apart by their requests.
		copies := []*kit.Client{e.copy(kit.Legacy), e.copy(kit.Modern), e.copy(kit.Modern)}
		for _, victim := range []string{"the server exited", "the shared bridge in the background ended"} {
			for _, c := range copies {
				c.Tool("remember", `{"text":"staging"}`)
			}
			if victim == "the server exited" {
				killPID(t, copies[0].ServerPID())
			} else {
				killPID(t, e.background())
			}
			for _, c := range copies {
				c.Process.AwaitStderr(victim)
				c.IsToldOfLostState()
			}
			kit.Equal(t, "one process again", copies[0].ServerPID(), copies[2].ServerPID())
		}
		e.copy(kit.Modern).Works() // A newcomer has lost nothing.
	})
}

func TestCopiesThatDifferDoNotShare(t *testing.T) {
	e := newSharedEntry(t, kit.Legacy)
	first, second := e.copy(kit.Legacy, "API_KEY=s3cr3t-one"), e.copy(kit.Legacy, "API_KEY=s3cr3t-two", "EXTRA=1")
	kit.Holds(t, string(second.Tool("info", "{}").Structured("env")), "s3cr3t-two")
	second.Process.AwaitStderr("variables=API_KEY,EXTRA ")
	kit.Lacks(t, first.Process.Stderr()+second.Process.Stderr(), "s3cr3t")

	e.copy(kit.Legacy, "API_KEY=s3cr3t-one", "--read-only")
	elsewhere := kit.Command(t, append([]string{"API_KEY=s3cr3t-one", "connect"}, e.args...)...)
	elsewhere.Dir = t.TempDir()
	kit.Launch(t, elsewhere)
	e.journal.Await(4, "start", "")
}

func TestSharingWorksInALongHome(t *testing.T) {
	e := newSharedEntry(t, kit.Legacy)
	home := "MCP_BRIDGE_HOME=" + filepath.Join(kit.Home(t), strings.Repeat("long", 50))
	kit.Equal(t, "server", e.copy(kit.Legacy, home).ServerPID(), e.copy(kit.Modern, home).ServerPID())
}

func TestStartUpErrorsReachASharedCopysClient(t *testing.T) {
	newSharedEntry(t, kit.Legacy)
	for want, args := range map[string][]string{
		"not found in PATH":  {"--", "no-such-program"},
		"API_KEY is missing": {"--", "sh", "-c", "echo API_KEY is missing >&2; exit 2"},
		"no-such-folder":     {"--audit", "no-such-folder/audit.jsonl", "--", kit.Fixture(t)},
	} {
		legacy := kit.Connect(t, kit.Legacy, append([]string{"--shared"}, args...)...)
		kit.Failed(t, legacy.Call("initialize", legacy.InitializeParams()), want)
		kit.Failed(t, kit.Connect(t, kit.Modern, append([]string{"--shared"}, args...)...).Call("tools/list", "{}"), want)
	}
}

func TestTheBackgroundAloneGuardsRecordsAndWatches(t *testing.T) {
	audit, trace, code := filepath.Join(t.TempDir(), "audit"), filepath.Join(t.TempDir(), "trace"), kit.File(t, "code", "1")
	e := newSharedEntry(t, kit.Legacy, "--audit", audit, "--trace", trace, "--watch", code, "--deny-tool", "crash")
	copies := []*kit.Client{e.copy(kit.Legacy), e.copy(kit.Modern)}
	kit.Lacks(t, string(copies[1].Call("tools/list", "{}")), "crash")
	copies[0].Tool("big", `{"text":"only once"}`)
	before := copies[1].ServerPID()
	if err := os.WriteFile(code, []byte("2"), 0o600); err != nil {
		t.Fatal(err)
	}
	copies[0].Await(1, kit.ToolsChanged)
	for _, c := range copies {
		c.Works() // with no word of lost state
		kit.Equal(t, "the old process answers", c.ServerPID() == before, false)
	}
	kit.Equal(t, "servers", len(e.journal.Events("start")), 2)
	count := func(file, text string) int {
		content, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		return strings.Count(string(content), text)
	}
	kit.Equal(t, "in the trace: once on each side", count(trace, "only once"), 2)
	kit.Equal(t, "in the audit log: its start and its end", count(audit, `"big"`), 2)
}
