package keep

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
)

// alive says of each guest whether its first process still runs.
func alive(guests ...*guest) (lives []bool) {
	for _, g := range guests {
		lives = append(lives, g.first.isAlive())
	}
	return lives
}

func TestLeastRecentlyUsedProcessGivesWay(t *testing.T) {
	withRig(t, serving, func(r *rig) {
		r.limit = 3
		idlest := r.greet()
		time.Sleep(time.Second)
		idle, working := r.greet(), r.greet()
		working.begin(framing.CallTool, hanging)
		time.Sleep(time.Minute)
		r.greet().Listen()
		r.equal("after one newcomer", alive(idlest, idle, working), "[false true true]")
		r.greet().Listen()
		r.equal("after two", alive(idlest, idle, working), "[false false true]")
		r.equal("the code for a third", framing.CodeOf(r.arrive().request(framing.Initialize, "{}")), framing.CodeOverloaded)
		r.equal("after three", alive(working), "[true]")
	})
}

func TestTaskKeepsItsProcessUntilItIsOver(t *testing.T) {
	tell := func(status framing.JSON) func(*guest) {
		return func(g *guest) {
			g.first.Deliver(framing.NewNotification("notifications/tasks/status", framing.Object("taskId", `"t"`, "status", status)), nil)
		}
	}
	for name, c := range map[string]struct {
		then  func(*guest)
		lives bool
	}{
		"its result waits":      {tell(`"completed"`), true},
		"it has failed":         {tell(`"failed"`), false},
		"its result is fetched": {func(g *guest) { g.must("tasks/result", `{"taskId":"t"}`) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, serving, func(r *rig) {
				g := r.greet()
				g.must(framing.CallTool, `{"name":"slow","result":{"task":{"taskId":"t","ttl":36000000}}}`)
				c.then(g)
				time.Sleep(time.Hour)
				r.equal("the process lives", g.first.isAlive(), c.lives)
			})
		})
	}
}

func TestAbandonedProcessGivesWayFirstAndAtOnce(t *testing.T) {
	withRig(t, serving, func(r *rig) {
		r.limit = 3
		streamless, listening := r.greet(), r.greet()
		listening.Listen()
		time.Sleep(time.Minute)
		abandoned := r.greet()
		abandoned.Listen()()
		start := time.Now()
		r.greet()
		r.equal("the newcomer's wait", time.Since(start), "0s")
		r.equal("processes that live", alive(streamless, listening, abandoned), "[true true false]")
	})
}

func TestNewcomerWaitsUntilAClientWithNoStreamIsQuiet(t *testing.T) {
	withRig(t, serving, func(r *rig) {
		r.limit = 1
		streamless, start := r.greet(), time.Now()
		r.greet()
		r.equal("the newcomer's wait", time.Since(start), giveWayAfter)
		r.equal("the old process lives", streamless.first.isAlive(), false)
	})
}

func TestNewcomerIsRefusedInTimeWhileAClientKeepsCalling(t *testing.T) {
	withRig(t, serving, func(r *rig) {
		r.limit = 1
		working, start := r.greet(), time.Now()
		for i := range 2 {
			time.AfterFunc(time.Duration(i+1)*(2*time.Second+time.Millisecond), func() { working.must(framing.ListTools, "") })
		}
		r.equal("code", framing.CodeOf(r.arrive().request(framing.Initialize, "{}")), framing.CodeOverloaded)
		r.equal("the newcomer's wait", time.Since(start), roomWithin)
		r.equal("the old process lives", working.first.isAlive(), true)
	})
}

func TestNewcomersWhoComeTogetherAreAllServed(t *testing.T) {
	withRig(t, serving, func(r *rig) {
		r.limit = 8
		for range r.limit {
			r.greet().Listen()()
		}
		var newcomers sync.WaitGroup
		for range r.limit {
			newcomers.Go(func() { r.arrive().must(framing.Initialize, "{}") })
		}
		newcomers.Wait()
		for i, p := range r.started() {
			r.equal(fmt.Sprint("process ", i, " lives"), p.isAlive(), i >= r.limit)
		}
	})
}

func TestProcessInUseNeitherGivesWayNorGoesIdle(t *testing.T) {
	for name, use := range map[string]func(*guest){
		"a call":          func(g *guest) { g.begin(framing.CallTool, hanging) },
		"a modern listen": func(g *guest) { g.begin(framing.Listen, hanging) },
		"a stream":        func(g *guest) { g.Listen() },
		"a question":      func(g *guest) { g.first.ask(framing.Elicit, time.Hour) },
		"a task":          func(g *guest) { g.must(framing.CallTool, `{"name":"x","result":{"resultType":"task","taskId":"t"}}`) },
		"a retry to come": func(g *guest) { g.must(framing.CallTool, needingInput) },
		"something else":  func(g *guest) { g.rig.isNeeded.Store(true) },
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, serving, func(r *rig) {
				r.limit = 1
				g := r.greet()
				g.Listen()()
				use(g)
				time.Sleep(bridge.RetryWithin - time.Second)
				r.equal("the newcomer's code", framing.CodeOf(r.arrive().request(framing.Initialize, "{}")), framing.CodeOverloaded)
				r.equal("the process lives", g.first.isAlive(), true)
			})
		})
	}
}

const needingInput = `{"name":"x","result":{"resultType":"input_required","requestState":"s"}}`

func TestProcessGoesIdleOnceItsWorkIsOver(t *testing.T) {
	for name, work := range map[string]func(*guest){
		"a retry has come": func(g *guest) {
			g.must(framing.CallTool, needingInput)
			g.must(framing.CallTool, `{"name":"x","requestState":"s"}`)
		},
		"a retry never comes": func(g *guest) {
			g.must(framing.CallTool, needingInput)
			time.Sleep(bridge.RetryWithin)
		},
		"a task has expired": func(g *guest) {
			g.must(framing.CallTool, `{"name":"x","result":{"task":{"taskId":"t","ttl":3600000}}}`)
			time.Sleep(time.Hour)
		},
		"a question is answered":  func(g *guest) { g.first.ask(framing.Elicit, 0) },
		"only a ping is in doubt": func(g *guest) { g.first.ask(framing.Ping, time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, serving, func(r *rig) {
				g := r.greet()
				g.Listen()()
				work(g)
				time.Sleep(serving.Abandoned + time.Second)
				r.equal("the process lives", g.first.isAlive(), false)
			})
		})
	}
}

func TestStoppedProcessComesBackOnlyForAMessageThatNeedsOne(t *testing.T) {
	withRig(t, serving, func(r *rig) {
		r.watch()
		g := r.greet()
		time.Sleep(serving.Idle)
		r.equal("the idle process lives", g.first.isAlive(), false)
		g.must(framing.Ping, "")
		r.equal("new roots", g.Notify(r.Context(), framing.NewNotification(framing.RootsChanged, "")), nil)
		r.saves.Fire()
		r.equal("processes after a ping, new roots and a save", len(r.started()), 1)
		g.must(framing.ListTools, "")
		r.equal("the next process", r.started()[1].methods(), "[initialize notifications/initialized tools/list]")
	})
}

func TestCrashLoopEndsWhenItsClientStopsListening(t *testing.T) {
	withRig(t, serving, func(r *rig) {
		g := r.greet()
		stop := g.Listen()
		r.setBroken(true)
		g.first.Close()
		r.equal("it is restarted", len(r.started()) > 1, true)
		stop()
		time.Sleep(time.Minute)
		tries := len(r.started())
		time.Sleep(time.Hour)
		r.equal("processes an hour later", len(r.started()), tries)
	})
}

func TestSubscriptionsComeBackWithTheStream(t *testing.T) {
	for name, end := range map[string]func(*guest){
		"an idle end": func(*guest) { time.Sleep(time.Hour) },
		"a crash":     func(g *guest) { g.first.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, serving, func(r *rig) {
				g := r.greet()
				g.must(framing.Subscribe, reading)
				g.Listen()()
				end(g)
				r.equal("processes before the stream", len(r.started()), 1)
				g.Listen()
				r.equal("processes", len(r.started()), 2)
				r.equal("the latest", r.latest().methods(), "["+handshake+" resources/subscribe]")
			})
		})
	}
}

func TestModernTaskThatIsOverKeepsNoProcess(t *testing.T) {
	for name, end := range map[string]func(*guest){
		"it is cancelled": func(g *guest) { g.must("tasks/cancel", `{"taskId":"t","result":{"resultType":"complete"}}`) },
		"a listen brings its result": func(g *guest) {
			g.begin(framing.Listen, hanging)
			received := g.first.received()
			listen := received[len(received)-1].ID()
			g.first.Deliver(framing.NewNotification("notifications/tasks", `{"taskId":"t","status":"completed"}`).WithMeta(framing.MetaSubscription, listen), nil)
			g.first.Deliver(framing.ListenResult(listen), nil)
		},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, serving, func(r *rig) {
				g := r.greet()
				g.must(framing.CallTool, `{"name":"x","result":{"resultType":"task","taskId":"t"}}`)
				end(g)
				time.Sleep(time.Hour)
				r.equal("the process lives", g.first.isAlive(), false)
			})
		})
	}
}

func TestClientThatHasJustAnsweredIsNotQuiet(t *testing.T) {
	withRig(t, serving, func(r *rig) {
		r.limit = 1
		r.greet().first.ask(framing.Elicit, time.Minute)
		time.Sleep(time.Minute + time.Second)
		start := time.Now()
		r.greet()
		r.equal("the newcomer's wait", time.Since(start), giveWayAfter-time.Second)
	})
}

func TestLackOfRoomDoesNotDelayTheNextStart(t *testing.T) {
	withRig(t, serving, func(r *rig) {
		r.limit = 1
		g, other := r.greet(), r.greet()
		other.Listen()
		for range 10 {
			r.equal("code", framing.CodeOf(g.request(framing.ListTools, "")), framing.CodeOverloaded)
		}
		other.Close()
		r.equal("the wait once there is room", g.waitOf(), "0s")
	})
}

func TestListeningClientThatFindsNoRoomIsRetriedWithPauses(t *testing.T) {
	withRig(t, serving, func(r *rig) {
		g := r.greet()
		g.Listen()
		var tries atomic.Int64
		r.keeper.Dial = func(context.Context, bridge.Caller) (bridge.Conn, error) {
			if tries.Add(1) > 1000 { // or a loop with no pause would stop the clock for good
				time.Sleep(time.Second)
			}
			return nil, framing.Overloaded("no more processes may run")
		}
		g.first.Close()
		time.Sleep(time.Minute)
		if tries.Load() > 30 {
			r.Errorf("%d tries in a minute", tries.Load())
		}
		g.Close()
	})
}
