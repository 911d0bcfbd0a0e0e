package e2e

// Each test here is "use staging", a loss, and then "drop table", which must not run on a blank server.

import (
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"mcp-bridge/testdata/kit"
)

const (
	useStaging = `{"text":"staging"}`
	dropTable  = `{"tag":"drop table"}`
)

// listingGuards are guards that ask the server for its tools before they let a call through.
func listingGuards(t *testing.T) map[string][]string {
	return map[string][]string{
		"deny-tool": {"--deny-tool", "crash"},
		"validate":  {"--validate"},
		"pin-tools": {"--pin-tools", filepath.Join(t.TempDir(), "pins.json")},
	}
}

// sendAsHost posts a request. After a 404 it starts a new session and sends the request again, and
// says nothing, as hosts do.
func sendAsHost(s *kit.Server, c *kit.Client, method, params string) kit.JSON {
	reply := s.Post(c, c.Request(`"host"`, method, params))
	if reply.Status != http.StatusNotFound {
		return reply.Last
	}
	c.Session = ""
	return c.Open().Call(method, params)
}

// wantRefused checks that response, to "drop table", tells of the loss, and that the call did not run.
func wantRefused(t *testing.T, journal kit.Journal, response kit.JSON) {
	t.Helper()
	if !response.LostState() {
		t.Errorf("want word of the lost state, got %v", response)
	}
	kit.Equal(t, "runs on a blank server", journal.Count("drop table"), 0)
}

func TestListAfterAnIdleEndHidesNoLoss(t *testing.T) {
	t.Parallel()
	b := kit.Start(t, legacyServe.With("--session-idle", "1s"))
	c := b.Client()
	c.Tool("remember", useStaging)
	b.Journal.Await(1, "eof", "")
	kit.Succeeded(t, sendAsHost(b.HTTP, c, "tools/list", "{}"))
	wantRefused(t, b.Journal, sendAsHost(b.HTTP, c, "tools/call", kit.ToolParams("remember", dropTable)))
	kit.Succeeded(t, sendAsHost(b.HTTP, c, "tools/call", kit.ToolParams("remember", useStaging)))
}

func TestGuardHidesNoLoss(t *testing.T) {
	t.Parallel()
	for name, guard := range listingGuards(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := kit.Start(t, legacyServe.With(guard...).With("--session-idle", "1s"))
			c := b.Client()
			kit.Succeeded(t, c.Call("tools/list", "{}"))
			kit.Equal(t, "selected", c.Tool("remember", useStaging).Text(), "staging")
			c.Tool("announce", "{}") // so that the guard has to list again
			b.Journal.Await(len(b.Journal.Events("start")), "eof", "")
			wantRefused(t, b.Journal, sendAsHost(b.HTTP, c, "tools/call", kit.ToolParams("remember", dropTable)))
			kit.Equal(t, "selected again", sendAsHost(b.HTTP, c, "tools/call", kit.ToolParams("remember", useStaging)).Text(), "staging")
		})
	}
}

func TestLossIsToldAfterManyOtherSessionsLostTheirs(t *testing.T) {
	waitsLong(t)
	const together, rounds = 50, 6
	b := kit.Start(t, legacyServe.With("--session-idle", "500ms", "--max-children", "64"))
	c := b.Client()
	c.Tool("remember", useStaging)
	for range rounds {
		b.Journal.Await(len(b.Journal.Events("start")), "eof", "")
		for range together {
			sendAsHost(b.HTTP, b.Client(), "tools/call", kit.ToolParams("remember", useStaging))
		}
	}
	b.Journal.Await(len(b.Journal.Events("start")), "eof", "")
	wantRefused(t, b.Journal, sendAsHost(b.HTTP, c, "tools/call", kit.ToolParams("remember", dropTable)))
}

// A statefulServer is the legacy fixture behind one of the three kinds of bridge, with one client.
type statefulServer struct {
	*kit.Client
	journal kit.Journal
	lose    func() // ends the process or the session, and returns once a new one answers
}

// eachStatefulServer runs test for serve, for connect with a command and for connect with a URL,
// with a client of each era.
func eachStatefulServer(t *testing.T, test func(*testing.T, statefulServer)) {
	t.Parallel()
	kit.Where(t, onLegacyServer, func(t *testing.T, s kit.Setup) {
		b := kit.Start(t, s)
		c := b.Client()
		end := func() { killNewest(t, b.Journal) }
		if b.Remote != nil {
			end = func() { b.Remote.Restart() }
		}
		test(t, statefulServer{c, b.Journal, func() { end(); awaitNewServer(t, c) }})
	})
	for _, era := range kit.Eras {
		t.Run("local_"+string(era)+"_to_legacy", func(t *testing.T) {
			t.Parallel()
			journal := kit.NewJournal(t)
			c := kit.Connect(t, era, wrapped(t, journal, kit.Legacy, "--translate")...).Open()
			test(t, statefulServer{c, journal, func() { killNewest(t, journal); awaitNewServer(t, c) }})
		})
	}
}

// killNewest kills the process that got the latest message.
func killNewest(t *testing.T, journal kit.Journal) {
	t.Helper()
	received := journal.Events("receive")
	killPID(t, received[len(received)-1].PID)
}

func awaitNewServer(t *testing.T, c *kit.Client) {
	t.Helper()
	kit.Eventually(t, "a new server", func() bool { return c.Call("prompts/list", "{}").Get("result") != "" })
}

func TestRefusedCallIsNotResentWhenTheNextServerDiesToo(t *testing.T) {
	eachStatefulServer(t, func(t *testing.T, s statefulServer) {
		s.Tool("remember", useStaging)
		s.lose()
		drop := s.StartTool("remember", dropTable)
		kit.Succeeded(t, s.Call("prompts/list", "{}")) // By now the bridge is about to refuse the call.
		s.lose()
		wantRefused(t, s.journal, drop.Wait())
		s.Works()
	})
}

func TestCallDelayedByA429IsRefusedWithItsCompanion(t *testing.T) {
	t.Parallel()
	kit.Where(t, func(s kit.Setup) bool { return s.Command == "connect" && s.Server == kit.Legacy }, func(t *testing.T, s kit.Setup) {
		var attempts atomic.Int32
		told := make(chan struct{})
		release := sync.OnceFunc(func() { close(told) })
		defer release()
		b := kit.Start(t, s)
		b.Intercept(func(w http.ResponseWriter, _ *http.Request, m kit.JSON) bool {
			if !strings.Contains(string(m), "drop table") || attempts.Add(1) > 1 {
				return false
			}
			<-told
			return kit.Respond(w, http.StatusTooManyRequests, "text/plain", "slow down")
		})
		c := b.Client()
		c.Tool("remember", useStaging)
		delayed := c.StartTool("remember", dropTable)
		kit.Eventually(t, "the first attempt", func() bool { return attempts.Load() > 0 })
		b.Remote.Restart()
		kit.Eventually(t, "word of the loss", func() bool { return c.Tool("say", "{}").LostState() })
		release()
		kit.Equal(t, "told of the loss", delayed.Wait().LostState(), true)
		kit.Equal(t, "runs on a blank server", len(b.Journal.Events("state")), 0)
		c.Works()
	})
}

// The user approved the call for the state that was there when it was made.
func TestCallThatWaitedForApprovalIsRefusedWithItsCompanion(t *testing.T) {
	t.Parallel()
	kit.Where(t, onLegacyServer, func(t *testing.T, s kit.Setup) {
		journal := kit.NewJournal(t)
		c := openLocal(t, s.With("--translate", "--confirm", "recall"), journal)
		asked, told := make(chan struct{}, 1), make(chan struct{})
		approve := sync.OnceFunc(func() { close(told) })
		defer approve()
		c.Answer = func(kit.JSON) string {
			asked <- struct{}{}
			<-told
			return `{"action":"accept"}`
		}
		c.Open().Tool("remember", useStaging)
		response := make(chan kit.JSON, 1)
		go func() { response <- c.Tool("recall", dropTable) }()
		kit.Eventually(t, "the request for approval", func() bool { return len(asked) > 0 })
		killNewest(t, journal)
		kit.Eventually(t, "word of the loss", func() bool { return c.Tool("say", "{}").LostState() })
		approve()
		wantRefused(t, journal, <-response)
		c.Works()
	})
}

// A model may never see the error of a read, so the next tool call is told as well.
func TestReadsDoNotSeeABlankServer(t *testing.T) {
	eachStatefulServer(t, func(t *testing.T, s statefulServer) {
		reads := map[string]string{
			"resources/read": `{"uri":"test://recall/drop table"}`,
			"prompts/get":    `{"name":"recall","arguments":` + dropTable + `}`,
		}
		s.Tool("remember", useStaging)
		s.lose()
		for range 2 {
			for method, params := range reads {
				kit.Failed(t, s.Call(method, params), "lost its state")
			}
		}
		wantRefused(t, s.journal, s.Tool("remember", dropTable))
		s.Tool("remember", useStaging)
		for method, params := range reads {
			kit.Holds(t, kit.Succeeded(t, s.Call(method, params)), "staging")
		}
	})
}

// The C# SDK declares the extension only on the requests that could become tasks.
func TestDeclaringTasksOnSomeRequestsLosesNoState(t *testing.T) {
	eachStatefulServer(t, func(t *testing.T, s statefulServer) {
		if s.Era == kit.Legacy {
			t.Skip("a legacy client declares its capabilities once")
		}
		plain := s.Capabilities
		s.Capabilities = kit.With(plain, `"extensions":{"io.modelcontextprotocol/tasks":{}}`)
		s.Tool("remember", useStaging)
		s.Capabilities = plain
		kit.Holds(t, s.Call("resources/read", `{"uri":"test://recall/"}`), "staging")
		kit.Equal(t, "the selection", s.Tool("recall", "{}").Text(), "staging")
		kit.Equal(t, "handshakes", len(s.journal.Received("initialize")), 1)
	})
}

func TestReloadCausedByAToolIsALoss(t *testing.T) {
	t.Parallel()
	kit.Where(t, onLegacyServer, func(t *testing.T, s kit.Setup) {
		p := startProject(t, s)
		p.Tool("remember", useStaging)
		file := filepath.Join(p.dir, "export.csv")
		kit.Equal(t, "the call that writes", p.Tool("export", `{"file":`+kit.Quote(file)+`}`).Text(), "exported")
		p.Await(1, kit.ToolsChanged)
		wantRefused(t, p.journal, p.Tool("remember", dropTable))

		p.Tool("remember", useStaging)
		p.reloads(func() { p.save("server.py", "second") }) // The user's own save is still no loss.
		p.Works()
	})
}

func TestServeSharedTellsOfAModernServersLoss(t *testing.T) {
	t.Parallel()
	b := kit.Start(t, modernServe.With("--shared"))
	clients := []*kit.Client{b.Dial(kit.Legacy).Open(), b.Dial(kit.Modern)}
	for _, c := range clients {
		c.Tool("remember", useStaging)
	}
	killNewest(t, b.Journal)
	awaitNewServer(t, clients[0])
	for _, c := range clients {
		wantRefused(t, b.Journal, c.Tool("remember", dropTable))
		c.Works()
	}
	b.Dial(kit.Legacy).Open().Works() // A newcomer has lost nothing.
}
