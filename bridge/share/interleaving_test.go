package share

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"mcp-bridge/bridge"
	"mcp-bridge/bridge/keep"
	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var quietLog = slog.New(slog.DiscardHandler)

// A model is a legacy server on a fake clock. Like one on stdio, it never says which call
// a question belongs to; the text of the question does, for the test to check.
type model struct {
	answersCancelled bool          // as the Go SDK does, and the TypeScript SDK does not
	withdrawAfter    time.Duration // a question that has no answer by then

	mu      sync.Mutex
	runs    map[string]int
	running int
	child   *modelChild
	work    sync.WaitGroup
}

type modelChild struct {
	*bridge.Link
	*model
	cancels map[framing.JSON]context.CancelFunc
	answers map[framing.JSON]chan framing.Message
}

func (m *model) dial(_ context.Context, home bridge.Caller) (bridge.Conn, error) {
	c := &modelChild{model: m, cancels: map[framing.JSON]context.CancelFunc{}, answers: map[framing.JSON]chan framing.Message{}}
	c.Link = bridge.NewLink(c, home, quietLog)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.child = c
	return c, nil
}

func (c *modelChild) Close() { c.End(errors.New("the child died")) }

func (c *modelChild) Request(_ context.Context, x *bridge.Exchange) error {
	req := x.Request
	switch req.Method() {
	case framing.Initialize:
		c.Deliver(framing.NewResult(req.ID(), `{"protocolVersion":"2025-11-25","capabilities":{}}`), nil)
	case framing.CallTool:
		ctx, cancel := context.WithCancel(c.Life())
		c.mu.Lock()
		defer c.mu.Unlock()
		c.cancels[req.ID()] = cancel
		c.runs[req.Get("arguments", "caller").Text()]++
		c.running++
		c.work.Go(func() {
			result := c.run(ctx, req)
			c.mu.Lock()
			c.running--
			c.mu.Unlock()
			if ctx.Err() == nil || c.answersCancelled {
				c.Deliver(framing.NewResult(req.ID(), result), nil)
			}
		})
	default:
		c.Deliver(framing.NewError(req.ID(), framing.Errorf(framing.CodeMethodNotFound, "unknown")), nil)
	}
	return nil
}

// run works for each of the call's pauses, and asks between them.
func (c *modelChild) run(ctx context.Context, req framing.Message) (result framing.JSON) {
	caller := req.Get("arguments", "caller")
	var heard []framing.JSON
	first := true
	for pause := range req.Get("arguments", "pauses").Items() {
		if !first {
			answer, ok := c.ask(ctx, framing.Quote(fmt.Sprint(caller.Text(), "/", len(heard))), caller)
			if heard = append(heard, answer); !ok {
				return framing.Object("caller", caller, "isError", "true")
			}
		}
		first = false
		if wait.Sleep(ctx, time.Duration(pause.Int())) != nil {
			break
		}
	}
	return framing.Object("caller", caller, "heard", framing.Array(heard...))
}

func (c *modelChild) ask(ctx context.Context, id, caller framing.JSON) (framing.JSON, bool) {
	answered := make(chan framing.Message, 1)
	c.mu.Lock()
	c.answers[id] = answered
	c.mu.Unlock()
	c.Deliver(framing.NewRequest(framing.Elicit, framing.Object("message", caller)).WithID(id), nil)
	withdraw := framing.NewNotification(framing.Cancelled, framing.Object("requestId", id))
	select {
	case answer := <-answered:
		return answer.Get("content"), !answer.IsError()
	case <-time.After(c.withdrawAfter):
		c.Deliver(withdraw, nil)
	case <-ctx.Done():
		if c.answersCancelled {
			defer time.AfterFunc(time.Millisecond, func() { c.Deliver(withdraw, nil) }) // after the response
		}
	}
	return "", false
}

func (c *modelChild) Abandon(x *bridge.Exchange, _ framing.Message) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cancel := c.cancels[x.Request.ID()]; cancel != nil {
		cancel()
	}
	return true
}

func (c *modelChild) Send(_ context.Context, m framing.Message) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if m.IsResponse() {
		c.answers[m.ID()] <- m
	}
	return nil
}

func toolCall(tool, caller string, pauses ...time.Duration) framing.Message {
	var items []framing.JSON
	for _, pause := range pauses {
		items = append(items, framing.Int(int64(pause)))
	}
	return framing.NewRequest(framing.CallTool, framing.Object("name", framing.Quote(tool),
		"arguments", framing.Object("caller", framing.Quote(caller), "pauses", framing.Array(items...)),
		"_meta", framing.Object(framing.MetaVersion, framing.Quote(framing.ModernVersion), framing.MetaCapabilities, `{"elicitation":{}}`)))
}

func retryOf(req, asked framing.Message) framing.Message {
	var answers framing.JSON
	for key := range asked.Get("inputRequests").Members() {
		answers = answers.With(key, framing.Object("action", `"accept"`, "content", req.Get("arguments", "caller")))
	}
	return req.With("inputResponses", answers).With("requestState", asked.Get("requestState"))
}

// converse makes a call with all its retries, checks that all it gets is its own, and
// reports whether it got a full result.
func converse(ctx context.Context, t *testing.T, server bridge.Peer, req framing.Message, thinking time.Duration) bool {
	caller := req.Get("arguments", "caller")
	for next := req; ; {
		start := time.Now()
		resp, err := server.Call(ctx, next, bridge.Nobody)
		if took := time.Since(start); took > 2*time.Minute {
			t.Errorf("%s waited %v", caller, took)
		}
		if err != nil {
			return false
		}
		if resp.Get("resultType") != `"input_required"` {
			for answer := range resp.Get("heard").Items() {
				if answer != caller {
					t.Errorf("the call of %s got the answer of %s", caller, answer)
				}
			}
			if resp.Get("caller") != caller {
				t.Errorf("%s got %s", caller, resp)
			}
			return resp.Get("isError") == ""
		}
		for _, input := range resp.Get("inputRequests").Members() {
			if owner := input.Get("params", "message"); owner != caller {
				t.Errorf("%s got the question of %s", caller, owner)
			}
		}
		if wait.Sleep(ctx, thinking) != nil {
			return false
		}
		next = retryOf(req, resp)
	}
}

// withModel runs test on a fake clock. Afterwards no call may have run twice, or still be running.
func withModel(t *testing.T, m *model, test func(t *testing.T, router *Router)) {
	synctest.Test(t, func(t *testing.T) {
		m.runs = map[string]int{}
		router := New(Options{Options: keep.Options{Dial: m.dial, Log: quietLog}, Translate: true})
		defer time.Sleep(time.Second) // for the spare workers to go
		defer m.work.Wait()
		defer router.Close()
		test(t, router)
		time.Sleep(bridge.RetryWithin + time.Minute)
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.running != 0 {
			t.Errorf("%d calls are still running at the server", m.running)
		}
		for caller, runs := range m.runs {
			if runs != 1 {
				t.Errorf("the call of %s ran %d times", caller, runs)
			}
		}
	})
}

func pick(random *rand.Rand, choices ...time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(choices[random.IntN(len(choices))]) + 1))
}

func TestInterleavings(t *testing.T) {
	const ms, s = time.Millisecond, time.Second
	var mu sync.Mutex
	calls, completed := 0, 0
	for seed := range uint64(1500) {
		random := rand.New(rand.NewPCG(seed, 0))
		m := &model{answersCancelled: seed%2 == 0, withdrawAfter: []time.Duration{2 * s, time.Minute, time.Hour}[seed%3]}
		withModel(t, m, func(t *testing.T, router *Router) {
			var callers sync.WaitGroup
			for i := range 2 + random.IntN(10) {
				pauses := []time.Duration{pick(random, ms, 50*ms, 50*ms, 2*s, 20*s)}
				tool := random.IntN(4)
				for range []int{0, 1, 2, random.IntN(2)}[tool] {
					pauses = append(pauses, pick(random, ms, 50*ms, 2*s))
				}
				req := toolCall(fmt.Sprint("tool", tool), fmt.Sprint("caller", i), pauses...)
				delay, thinking := pick(random, 0, 200*ms, 30*s), pick(random, 0, 200*ms, 5*s, 5*s, 20*time.Minute)
				patience := pick(random, 100*ms, 3*s, 1000*time.Hour, 1000*time.Hour, 1000*time.Hour)
				callers.Go(func() {
					time.Sleep(delay)
					ctx, cancel := context.WithTimeout(t.Context(), patience)
					defer cancel()
					ok := converse(ctx, t, router, req, thinking)
					mu.Lock()
					defer mu.Unlock()
					if calls++; ok {
						completed++
					}
				})
			}
			if death := pick(random, s, 30*s); seed%5 == 0 {
				time.Sleep(death)
				m.mu.Lock()
				if m.child != nil {
					m.child.Close()
				}
				m.mu.Unlock()
			}
			callers.Wait()
		})
		if t.Failed() {
			t.Fatalf("seed %d", seed)
		}
	}
	if t.Logf("%d of %d calls completed", completed, calls); completed < calls/3 {
		t.Error("too few calls completed for the test to mean much")
	}
}

// All callers get their first question before any answers, and then all answer at once.
func TestEightCallersWithTwoQuestionsEach(t *testing.T) {
	withModel(t, &model{withdrawAfter: time.Hour}, func(t *testing.T, router *Router) {
		var callers sync.WaitGroup
		together := time.Now().Add(5 * time.Second)
		for i := range 8 {
			callers.Go(func() {
				req := toolCall("ask", fmt.Sprint("caller", i), time.Millisecond, time.Millisecond, time.Millisecond)
				asked, _ := router.Call(t.Context(), req, bridge.Nobody)
				time.Sleep(time.Until(together))
				if !converse(t.Context(), t, router, retryOf(req, asked), time.Second) {
					t.Errorf("caller %d got no result", i)
				}
			})
		}
		callers.Wait()
	})
}

func isBadState(err error) bool {
	return err != nil && framing.CodeOf(err) == framing.CodeInvalidParams && strings.Contains(err.Error(), "the requestState is unknown")
}

func isTooMany(err error) bool {
	return err != nil && framing.CodeOf(err) == framing.CodeOverloaded && strings.Contains(err.Error(), "too many calls are waiting")
}

func TestRequestStateIsRefusedWhenMisused(t *testing.T) {
	withModel(t, &model{withdrawAfter: time.Hour}, func(t *testing.T, router *Router) {
		ask := func(caller string) (retry framing.Message) {
			req := toolCall("ask", caller, 0, 0)
			asked, _ := router.Call(t.Context(), req, bridge.Nobody)
			return retryOf(req, asked)
		}
		expect := func(ctx context.Context, what string, retry framing.Message, isWanted func(error) bool) {
			if _, err := router.Call(ctx, retry, bridge.Nobody); !isWanted(err) {
				t.Errorf("%s: got %v", what, err)
			}
		}
		retry, late := ask("a"), ask("b")
		expect(t.Context(), "forged", retry.With("requestState", `"AAAA"`), isBadState)
		expect(t.Context(), "other arguments", retry.With("arguments", late.Get("arguments")), isBadState)
		expect(t.Context(), "another tool", retry.With("name", `"other"`), isBadState)
		expect(t.Context(), "right", retry, func(err error) bool { return err == nil })
		expect(t.Context(), "reused", retry, isBadState)
		expect(bridge.WithIdentity(t.Context(), "other"), "another identity", late, isBadState)
		time.Sleep(bridge.RetryWithin + time.Second)
		expect(t.Context(), "expired", late, isBadState)
	})
}

// finishesIn makes calls at once, with no pause for thought, and returns how long they took.
func finishesIn(t *testing.T, router *Router, calls ...framing.Message) time.Duration {
	start := time.Now()
	var callers sync.WaitGroup
	for _, req := range calls {
		callers.Go(func() {
			if !converse(t.Context(), t, router, req, 0) {
				t.Errorf("%s got no result", req.Get("arguments", "caller"))
			}
		})
	}
	callers.Wait()
	return time.Since(start)
}

func TestToolThatAskedOnceStopsTakingTurns(t *testing.T) {
	withModel(t, &model{withdrawAfter: time.Hour}, func(t *testing.T, router *Router) {
		finishesIn(t, router, toolCall("tool", "asker", 0, 0))
		if took := finishesIn(t, router, toolCall("tool", "a", time.Second), toolCall("tool", "b", time.Second)); took != 2*time.Second {
			t.Errorf("just after a question, two calls took %v: they should take turns", took)
		}
		for i := range 100 {
			finishesIn(t, router, toolCall("tool", fmt.Sprint("quiet", i), time.Millisecond))
		}
		if took := finishesIn(t, router, toolCall("tool", "c", time.Second), toolCall("tool", "d", time.Second)); took != time.Second {
			t.Errorf("after 100 quiet runs, two calls took %v", took)
		}
	})
}

func TestQuestionThatStaysAmbiguousIsRefused(t *testing.T) {
	withModel(t, &model{withdrawAfter: time.Hour}, func(t *testing.T, router *Router) {
		var bystander sync.WaitGroup
		defer bystander.Wait()
		bystander.Go(func() { finishesIn(t, router, toolCall("slow", "bystander", time.Minute)) })
		time.Sleep(time.Second)
		start := time.Now()
		resp, err := router.Call(t.Context(), toolCall("ask", "asker", 0, 0), bridge.Nobody)
		if resp.Get("isError") != "true" || time.Since(start) != maxHold {
			t.Errorf("after %v, got %v, %v; want the question refused after %v", time.Since(start), resp, err, maxHold)
		}
	})
}

func TestCallsThatWaitForAnAnswerAreCapped(t *testing.T) {
	withModel(t, &model{withdrawAfter: time.Hour}, func(t *testing.T, router *Router) {
		const size = 9 << 20
		padding, waiting := framing.Quote(strings.Repeat("y", size)), 0
		for i := range 40 {
			resp, err := router.Call(t.Context(), toolCall("ask", fmt.Sprint(i), 0, 0).With("padding", padding), bridge.Nobody)
			if resp.NeedsInput() {
				waiting++
			} else if !isTooMany(err) {
				t.Errorf("got %v, %v", resp, err)
			}
			time.Sleep(time.Minute / 10)
		}
		if want := 256 << 20 / size; waiting != want {
			t.Errorf("%d calls wait, want %d", waiting, want)
		}
	})
}

func TestCallsThatWaitForAnAnswerAreCappedInNumber(t *testing.T) {
	withModel(t, &model{withdrawAfter: time.Hour}, func(t *testing.T, router *Router) {
		for i := range 1024 {
			// Two applications, since one process may have no more questions open than that either.
			client := framing.Object("name", framing.Quote(fmt.Sprint(i%2)))
			resp, err := router.Call(t.Context(), toolCall("ask", fmt.Sprint(i), 0, 0).WithMeta(framing.MetaClient, client), bridge.Nobody)
			if !resp.NeedsInput() {
				t.Fatalf("call %d got %v, %v", i, resp, err)
			}
		}
		resp, err := router.Call(t.Context(), toolCall("ask", "one more", 0, 0), bridge.Nobody)
		if !isTooMany(err) {
			t.Errorf("one more call got %v, %v", resp, err)
		}
	})
}

func TestHabitsAreBounded(t *testing.T) {
	seen := askHistory{}
	for i := range 2 * maxHistory {
		latest := round{name: fmt.Sprint(i)}
		seen.noteQuestion(latest)
		if len(seen) > maxHistory || seen.of(latest) != asks {
			t.Fatalf("after tool %d there are %d habits, and its own is %v", i, len(seen), seen.of(latest))
		}
	}
}
