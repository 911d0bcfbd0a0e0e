package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"mcp-bridge/testdata/kit"
)

const (
	chaosClients = 2 // connect processes
	chaosWorkers = 4 // callers on each
)

// TestChaos sends calls through connect, a relay and serve, while children are killed, connections
// cut and calls cancelled. The seed fixes what is done to which call, though not the timing.
func TestChaos(t *testing.T) {
	t.Parallel()
	kit.NeedLinux(t)
	seed := kit.Seed(t)
	kit.Only(t, "serve", func(t *testing.T, s kit.Setup) {
		run := &chaosRun{t: t, seed: seed, calls: kit.Size(600, 25_000), faultEvery: kit.Size(100, 250), Bridge: kit.Start(t, s)}
		run.relay = kit.StartRelay(t, run.HTTP.URL)
		var clients []*kit.Client
		var workers sync.WaitGroup
		for range chaosClients {
			clients = append(clients, kit.Connect(t, s.Client, run.relay.URL, "--header", "X-API-Key: "+kit.Token).Open())
		}
		for n := range chaosClients * chaosWorkers {
			workers.Go(func() { run.work(clients[n%chaosClients]) })
		}
		workers.Wait()
		for _, c := range clients {
			c.AwaitRecovery()
			c.Process.Stop()
			wantSingleAnswers(t, c)
		}
		run.audit()
	})
}

type chaosRun struct {
	*kit.Bridge
	t                 *testing.T
	relay             *kit.Relay
	seed              uint64
	calls, faultEvery int

	next, failed, cancelled, kills, cuts atomic.Int64
	succeeded, refused                   sync.Map // of tags
}

func (r *chaosRun) work(c *kit.Client) {
	for n := int(r.next.Add(1)); n <= r.calls && !r.t.Failed(); n = int(r.next.Add(1)) {
		random := rand.New(rand.NewPCG(r.seed, uint64(n)))
		tag, tool := fmt.Sprint("call-", n), "progress"
		// A shared legacy child's questions wait for cancelled calls to age, which would stall the run.
		if random.IntN(10) == 0 && !withholdsRoots(r.Setup) {
			tool = "ask"
		}
		call := c.Start("tools/call", fmt.Sprintf(`{"name":%q,"arguments":{"text":%q,"count":1,"ms":%d},"_meta":{"progressToken":%[2]q}}`, tool, tag, random.IntN(3)))
		if n%r.faultEvery == 0 {
			r.injectFault(n/r.faultEvery%2 == 0, random)
		}
		if random.IntN(20) == 0 {
			time.Sleep(time.Duration(random.IntN(2000)) * time.Microsecond)
			call.Cancel()
			r.cancelled.Add(1)
		} else {
			r.check(tag, call.Wait())
		}
	}
}

func (r *chaosRun) injectFault(cut bool, random *rand.Rand) {
	if cut {
		r.relay.Cut()
		r.cuts.Add(1)
	} else if children := r.Children(); len(children) > 0 {
		child, _ := os.FindProcess(children[random.IntN(len(children))])
		if child.Kill() == nil {
			r.kills.Add(1)
		}
	}
}

func (r *chaosRun) check(tag string, response kit.JSON) {
	if response.LostState() {
		r.refused.Store(tag, true)
		return
	}
	if response.Get("result") != "" {
		kit.Equal(r.t, "whose result", cmp.Or(response.Structured("text").Str(), response.Text()), tag)
		r.succeeded.Store(tag, true)
		return
	}
	kit.Failed(r.t, response)
	r.failed.Add(1)
	time.Sleep(100 * time.Millisecond) // Or an outage would use up the calls.
}

func wantSingleAnswers(t *testing.T, c *kit.Client) {
	answered := map[kit.JSON]bool{}
	for _, m := range c.Received() {
		switch id := m.Get("id"); m.Method() {
		case "":
			kit.Equal(t, "id "+string(id)+" answered before", answered[id], false)
			answered[id] = true
		case kit.Progress:
			kit.Equal(t, "whose progress", m.Get("params", "message"), m.Get("params", "progressToken"))
		}
	}
}

// audit compares the server's ledger with what the callers saw.
func (r *chaosRun) audit() {
	type round struct {
		tag   string
		retry bool
	}
	runs := map[round]int{}
	for _, event := range r.Journal.Received("tools/call") {
		params := event.Message.Get("params")
		if key := (round{params.Get("arguments", "text").Str(), params.Get("inputResponses") != ""}); key.tag != "" {
			runs[key]++
			kit.Equal(r.t, "runs of "+key.tag, runs[key], 1)
		}
	}
	for tag := range r.refused.Range {
		kit.Equal(r.t, fmt.Sprint("runs of ", tag, ", which was told of lost state"), runs[round{tag.(string), false}], 0)
	}
	succeeded := 0
	for tag := range r.succeeded.Range {
		kit.Equal(r.t, fmt.Sprint("runs of ", tag, ", which succeeded"), runs[round{tag.(string), false}], 1)
		succeeded++
	}
	r.t.Logf("seed %d, %d calls: %d succeeded, %d failed, %d cancelled; %d children killed, %d cuts",
		r.seed, r.calls, succeeded, r.failed.Load(), r.cancelled.Load(), r.kills.Load(), r.cuts.Load())
	if succeeded < r.calls/2 || r.kills.Load() == 0 || r.failed.Load() == 0 {
		r.t.Error("the run shows little: too few calls succeeded, or no fault hit one")
	}
}
