package keep

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var quietLog = slog.New(slog.DiscardHandler)

// A fakeProcess answers a request at once, with its "result" if it has one, and never if it has "hang".
type fakeProcess struct {
	*bridge.Link
	journal
}

func (p *fakeProcess) Close() { p.End(errors.New("gone")) }

func (p *fakeProcess) isAlive() bool {
	synctest.Wait()
	return !wait.IsClosed(p.Done())
}

// ask puts a question that belongs to no call, and that a guest answers after thinking.
func (p *fakeProcess) ask(method string, thinking time.Duration) {
	p.Deliver(framing.NewRequest(method, framing.Object("thinking", framing.Int(int64(thinking)))).WithID(`"q"`), nil)
}

func (p *fakeProcess) Request(_ context.Context, x *bridge.Exchange) error {
	p.note(x.Request)
	if !x.Request.Get("hang").IsSet() {
		result := x.Request.Get("result").Or(`{"capabilities":{"tools":{"listChanged":true}}}`)
		p.Deliver(framing.NewResult(x.Request.ID(), result), nil)
	}
	return nil
}

func (p *fakeProcess) Abandon(_ *bridge.Exchange, cancelled framing.Message) bool {
	p.note(cancelled)
	return true
}

func (p *fakeProcess) Send(_ context.Context, m framing.Message) error {
	p.note(m)
	return nil
}

// A journal keeps the messages that have reached a process or a client.
type journal struct {
	mu       sync.Mutex
	messages []framing.Message
}

func (j *journal) note(m framing.Message) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.messages = append(j.messages, m)
}

func (j *journal) received() []framing.Message {
	synctest.Wait()
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.messages)
}

// methods has "answer" for a response.
func (j *journal) methods() (names []string) {
	for _, m := range j.received() {
		if m.IsResponse() {
			names = append(names, "answer")
		} else {
			names = append(names, m.Method())
		}
	}
	return names
}

// A rig is a Keeper of fake processes, on a fake clock. It is their Watcher too.
type rig struct {
	*testing.T
	keeper   *Keeper
	saves    wait.Signal
	isNeeded atomic.Bool

	mu        sync.Mutex
	processes []*fakeProcess
	broken    bool // new processes die at once
	limit     int  // on living processes; zero is none
}

// serving has the idle times of serve.
var serving = Options{Idle: 30 * time.Minute, Abandoned: 2 * time.Minute}

func withRig(t *testing.T, options Options, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t}
		options.Dial, options.Log, options.IsNeeded = r.dial, quietLog, r.isNeeded.Load
		r.keeper = New(options)
		t.Cleanup(func() {
			r.keeper.Close()
			time.Sleep(time.Second) // for the spare workers to go
		})
		test(r)
	})
}

// watch has the code change whenever r.saves fires. It must come before the first conversation.
func (r *rig) watch() { r.keeper.Code = NewCode(r) }

func (r *rig) Look() {}

func (r *rig) Version(context.Context) (context.Context, error) { return r.saves.Next(), nil }

func (r *rig) dial(_ context.Context, unsolicited bridge.Caller) (bridge.Conn, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	living := slices.DeleteFunc(slices.Clone(r.processes), func(p *fakeProcess) bool { return wait.IsClosed(p.Done()) })
	if r.limit > 0 && len(living) >= r.limit {
		return nil, framing.Overloaded("no more processes may run")
	}
	p := new(fakeProcess)
	p.Link = bridge.NewLink(p, unsolicited, quietLog)
	r.processes = append(r.processes, p)
	if r.broken {
		p.End(framing.Failf("exited").WithOutcome(framing.Unreached))
	}
	return p, nil
}

// open is an Open with no translator.
func (r *rig) open(ctx context.Context, unsolicited bridge.Caller, gate Gate) (bridge.Conn, error) {
	return gate(func(ctx context.Context, unsolicited bridge.Caller) (bridge.Conn, error) {
		spare, err := r.keeper.TakeSpare(ctx)
		if err != nil {
			return nil, err
		}
		return spare.Attach(unsolicited), nil
	})(ctx, unsolicited)
}

func (r *rig) setBroken(broken bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.broken = broken
}

func (r *rig) started() []*fakeProcess {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.processes
}

func (r *rig) latest() *fakeProcess {
	started := r.started()
	return started[len(started)-1]
}

// equal compares values as they print.
func (r *rig) equal(what string, got, want any) {
	r.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		r.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// A guest is a legacy client with its conversation.
type guest struct {
	*Conversation
	rig   *rig
	told  journal
	first *fakeProcess
}

// arrive returns a guest that has sent nothing.
func (r *rig) arrive() *guest {
	g := &guest{rig: r}
	g.Conversation = r.keeper.NewConversation(r.Context(), r.open, g, new(Client))
	r.Cleanup(g.Close)
	return g
}

// greet returns a guest that has shaken hands.
func (r *rig) greet() *guest {
	r.Helper()
	g := r.arrive()
	g.must(framing.Initialize, `{"capabilities":{"roots":{}}}`)
	r.equal("the handshake's end", g.Notify(r.Context(), framing.NewNotification(framing.Initialized, "")), nil)
	g.first = r.latest()
	return g
}

func (g *guest) Tell(n framing.Message) { g.told.note(n) }
func (g *guest) Reached(bridge.Stage)   {}

// Ask answers after the question's "thinking".
func (g *guest) Ask(ctx context.Context, question framing.Message) bridge.Wait {
	return func() (framing.Message, error) {
		err := wait.Sleep(ctx, time.Duration(question.Get("thinking").Int()))
		return framing.NewResult(question.ID(), "{}"), err
	}
}

func (g *guest) request(method string, params framing.JSON) error {
	req := framing.NewRequest(method, params)
	_, err := g.rig.keeper.Code.Wrap(bridge.Server{Modern: g}).Modern.Call(bridge.WithArrival(g.rig.Context(), req), req, bridge.Nobody)
	return err
}

// begin returns when the request has got as far as it can with no time passing.
func (g *guest) begin(method string, params framing.JSON) (outcome <-chan error) {
	failure := make(chan error, 1)
	go func() { failure <- g.request(method, params) }()
	synctest.Wait()
	return failure
}

func (g *guest) must(method string, params framing.JSON) {
	g.rig.Helper()
	g.rig.equal("the error of "+method, g.request(method, params), nil)
}

const hanging = `{"name":"slow","hang":true}`
