package e2e

// With --lazy, a window is answered from what the server said to an earlier one, until it uses the server.

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"mcp-bridge/testdata/kit"
)

// A lazySetup is a way to reach the fixture, and a pair of eras.
type lazySetup struct {
	way            string
	client, server kit.Era
}

// The ways.
const (
	byCommand = "command" // connect -- COMMAND
	byURL     = "url"     // connect URL, over TLS
	byServe   = "serve"
)

func (s lazySetup) any() bool            { return true }
func (s lazySetup) isSameEra() bool      { return s.client == s.server }
func (s lazySetup) isLocal() bool        { return s.way != byURL }
func (s lazySetup) isLocalSameEra() bool { return s.isLocal() && s.isSameEra() }

// eachLazy runs test, in parallel, for the setups that keep accepts.
func eachLazy(t *testing.T, keep func(lazySetup) bool, test func(*testing.T, *lazyEntry)) {
	t.Parallel()
	for _, way := range []string{byCommand, byURL, byServe} {
		for _, client := range kit.Eras {
			for _, server := range kit.Eras {
				if s := (lazySetup{way, client, server}); keep(s) {
					t.Run(fmt.Sprintf("%s_%s_to_%s", way, client, server), func(t *testing.T) { test(t, newLazyEntry(t, s)) })
				}
			}
		}
	}
}

// A lazyEntry is one config entry with --lazy. A test may change its fields between windows.
type lazyEntry struct {
	lazySetup
	variables    []string
	flags        []string
	command      string
	fixtureFlags []string
	ownTarget    []string          // names another server than the fixture
	hook         kit.Hook          // stands before the remote
	prepare      func(*kit.Client) // sees each client before its first message

	t       *testing.T
	journal kit.Journal
	tools   string     // the file that the fixture lists
	broken  string     // while this file exists, the fixture does not start
	front   *kit.Relay // of the remote, once there is one
}

// usualLazyTools fill two pages and a half.
var usualLazyTools = []string{toolWith("say"), toolWith("info", readOnlyHint), toolWith("remember"), toolWith("announce"), toolWith("recall")}

func newLazyEntry(t *testing.T, s lazySetup) *lazyEntry {
	t.Parallel()
	folder := t.TempDir()
	e := &lazyEntry{
		lazySetup: s, flags: []string{"--lazy"}, command: kit.Fixture(t), fixtureFlags: []string{"-page=2"},
		t: t, journal: kit.NewJournal(t), tools: filepath.Join(folder, "tools.json"), broken: filepath.Join(folder, "broken"),
	}
	if s.isLocal() && s.client == kit.Modern && s.server == kit.Legacy {
		e.addFlags("--translate")
	}
	e.offer()
	return e
}

func (e *lazyEntry) addFlags(flags ...string) { e.flags = append(e.flags, flags...) }

// offer gives the server the usual tools and these, without telling anyone.
func (e *lazyEntry) offer(tools ...string) {
	writeFile(e.t, e.tools, "["+strings.Join(slices.Concat(usualLazyTools, tools), ",")+"]")
}

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

// fixtureArgs joins each path to its flag, since an argument that is a file counts in the key.
func (e *lazyEntry) fixtureArgs() []string {
	return append([]string{"-era=" + string(e.server), "-journal=" + e.journal.Path, "-tools=" + e.tools, "-broken-if=" + e.broken}, e.fixtureFlags...)
}

// target returns the arguments that name the server. For a remote, the first call starts it.
func (e *lazyEntry) target() []string {
	if e.ownTarget != nil {
		return e.ownTarget
	}
	if e.isLocal() {
		return append([]string{"--", e.command}, e.fixtureArgs()...)
	}
	if e.front == nil {
		url := kit.StartRemote(e.t, e.fixtureArgs()...).URL
		if e.hook != nil {
			url = kit.Intercept(e.t, url, e.hook)
		}
		e.front = kit.StartFront(e.t, url, map[kit.Era]kit.Protocol{kit.Legacy: kit.HTTP2, kit.Modern: kit.HTTP1}[e.client])
	}
	return e.front.Args
}

// contacts counts the processes that have started, or the connections to the remote.
func (e *lazyEntry) contacts() int {
	if e.isLocal() {
		return len(e.journal.Events("start"))
	}
	return e.front.Connections()
}

// wantRuns checks how many calls of a tool have reached the server.
func (e *lazyEntry) wantRuns(tool string, want int) {
	e.t.Helper()
	calls := slices.DeleteFunc(e.journal.Received("tools/call"), func(call kit.Event) bool { return call.Message.Get("params", "name").Str() != tool })
	kit.Equal(e.t, "calls of "+tool+" at the server", len(calls), want)
}

// A lazyWindow is one run of an entry, and its client.
type lazyWindow struct {
	*kit.Client
	entry          *lazyEntry
	bridge         *kit.Process
	http           *kit.Server // with serve
	contactsBefore int
	shown          []kit.JSON // the results of its opening
}

// start runs the entry. The client has sent nothing yet.
func (e *lazyEntry) start() *lazyWindow {
	e.t.Helper()
	args := slices.Concat(e.variables, e.flags, e.target())
	w := &lazyWindow{entry: e, contactsBefore: e.contacts()}
	if e.way == byServe {
		w.http = kit.Serve(e.t, args...)
		w.Client, w.bridge = w.http.Dial(e.client), w.http.Process
	} else {
		w.Client = kit.Connect(e.t, e.client, args...)
		w.bridge = w.Process
	}
	if e.prepare != nil {
		e.prepare(w.Client)
	}
	return w
}

// open does what a host does with a new server: it greets it, listens, and asks for its lists.
func (w *lazyWindow) open() *lazyWindow {
	t := w.entry.t
	t.Helper()
	w.greet()
	// Resources come first: they are answered asleep only in an opening's first seconds.
	w.shown = append(w.shown, kit.Succeeded(t, w.Call("resources/list", "{}")), kit.Succeeded(t, w.Call("prompts/list", "{}")))
	w.shown = append(w.shown, listedTools(t, w.Client)...)
	return w
}

func (w *lazyWindow) greet() *lazyWindow {
	t := w.entry.t
	t.Helper()
	if w.Era == kit.Modern {
		w.shown = append(w.shown, kit.Succeeded(t, w.Call("server/discover", "{}")))
		w.Listen(`{"toolsListChanged":true,"promptsListChanged":true,"resourcesListChanged":true}`)
		return w
	}
	w.shown = append(w.shown, w.Open().Hello.Get("result"))
	if w.http != nil {
		w.http.Stream(w.Client)
	}
	return w
}

func (w *lazyWindow) close() {
	w.entry.t.Helper()
	if w.http == nil && w.Era == kit.Modern { // connect would wait for the listen to end
		for _, acknowledged := range w.Seen(kit.Acknowledged) {
			id := acknowledged.Get("params", "_meta", kit.Meta+"subscriptionId")
			w.Send(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":` + string(id) + `}}`)
		}
	}
	kit.Equal(w.entry.t, "exit status", w.bridge.Stop(), 0)
}

func (w *lazyWindow) isAwake() bool { return w.entry.contacts() > w.contactsBefore }

func (w *lazyWindow) wantAsleep() *lazyWindow {
	w.entry.t.Helper()
	if w.isAwake() {
		w.entry.t.Fatal("the window has reached the server")
	}
	return w
}

// closeAsleep looks after the bridge has ended, so that it also sees a start that nothing waited for.
func (w *lazyWindow) closeAsleep() {
	w.entry.t.Helper()
	w.close()
	w.wantAsleep()
}

func (w *lazyWindow) wantShown(want []kit.JSON) {
	w.entry.t.Helper()
	if !slices.Equal(w.shown, want) {
		w.entry.t.Errorf("the opening gave\n%.3000s\nwant\n%.3000s", fmt.Sprint(w.shown), fmt.Sprint(want))
	}
}

// miss opens and closes a window that has to ask the server, and returns what it was shown.
func (e *lazyEntry) miss() []kit.JSON {
	e.t.Helper()
	w := e.start().open()
	w.close()
	if !w.isAwake() {
		e.t.Fatal("the window was answered from a record")
	}
	return w.shown
}

// sleeping opens a window that must be answered from the record.
func (e *lazyEntry) sleeping() *lazyWindow {
	e.t.Helper()
	return e.start().open().wantAsleep()
}

// secondWindow leaves a record, and opens a window on it.
func (e *lazyEntry) secondWindow() *lazyWindow {
	e.t.Helper()
	e.miss()
	return e.sleeping()
}

func TestLazyWindowGetsAsleepWhatItGetsWithoutTheFlag(t *testing.T) {
	eachLazy(t, lazySetup.any, func(t *testing.T, e *lazyEntry) {
		flags := e.flags
		e.flags = flags[1:]
		want := e.miss()
		e.flags = flags
		first := e.start().open()
		first.wantShown(want)
		first.close()

		w := e.sleeping()
		w.wantShown(want)
		if e.client == kit.Legacy {
			kit.Succeeded(t, w.Call("ping", "{}"))
			kit.Succeeded(t, w.Call("logging/setLevel", `{"level":"error"}`))
			w.Send(`{"jsonrpc":"2.0","method":"notifications/roots/list_changed"}`)
		}
		kit.Equal(t, "tools, listed again", namesOf(listedTools(t, w.Client)), "say info remember announce recall")
		kit.Succeeded(t, w.Call("tools/list", `{"_meta":{"progressToken":7}}`)) // as Codex asks
		kit.Succeeded(t, w.Call("prompts/list", "{}"))
		w.closeAsleep()
	})
}

func TestLazyStaysAsleepOnARefusedDiscover(t *testing.T) {
	t.Parallel()
	for _, probe := range []string{"error", "invalid", "list", "unsupported", "exit"} {
		t.Run(probe, func(t *testing.T) {
			fallsBack := func(s lazySetup) bool { return s.isLocal() && s.client == kit.Modern && s.server == kit.Legacy }
			eachLazy(t, fallsBack, func(t *testing.T, e *lazyEntry) {
				e.flags = []string{"--lazy"}
				e.fixtureFlags = append(e.fixtureFlags, "-probe="+probe)
				openAsClaudeCode := func() *lazyWindow {
					w := e.start()
					w.Capabilities = `{"roots":{},"extensions":{"io.modelcontextprotocol/tasks":{}}}`
					refusal := w.Call("server/discover", "{}")
					if probe == "exit" { // The refusal is the bridge's own, and at first it also tells of the exit.
						refusal = refusal.Get("error", "code")
					}
					w.shown = append(w.shown, refusal)
					w.Era, w.Revision, w.Capabilities = kit.Legacy, kit.LegacyRevision, `{"elicitation":{}}`
					return w.open()
				}
				first := openAsClaudeCode()
				first.close()
				openAsClaudeCode().closeAsleep()
				w := openAsClaudeCode().wantAsleep()
				w.wantShown(first.shown)
				w.Works()
			})
		})
	}
}

func TestLazyCallMeetsAServerThatKnowsItsClient(t *testing.T) {
	eachLazy(t, lazySetup.any, func(t *testing.T, e *lazyEntry) {
		e.prepare = func(c *kit.Client) { c.Name = "a host" }
		level := func(w *lazyWindow) kit.JSON {
			if e.client == kit.Legacy {
				kit.Succeeded(t, w.Call("logging/setLevel", `{"level":"error"}`))
			}
			return w.Tool("info", "{}")
		}
		first := e.start().open()
		want := level(first)
		first.close()

		w := e.sleeping()
		got := level(w)
		for _, field := range []string{"client", "capabilities", "level", "modern"} {
			kit.Equal(t, field, got.Structured(field), want.Structured(field))
		}
		kit.Equal(t, "the process of the next call", w.ServerPID(), got.Structured("pid").Int())
		for _, list := range []string{"tools", "prompts", "resources"} {
			kit.Equal(t, "announcements of unchanged "+list, len(w.Seen("notifications/"+list+"/list_changed")), 0)
		}
		kit.Eventually(t, "the server's own announcement", func() bool {
			w.Tool("announce", `{"ms":20}`)
			return len(w.Seen(kit.ToolsChanged)) > 0
		})
	})
}

func TestLazyCallsAtOnceWakeOneProcess(t *testing.T) {
	eachLazy(t, lazySetup.isLocalSameEra, func(t *testing.T, e *lazyEntry) {
		w := e.secondWindow()
		var calls []*kit.Call
		for i := range 20 {
			calls = append(calls, w.StartTool("say", fmt.Sprintf(`{"text":"%d"}`, i)))
		}
		for i, call := range calls {
			kit.Equal(t, "answer", call.Wait().Text(), fmt.Sprint(i))
		}
		e.wantRuns("say", len(calls))
		kit.Equal(t, "processes", e.contacts()-w.contactsBefore, 1)
	})
}

func TestLazyWakesForAnythingElse(t *testing.T) {
	eachLazy(t, lazySetup.isSameEra, func(t *testing.T, e *lazyEntry) {
		e.miss()
		for _, request := range []struct{ method, params, answer string }{
			{"prompts/get", `{"name":"hello"}`, `"text":"hello"`},
			{"resources/read", `{"uri":"test://data"}`, `"text":"data"`},
			{"resources/list", "{}", "test://a"}, // Its opening is over.
			{"resources/templates/list", "{}", "no such method"},
			{"tools/list", `{"cursor":"3"}`, `[{"name":"announce"`},
			{"vendor/anything", `{"n":1}`, `"n":1`},
		} {
			w := e.sleeping()
			kit.Holds(t, w.Call(request.method, request.params), request.answer)
			kit.Equal(t, "awake after "+request.method, w.isAwake(), true)
			w.close()
		}
		w := e.sleeping()
		if e.client == kit.Modern {
			w.Listen(`{"resourceSubscriptions":["test://a"]}`)
		} else {
			kit.Succeeded(t, w.Call("resources/subscribe", `{"uri":"test://a"}`))
		}
		kit.Equal(t, "awake after a subscription", w.isAwake(), true)
		w.AwaitUpdate("test://a")
	})
}

func TestLazyWakesForAListThatWasNotKept(t *testing.T) {
	eachLazy(t, lazySetup.isSameEra, func(t *testing.T, e *lazyEntry) {
		first := e.start().greet()
		kit.Succeeded(t, first.Call("tools/list", "{}")) // only the first page
		first.close()
		w := e.start().open()
		kit.Equal(t, "tools", namesOf(listedTools(t, w.Client)), "say info remember announce recall")
		kit.Holds(t, fmt.Sprint(w.shown), `"hello"`)
		w.close()
		e.sleeping().closeAsleep()
	})
}

func TestLazyKeepsNoEmptyToolList(t *testing.T) {
	eachLazy(t, lazySetup.any, func(t *testing.T, e *lazyEntry) {
		writeFile(t, e.tools, "[]")
		e.miss()
		e.offer()
		kit.Holds(t, fmt.Sprint(e.miss()), `"say"`)

		// A list that has become empty takes the old one with it.
		w := e.sleeping()
		writeFile(t, e.tools, "[]")
		kit.Succeeded(t, w.Call("prompts/get", `{"name":"hello"}`))
		w.Await(1, kit.ToolsChanged)
		w.close()
		e.offer(toolWith("new"))
		kit.Holds(t, fmt.Sprint(e.miss()), `"new"`)
	})
}

// failableLists returns a switch. While it is on, the remote answers tools/list with an error.
func (e *lazyEntry) failableLists() *atomic.Bool {
	fails := new(atomic.Bool)
	e.hook = func(w http.ResponseWriter, _ *http.Request, m kit.JSON) bool {
		return fails.Load() && m.Method() == "tools/list" &&
			kit.Respond(w, http.StatusOK, "application/json", rpcError(string(m.Get("id")), "-32603", "not ready"))
	}
	return fails
}

func TestLazyKeepsNoFailedToolList(t *testing.T) {
	eachLazy(t, lazySetup.isSameEra, func(t *testing.T, e *lazyEntry) {
		failLists := e.failableLists()
		failLists.Store(true)
		if e.isLocal() { // Without its file, the fixture exits when it is asked for its tools.
			removeFile(t, e.tools)
		}
		first := e.start().greet()
		kit.Failed(t, first.Call("tools/list", "{}"))
		first.close()
		failLists.Store(false)
		e.offer()
		kit.Holds(t, fmt.Sprint(e.miss()), `"say"`)
	})
}

func TestLazyServerThatDoesNotStartSaysWhyAndLosesItsRecord(t *testing.T) {
	eachLazy(t, lazySetup.isLocal, func(t *testing.T, e *lazyEntry) {
		w := e.secondWindow()
		writeFile(t, e.broken, "no database\n")
		response := w.Tool("say", "{}")
		kit.Failed(t, response, "no database")
		kit.Lacks(t, response, "may have run")
		e.start().wantNoGreeting("no database")
		removeFile(t, e.broken)
		w.wantRecovery()
	})
}

func TestLazyRemoteThatRefusesSaysWhyAndLosesItsRecord(t *testing.T) {
	eachLazy(t, func(s lazySetup) bool { return s.way == byURL }, func(t *testing.T, e *lazyEntry) {
		var gone atomic.Bool
		e.hook = func(w http.ResponseWriter, _ *http.Request, _ kit.JSON) bool {
			return gone.Load() && kit.Respond(w, http.StatusGone, "text/plain", "this service has closed")
		}
		w := e.secondWindow()
		gone.Store(true)
		kit.Failed(t, w.Tool("say", "{}"), "410")
		e.start().wantNoGreeting("410")
		gone.Store(false)
		w.wantRecovery()
	})
}

func (w *lazyWindow) wantNoGreeting(cause string) {
	w.entry.t.Helper()
	if w.Era == kit.Modern {
		kit.Failed(w.entry.t, w.Call("server/discover", "{}"), cause)
	} else {
		kit.Failed(w.entry.t, w.Call("initialize", w.InitializeParams()), cause)
	}
}

// wantRecovery is for a window whose server never ran, so there is no lost state to be told of.
func (w *lazyWindow) wantRecovery() {
	w.entry.t.Helper()
	var response kit.JSON
	kit.Eventually(w.entry.t, "a call to succeed", func() bool {
		response = w.Tool("say", `{"text":"mended"}`)
		return response.Get("result") != ""
	})
	kit.Equal(w.entry.t, "the first result", response.Text(), "mended")
}

func TestLazySessionIdleStopsTheServerAndTellsOfLostState(t *testing.T) {
	// A modern remote has no session to stop.
	eachLazy(t, func(s lazySetup) bool { return s.way == byCommand || s.way == byURL && s.server == kit.Legacy }, func(t *testing.T, e *lazyEntry) {
		e.addFlags("--session-idle", "1s")
		w := e.secondWindow()
		awaitStop := func(tool string) {
			calls := e.journal.Await(1, "receive", `"`+tool+`"`)
			kit.Eventually(t, "the idle server to be stopped", func() bool {
				ends := slices.Concat(e.journal.Events("eof"), e.journal.Events("DELETE"))
				return slices.ContainsFunc(ends, func(end kit.Event) bool { return end.Time.After(calls[0].Time) })
			})
		}
		kit.Succeeded(t, w.Tool("info", "{}"))
		awaitStop("info")
		kit.Equal(t, "the call after one that only read", w.Tool("remember", `{"text":"staging"}`).Text(), "staging")
		awaitStop("remember")

		w.contactsBefore = e.contacts()
		listedTools(t, w.Client)
		w.wantAsleep()
		kit.Equal(t, "told of the loss", w.Tool("say", "{}").LostState(), true)
		e.wantRuns("say", 0)
		w.Works()
	})
}

// unusedLimit is how long a server that was started for its lists may stay unused.
const unusedLimit = 30 * time.Second

func TestLazyStopsOnlyAServerThatWasNeverUsed(t *testing.T) {
	kit.Long(t)
	eachLazy(t, lazySetup.isLocalSameEra, func(t *testing.T, e *lazyEntry) {
		used := e.start().open()
		usedPID := used.ServerPID() // a read-only tool

		e.variables = []string{"REGION=other"}
		e.prepare = func(c *kit.Client) { c.Capabilities = "{}" }
		opened := time.Now()
		unused := e.start().open()
		kit.Equal(t, "the second window started its server", unused.isAwake(), true)
		lists := e.journal.Received("tools/list")
		unusedPID := lists[len(lists)-1].PID

		time.Sleep(unusedLimit)
		kit.Eventually(t, "the unused server to stop", func() bool {
			ends := e.journal.Events("eof")
			at := slices.IndexFunc(ends, func(end kit.Event) bool { return end.PID == unusedPID })
			if at >= 0 && ends[at].Time.Sub(opened) < unusedLimit {
				t.Errorf("it was stopped after %v", ends[at].Time.Sub(opened))
			}
			return at >= 0
		})
		unused.contactsBefore = e.contacts()
		listedTools(t, unused.Client)
		unused.wantAsleep().Works()
		kit.Equal(t, "announcements", len(unused.Seen(kit.ToolsChanged)), 0)
		kit.Equal(t, "the process that was used", used.ServerPID(), usedPID)
	})
}
