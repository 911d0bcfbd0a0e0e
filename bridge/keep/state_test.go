package keep

import (
	"context"
	"testing"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
)

const (
	useStaging = `{"name":"use"}`
	dropTable  = `{"name":"drop"}`
)

// runs counts the calls of a tool that have reached any process.
func (r *rig) runs(tool string) (count int) {
	for _, p := range r.started() {
		for _, m := range p.received() {
			if m.Get("name").Text() == tool {
				count++
			}
		}
	}
	return count
}

func TestEveryLossIsToldOnce(t *testing.T) {
	for name, lose := range map[string]func(*rig, *guest){
		"a crash":     func(_ *rig, g *guest) { g.first.Close() },
		"an idle end": func(*rig, *guest) { time.Sleep(time.Hour) },
		"giving way": func(r *rig, _ *guest) {
			r.limit = 1
			r.greet().Close()
		},
		"a crash, and a list": func(_ *rig, g *guest) {
			g.first.Close()
			g.must(framing.ListTools, "")
		},
		"two crashes": func(r *rig, g *guest) {
			g.first.Close()
			g.must(framing.ListTools, "")
			r.latest().Close()
		},
		"a file that changes during a task": func(r *rig, g *guest) {
			g.must(framing.CallTool, `{"name":"export","result":{"task":{"taskId":"t"}}}`)
			r.saves.Fire()
		},
		"a file that changes during a call": func(r *rig, g *guest) {
			call := g.begin(framing.CallTool, hanging)
			r.saves.Fire()
			r.equal("the call failed", <-call != nil, true)
		},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, serving, func(r *rig) {
				r.watch()
				g := r.greet()
				g.must(framing.CallTool, useStaging)
				lose(r, g)
				r.equal("the first call", g.request(framing.CallTool, dropTable), errStateLost)
				r.equal("its runs", r.runs("drop"), 0)
				g.must(framing.CallTool, dropTable)
			})
		})
	}
}

func TestSaveIsNoLoss(t *testing.T) {
	withRig(t, serving, func(r *rig) {
		r.watch()
		g := r.greet()
		g.must(framing.CallTool, useStaging)
		r.saves.Fire()
		g.must(framing.CallTool, dropTable)
		r.equal("processes", len(r.started()), 2)
	})
}

func TestReadOnlyToolsLeaveNothingToLose(t *testing.T) {
	withRig(t, serving, func(r *rig) {
		g := r.greet()
		g.must(framing.ListTools, `{"result":{"tools":[{"name":"look","annotations":{"readOnlyHint":true}}]}}`)
		g.must(framing.CallTool, `{"name":"look"}`)
		g.first.Close()
		g.must(framing.CallTool, dropTable)
	})
}

// afterLoss returns a guest that has yet to be told of lost state.
func (r *rig) afterLoss() *guest {
	g := r.greet()
	g.must(framing.CallTool, useStaging)
	g.first.Close()
	return g
}

func TestOnlyAToolCallsResultTellsOfALoss(t *testing.T) {
	withRig(t, serving, func(r *rig) {
		g := r.afterLoss()
		r.equal("a read", g.request(framing.ReadResource, reading), errStateLostForRead)
		r.equal("a prompt", g.request(framing.GetPrompt, `{"name":"p"}`), errStateLostForRead)
		r.equal("a retry", g.request(framing.CallTool, `{"name":"drop","requestState":"s"}`), errStateLostForRetry)

		impatient, cancel := context.WithTimeout(r.Context(), refusalDelay/2)
		defer cancel()
		_, err := g.Call(impatient, framing.NewRequest(framing.CallTool, dropTable), bridge.Nobody)
		r.equal("a cancelled call did not run", framing.DidNotRun(err), true)

		r.equal("a tool call", g.request(framing.CallTool, dropTable), errStateLost)
		g.must(framing.ReadResource, reading)
	})
}

func TestCallThatArrivedBeforeTheLossWasToldIsRefused(t *testing.T) {
	withRig(t, serving, func(r *rig) {
		g := r.afterLoss()
		req := framing.NewRequest(framing.CallTool, dropTable)
		delayed := bridge.WithArrival(r.Context(), req)
		first := g.begin(framing.CallTool, dropTable)
		time.Sleep(refusalDelay / 2)
		companion := g.begin(framing.CallTool, dropTable)
		r.equal("the first", <-first, errStateLost)
		g.must(framing.CallTool, useStaging)
		r.equal("its companion", <-companion, errStateLost)
		_, err := g.Call(delayed, req, bridge.Nobody)
		r.equal("one that was delayed", err, errStateLost)
		r.equal("runs", r.runs("drop"), 0)

		r.latest().Close()
		r.equal("after the next loss", g.request(framing.CallTool, dropTable), errStateLost)
	})
}

func TestEachClientOfASharedConversationIsTold(t *testing.T) {
	withRig(t, serving, func(r *rig) {
		shared := r.keeper.NewConversation(r.Context(), r.open, bridge.Nobody, nil)
		defer shared.Close()
		call := func(from *Client) error {
			_, err := shared.Call(WithClient(r.Context(), from), framing.NewRequest(framing.CallTool, useStaging), bridge.Nobody)
			return err
		}
		first, second := new(Client), new(Client)
		r.equal("before the loss", []error{call(first), call(second)}, []error{nil, nil})
		r.latest().Close()
		r.equal("a client that knew nothing", call(new(Client)), nil)
		r.equal("the first", []error{call(first), call(first)}, []error{errStateLost, nil})
		r.equal("the second", []error{call(second), call(second)}, []error{errStateLost, nil})
	})
}
