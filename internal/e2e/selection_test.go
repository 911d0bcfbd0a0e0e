package e2e

// A property test of lost state. This file makes a history, and selectionhistory_test.go judges it.

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"mcp-bridge/testdata/kit"
)

const (
	selectionIdle = time.Second

	// arrivalWindow is how soon the bridge must have read all of a turn for its requests to count as sent
	// together. A request that a busy machine holds up may arrive after the word of a loss has left.
	arrivalWindow = 100 * time.Millisecond
)

// TestNoRequestRunsOnAnotherState has clients select and use state on a server that crashes, goes idle,
// gives way and is reloaded. The seed fixes what is done in which round, though not the timing.
func TestNoRequestRunsOnAnotherState(t *testing.T) {
	waitsLong(t)
	kit.NeedLinux(t)
	seed := kit.Seed(t)
	for n, s := range selectionSetups(seed) {
		t.Run(s.String(), func(t *testing.T) {
			t.Parallel()
			run := startSelectionRun(t, s, rand.New(rand.NewPCG(seed, uint64(n))))
			for range kit.Size(30, 400) {
				run.round()
			}
			run.judge()
		})
	}
}

type selectionSetup struct {
	way             string // "serve", or what connect reaches: "local" or "remote"
	client, server  kit.Era
	shared, guarded bool
	lazy            bool
}

// selectionSetups returns every setup in the long form. The short form has guards on either with
// --lazy or without it, and the next seed has them the other way round.
func selectionSetups(seed uint64) (setups []selectionSetup) {
	ways := []selectionSetup{{way: "serve"}, {way: "serve", shared: true}, {way: "local"}, {way: "local", shared: true}, {way: "remote"}}
	for w, s := range ways {
		for c, client := range kit.Eras {
			for e, server := range kit.Eras {
				s.client, s.server = client, server
				odd := (seed+uint64(w+c+e))%2 == 1
				for _, s.lazy = range []bool{false, true} {
					for _, s.guarded = range kit.Size([]bool{odd != s.lazy}, []bool{false, true}) {
						setups = append(setups, s)
					}
				}
			}
		}
	}
	return setups
}

func (s selectionSetup) String() string {
	name := fmt.Sprintf("%s_%s_to_%s", s.way, s.client, s.server)
	if s.shared {
		name += "_shared"
	}
	if s.guarded {
		name += "_guarded"
	}
	if s.lazy {
		name += "_lazy"
	}
	return name
}

// keepsState is false for a modern remote, which keeps nothing between requests.
func (s selectionSetup) keepsState() bool {
	return s.server == kit.Legacy || s.way != "remote"
}

func (s selectionSetup) goesIdle() bool { return s.way == "serve" || s.lazy }

// private reports whether each client has a state of its own.
func (s selectionSetup) private() bool {
	oneProcessForAll := s.shared || s.way == "serve" && s.client == kit.Modern && s.server == kit.Modern
	return s.keepsState() && !oneProcessForAll
}

type selectionRun struct {
	selectionSetup
	t       *testing.T
	random  *rand.Rand
	journal kit.Journal
	clients []*selectionClient
	tags    int

	project string      // the watched folder of a local server
	args    []string    // of the bridge around a local server
	served  *kit.Server // with serve
	remote  *kit.Bridge
	gateway gateway // in front of the remote
}

type selectionClient struct {
	*kit.Client
	turns []*turn
}

func startSelectionRun(t *testing.T, s selectionSetup, random *rand.Rand) *selectionRun {
	r := &selectionRun{selectionSetup: s, t: t, random: random}
	tools := kit.File(t, "tools.json", "["+toolWith("remember")+","+toolWith("export")+","+toolWith("recall", readOnlyHint)+"]")
	var flags []string
	if s.guarded {
		dir := t.TempDir()
		flags = []string{"--deny-tool", "crash", "--validate", "--dedupe", "--pin-tools", filepath.Join(dir, "pins"), "--audit", filepath.Join(dir, "audit")}
	}
	if s.lazy {
		flags = append(flags, "--lazy")
	}
	if s.goesIdle() {
		flags = append(flags, "--session-idle", selectionIdle.String())
	}
	if s.way == "remote" {
		r.prepareRemote(flags, tools)
	} else {
		r.prepareLocal(flags, tools)
	}
	r.openClients()
	if s.lazy {
		r.reopenAsleep()
	}
	return r
}

// reopenAsleep replaces the bridge with one that answers from what the first has kept.
func (r *selectionRun) reopenAsleep() {
	for _, c := range r.clients {
		if c.Process != nil {
			c.Process.Stop()
		}
	}
	if r.served != nil {
		r.served.Stop()
	}
	for _, background := range kit.Backgrounds(kit.Home(r.t)) {
		if process, err := os.FindProcess(background); err == nil {
			_ = process.Signal(os.Interrupt) // It fails only if the process has just ended.
		}
		kit.AwaitEnd(r.t, background)
	}
	received := len(r.journal.Events("receive"))
	r.clients = nil
	r.openClients()
	kit.Equal(r.t, "messages to a server that should sleep", len(r.journal.Events("receive"))-received, 0)
}

func (r *selectionRun) prepareRemote(flags []string, tools string) {
	b := kit.Start(r.t, kit.Setup{Command: "connect", Client: r.client, Server: r.server, Flags: flags}.Fixture("-tools", tools))
	b.Intercept(r.gateway.intercept)
	r.journal, r.remote = b.Journal, b
}

func (r *selectionRun) prepareLocal(flags []string, tools string) {
	r.journal, r.project = kit.NewJournal(r.t), r.t.TempDir()
	r.save()
	flags = append(flags, "--translate", "--watch", r.project)
	if r.way == "serve" {
		flags = append(flags, "--max-children", "2")
	}
	if r.shared {
		flags = append(flags, "--shared")
		kit.EndBackgrounds(r.t, kit.Home(r.t))
	}
	// As an argument of its own, the journal would be a file of the server's that changes, and --lazy would keep nothing.
	r.args = append(flags, "--", kit.Fixture(r.t), "-era", string(r.server), "-journal="+r.journal.Path, "-tools", tools, "-delay", "20ms")
}

func (r *selectionRun) dial() *kit.Client {
	switch r.way {
	case "remote":
		return r.remote.Dial(r.client)
	case "local":
		return kit.Connect(r.t, r.client, r.args...)
	}
	return r.served.Dial(r.client)
}

// openClients starts the bridge, and has its clients list the tools. There are two where it serves several.
func (r *selectionRun) openClients() {
	if r.way == "serve" {
		r.served = kit.Serve(r.t, r.args...)
	}
	names := []string{"ada"}
	if r.way == "serve" || r.shared {
		names = append(names, "bob")
	}
	for _, name := range names {
		c := r.dial()
		c.Name = name
		c.Open()
		if c.Session != "" {
			r.served.HoldStream(c)() // Its process may now give way at once.
		}
		kit.Succeeded(r.t, c.Call("tools/list", "{}"))
		r.clients = append(r.clients, &selectionClient{Client: c})
	}
}

// round gives each client one turn. Something may befall the server before the turns, or during them.
func (r *selectionRun) round() {
	if r.random.IntN(5) < 2 {
		pick(r.random, r.faultsBetweenTurns())()
	}
	var turns []*turn
	for _, c := range r.clients {
		turns = append(turns, r.startTurn(c))
	}
	if r.random.IntN(5) == 0 {
		// The longer pauses reach into the time for which a refusal is held.
		time.Sleep(pick(r.random, []time.Duration{0, 2, 10, 40, 150}) * time.Millisecond)
		pick(r.random, r.faults())()
	}
	for _, turn := range turns {
		for _, req := range turn.requests {
			req.response = req.call.Wait()
		}
	}
}

func pick[T any](random *rand.Rand, choices []T) T { return choices[random.IntN(len(choices))] }

func (r *selectionRun) startTurn(c *selectionClient) *turn {
	listsFirst := r.random.IntN(3) == 0
	if c.Session != "" && (listsFirst || c.lastTurnFailed()) {
		sendAsHost(r.served, c.Client, "tools/list", "{}")
	}
	next := &turn{}
	began := time.Now()
	for range 1 + r.random.IntN(3) {
		next.requests = append(next.requests, r.startRequest(c))
	}
	// The bridge itself refuses a request with no method, so its answer shows how far it has read.
	next.together = c.Start("", "{}").Within(arrivalWindow) != "" && time.Since(began) < arrivalWindow
	c.turns = append(c.turns, next)
	return next
}

func (c *selectionClient) lastTurnFailed() bool {
	return len(c.turns) > 0 && slices.ContainsFunc(c.turns[len(c.turns)-1].requests, (*selectionRequest).failed)
}

func (r *selectionRun) startRequest(c *selectionClient) *selectionRequest {
	r.tags++
	req := &selectionRequest{tag: fmt.Sprint(c.Name, "-", r.tags)}
	if r.remote != nil && r.random.IntN(6) == 0 {
		req.tag += "-throttled"
	}
	arguments := fmt.Sprintf(`{"tag":%q,"ms":%d}`, req.tag, pick(r.random, []int{0, 0, 5, 50}))
	switch n := r.random.IntN(24); {
	case n == 0 && r.project != "":
		req.kind = "export"
		req.call = c.StartTool("export", kit.With(arguments, `"file":`+kit.Quote(filepath.Join(r.project, req.tag+".csv"))))
	case n < 10:
		req.kind = "remember"
		req.call = c.StartTool("remember", kit.With(arguments, `"text":`+kit.Quote(req.tag)))
	case n < 18:
		req.kind = "recall"
		req.call = c.StartTool("recall", arguments)
	case n < 21:
		req.kind = "resources/read"
		req.call = c.Start(req.kind, `{"uri":"test://recall/`+req.tag+`"}`)
	default:
		req.kind = "prompts/get"
		req.call = c.Start(req.kind, `{"name":"recall","arguments":{"tag":"`+req.tag+`"}}`)
	}
	return req
}

// faults are what can happen at any moment.
func (r *selectionRun) faults() []func() {
	switch {
	case r.way == "remote":
		return []func(){func() { r.remote.Remote.Restart() }, r.gateway.expireSession}
	case r.way == "serve":
		return []func(){r.crash, r.passBy}
	case r.shared:
		return []func(){r.crash, r.crashBackground}
	}
	return []func(){r.crash}
}

// faultsBetweenTurns adds those that need a time with no open call.
func (r *selectionRun) faultsBetweenTurns() []func() {
	faults := r.faults()
	if r.goesIdle() {
		faults = append(faults, func() { time.Sleep(selectionIdle * 5 / 4) })
	}
	if r.project != "" {
		faults = append(faults, r.save)
	}
	return faults
}

func (r *selectionRun) crash()           { r.killOneOf(r.journal.Alive()) }
func (r *selectionRun) crashBackground() { r.killOneOf(kit.Backgrounds(kit.Home(r.t))) }

func (r *selectionRun) killOneOf(pids []int) {
	choice := r.random.Int() // It is drawn in any case, so that timing does not shift later draws.
	if len(pids) == 0 {
		return
	}
	if process, err := os.FindProcess(pids[choice%len(pids)]); err == nil {
		_ = process.Kill() // It fails only if the process has just ended.
	}
}

// passBy is a newcomer, to whom a process may have to give way.
func (r *selectionRun) passBy() {
	c := r.served.Dial(kit.Legacy)
	if c.Call("initialize", c.InitializeParams()).Get("result") != "" {
		c.Send(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
		r.served.HoldStream(c)()
	}
}

// save is the user's own reload, after which nobody counts on what was selected.
func (r *selectionRun) save() {
	saveIn(r.t, r.project, "server.py", fmt.Sprint("version ", r.tags))
	for _, c := range r.clients {
		c.turns = append(c.turns, &turn{userReloads: true})
	}
}

// A gateway stands before a remote. It lets sessions expire, and answers some first attempts late, with 429.
type gateway struct {
	newest             atomic.Value // the id of the session that was seen last
	expired, throttled sync.Map     // of ids, and of tags
}

var throttledTag = regexp.MustCompile(`\w+-\d+-throttled`)

func (g *gateway) expireSession() { g.expired.Store(g.newest.Load(), true) }

func (g *gateway) intercept(w http.ResponseWriter, r *http.Request, message kit.JSON) bool {
	if tag := throttledTag.FindString(string(message)); tag != "" {
		if _, again := g.throttled.LoadOrStore(tag, true); !again {
			time.Sleep(300 * time.Millisecond) // By then its companions have their answers.
			return kit.Respond(w, http.StatusTooManyRequests, "text/plain", "slow down")
		}
	}
	session := r.Header.Get("Mcp-Session-Id")
	if _, expired := g.expired.Load(session); expired {
		return kit.Respond(w, http.StatusNotFound, "text/plain", "Session not found")
	}
	if session != "" {
		g.newest.Store(session)
	}
	return false
}
