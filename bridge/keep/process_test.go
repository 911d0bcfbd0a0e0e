package keep

import (
	"context"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"
	"time"
	"weak"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
)

func TestNewProcessIsSetUpOnceForAllWhoWait(t *testing.T) {
	withRig(t, Options{}, func(r *rig) {
		g := r.greet()
		g.must(framing.Subscribe, `{"uri":"kept"}`)
		g.must(framing.Subscribe, `{"uri":"dropped"}`)
		g.must(framing.Unsubscribe, `{"uri":"dropped"}`)
		g.must(framing.SetLevel, `{"level":"info"}`)
		g.first.Close()
		r.equal("processes before a call", len(r.started()), 1)
		var calls sync.WaitGroup
		for range 3 {
			calls.Go(func() { g.must(framing.Ping, "") })
		}
		calls.Wait()
		r.equal("processes", len(r.started()), 2)
		r.equal("messages", r.latest().methods(), "[initialize notifications/initialized logging/setLevel resources/subscribe ping ping ping]")
		r.equal("told", g.told.methods(), "[notifications/tools/list_changed]")
	})
}

func TestCallThatMayHaveRunIsNotResent(t *testing.T) {
	withRig(t, Options{OneClient: true}, func(r *rig) {
		g := r.greet()
		time.AfterFunc(time.Second, g.first.Close)
		r.equal("outcome", framing.OutcomeOf(g.request(framing.CallTool, hanging)), framing.MayHaveRun)
		r.equal("the new process", r.started()[1].methods(), "[initialize notifications/initialized]")
	})
}

func TestCrashLoopPausesUntilTheCodeChanges(t *testing.T) {
	withRig(t, Options{OneClient: true}, func(r *rig) {
		r.watch()
		g := r.greet()
		r.setBroken(true)
		g.first.Close()
		time.Sleep(time.Hour)
		tries := len(r.started())
		if perMinute := tries / 60; perMinute > 30 {
			r.Errorf("%d starts a minute", perMinute)
		}
		r.setBroken(false)
		r.saves.Fire()
		r.equal("processes, with no time passed", len(r.started()), tries+1)
	})
}

func TestCallerShortensThePauseOfACrashLoop(t *testing.T) {
	withRig(t, Options{OneClient: true}, func(r *rig) {
		g := r.greet()
		r.setBroken(true)
		g.first.Close()
		time.Sleep(time.Hour)
		for tries := len(r.started()); len(r.started()) == tries; {
			time.Sleep(10 * time.Millisecond) // until a pause has just begun
		}
		r.setBroken(false)
		start := time.Now()
		g.must(framing.Ping, "")
		if took := time.Since(start); took > longestPause*3/2 { // with its jitter
			r.Errorf("the call waited %v", took)
		}
	})
}

// Calls, crashes, idle ends and reloads meet in any order. No call is sent twice, and no process is left running.
func TestInterleavings(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		withRig(t, []Options{{}, {OneClient: true}, {Idle: time.Second}}[seed%3], func(r *rig) {
			r.watch()
			g := r.greet()
			var events sync.WaitGroup
			for i := range 30 {
				delay, kind := time.Duration(random.IntN(8))*time.Second, random.IntN(8)
				events.Go(func() {
					time.Sleep(delay)
					switch kind {
					case 0:
						r.saves.Fire()
					case 1:
						r.mu.Lock()
						defer r.mu.Unlock()
						r.processes[len(r.processes)-1].Close()
					case 2:
						r.setBroken(i%2 == 0)
					default:
						ctx, cancel := context.WithTimeout(r.Context(), 2*time.Second)
						defer cancel()
						_, _ = g.Call(ctx, framing.NewRequest(framing.CallTool, hanging).With("number", framing.Int(int64(i))), bridge.Nobody)
					}
				})
			}
			events.Wait()
			g.Close()
			sent := map[framing.JSON]bool{}
			for _, p := range r.started() {
				r.equal("left running", p.isAlive(), false)
				for _, m := range p.received() {
					if m.Method() == framing.CallTool {
						r.equal("sent before", sent[m.Get("number")], false)
						sent[m.Get("number")] = true
					}
				}
			}
		})
		if t.Failed() {
			t.Fatalf("seed %d", seed)
		}
	}
}

func TestReloadWaitsForCallsButNotForListens(t *testing.T) {
	withRig(t, Options{}, func(r *rig) {
		r.watch()
		g := r.greet()
		for method, grace := range map[string]time.Duration{framing.Listen: 0, framing.CallTool: reloadGrace} {
			time.AfterFunc(time.Second, r.saves.Fire)
			start := time.Now()
			r.equal(method+" failed", g.request(method, hanging) != nil, true)
			r.equal(method+" lasted", time.Since(start), time.Second+grace)
			g.must(framing.Ping, "")
		}
	})
}

func TestConversationMayBeClosedWhileItsProcessStarts(t *testing.T) {
	withRig(t, Options{}, func(r *rig) {
		g := r.arrive()
		r.keeper.Dial = func(ctx context.Context, unsolicited bridge.Caller) (bridge.Conn, error) {
			g.Close()
			return r.dial(ctx, unsolicited)
		}
		r.equal("did not run", framing.DidNotRun(g.request(framing.CallTool, hanging)), true)
		r.equal("the late process lives", r.latest().isAlive(), false)
	})
}

func TestClosedConversationIsNotKeptForTheNextSave(t *testing.T) {
	withRig(t, Options{}, func(r *rig) {
		r.watch()
		c := r.keeper.NewConversation(r.Context(), r.open, bridge.Nobody, new(Client))
		_, err := c.Call(r.Context(), framing.NewRequest(framing.Initialize, "{}"), bridge.Nobody)
		r.equal("the handshake's error", err, nil)
		c.Close()
		closed := weak.Make(c)
		time.Sleep(time.Hour)
		r.processes = nil
		runtime.GC()
		r.equal("it is freed", closed.Value() == nil, true)
	})
}

func TestEndOfAFailedHandshakeIsNotReplayed(t *testing.T) {
	withRig(t, Options{OneClient: true}, func(r *rig) {
		r.setBroken(true)
		g := r.arrive()
		r.equal("initialize failed", g.request(framing.Initialize, "{}") != nil, true)
		r.equal("initialized failed", g.Notify(r.Context(), framing.NewNotification(framing.Initialized, "")) != nil, true)
		r.setBroken(false)
		g.must(framing.Initialize, "{}")
		r.equal("messages", r.latest().methods(), "[initialize]")
	})
}
