package bridge

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

// A redialRig is a Redialer that has shaken hands, with every server that it has dialled.
type redialRig struct {
	*Redialer
	client  recorder
	reloads wait.Signal

	mu      sync.Mutex
	servers []*fakeServer
	broken  bool // new servers die at once
}

func withRedialer(t *testing.T, recovery Recovery, test func(*testing.T, *redialRig)) {
	synctest.Test(t, func(t *testing.T) {
		r := new(redialRig)
		r.Redialer = Redial(t.Context(), Redialing{Dial: r.dial, Unsolicited: &r.client, Recovery: func() Recovery { return recovery }, Reloads: &r.reloads})
		defer r.Close()
		r.call(t, framing.Initialize, "{}")
		test(t, r)
	})
}

func (r *redialRig) dial(_ context.Context, unsolicited Caller) (Conn, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	server := newFakeServer(unsolicited)
	r.servers = append(r.servers, server)
	if r.broken {
		server.End(framing.Failf("exited").WithOutcome(framing.Unreached))
	}
	return server, nil
}

func (r *redialRig) setBroken(broken bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.broken = broken
}

func (r *redialRig) dialled() []*fakeServer {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.servers
}

func (r *redialRig) call(t *testing.T, method string, params framing.JSON) {
	t.Helper()
	if _, err := r.Call(t.Context(), framing.NewRequest(method, params), Nobody); err != nil {
		t.Errorf("%s: %v", method, err)
	}
}

func TestNewConversationIsSetUpOnceForAllWhoWait(t *testing.T) {
	withRedialer(t, OnNextCall, func(t *testing.T, r *redialRig) {
		r.call(t, framing.Subscribe, `{"uri":"kept"}`)
		r.call(t, framing.Subscribe, `{"uri":"dropped"}`)
		r.call(t, framing.Unsubscribe, `{"uri":"dropped"}`)
		r.call(t, framing.SetLevel, `{"level":"info"}`)
		r.servers[0].Close()
		want(t, "conversations before a call", len(r.dialled()), 1)
		var calls sync.WaitGroup
		for range 3 {
			calls.Go(func() { r.call(t, framing.Ping, "") })
		}
		calls.Wait()
		want(t, "conversations", len(r.dialled()), 2)
		want(t, "messages", fmt.Sprint(methods(r.servers[1].received())), "[initialize logging/setLevel resources/subscribe ping ping ping]")
		want(t, "told", fmt.Sprint(methods(r.client.told)), "[notifications/tools/list_changed]")
	})
}

func TestCallThatMayHaveRunIsNotResent(t *testing.T) {
	withRedialer(t, AtOnce, func(t *testing.T, r *redialRig) {
		time.AfterFunc(time.Second, r.servers[0].Close)
		_, err := r.Call(t.Context(), hang, Nobody)
		want(t, "outcome", framing.OutcomeOf(err), framing.MayHaveRun)
		want(t, "the new conversation", fmt.Sprint(methods(r.dialled()[1].received())), "[initialize]")
	})
}

func TestRedialerMayEndWithItsConversation(t *testing.T) {
	withRedialer(t, Never, func(t *testing.T, r *redialRig) {
		r.servers[0].Close()
		want(t, "conversations", len(r.dialled()), 1)
		want(t, "ended", wait.IsClosed(r.Done()), true)
	})
}

func TestCrashLoopPausesUntilTheCodeChanges(t *testing.T) {
	withRedialer(t, AtOnce, func(t *testing.T, r *redialRig) {
		r.setBroken(true)
		r.servers[0].Close()
		time.Sleep(time.Hour)
		tries := len(r.dialled())
		if perMinute := tries / 60; perMinute > 30 {
			t.Errorf("%d starts a minute", perMinute)
		}
		r.setBroken(false)
		r.reloads.Fire()
		want(t, "conversations, with no time passed", len(r.dialled()), tries+1)
	})
}

func TestCallerShortensThePauseOfACrashLoop(t *testing.T) {
	withRedialer(t, AtOnce, func(t *testing.T, r *redialRig) {
		r.setBroken(true)
		r.servers[0].Close()
		time.Sleep(time.Hour)
		for tries := len(r.dialled()); len(r.dialled()) == tries; {
			time.Sleep(10 * time.Millisecond) // until a pause has just begun
		}
		r.setBroken(false)
		start := time.Now()
		r.call(t, framing.Ping, "")
		if took := time.Since(start); took > longestWait*3/2 { // with its jitter
			t.Errorf("the call waited %v", took)
		}
	})
}

// Calls, crashes and reloads meet in any order. No call is sent twice, and no conversation is left open.
func TestRedialerInterleavings(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		withRedialer(t, Recovery(seed%3), func(t *testing.T, r *redialRig) {
			var events sync.WaitGroup
			for i := range 30 {
				delay, kind := time.Duration(random.IntN(8))*time.Second, random.IntN(8)
				events.Go(func() {
					time.Sleep(delay)
					switch kind {
					case 0:
						r.reloads.Fire()
					case 1:
						r.mu.Lock()
						defer r.mu.Unlock()
						r.servers[len(r.servers)-1].Close()
					case 2:
						r.setBroken(i%2 == 0)
					default:
						ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
						defer cancel()
						_, _ = r.Call(ctx, hang.With("name", framing.Int(int64(i))), Nobody)
					}
				})
			}
			events.Wait()
			r.Close()
			sent := map[framing.JSON]bool{}
			for _, server := range r.dialled() {
				want(t, "closed", wait.IsClosed(server.Done()), true)
				for _, m := range server.received() {
					if m.Method() == framing.CallTool {
						want(t, "sent before", sent[m.Get("name")], false)
						sent[m.Get("name")] = true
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
	withRedialer(t, Never, func(t *testing.T, r *redialRig) {
		for method, grace := range map[string]time.Duration{framing.Listen: 0, framing.CallTool: beforeReload} {
			time.AfterFunc(time.Second, r.reloads.Fire)
			start := time.Now()
			_, err := r.Call(t.Context(), framing.NewRequest(method, `{"hang":true}`), Nobody)
			want(t, method+" failed", err != nil, true)
			want(t, method+" lasted", time.Since(start), time.Second+grace)
			r.call(t, framing.Ping, "")
		}
	})
}

// A pool that is full ends an idle session to make room, and may pick the one that is dialling.
func TestDialMayCloseItsOwnRedialer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r *Redialer
		server := newFakeServer(Nobody)
		r = Redial(t.Context(), Redialing{Dial: func(context.Context, Caller) (Conn, error) {
			r.Close()
			return server, nil
		}})
		_, err := r.Call(t.Context(), hang, Nobody)
		want(t, "did not run", framing.DidNotRun(err), true)
		want(t, "the late conversation was closed", wait.IsClosed(server.Done()), true)
	})
}
