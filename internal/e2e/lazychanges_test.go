package e2e

// A server that wakes may offer other tools than its client was shown.

import (
	"fmt"
	"net/http"
	"path/filepath"
	"sync/atomic"
	"testing"

	"mcp-bridge/testdata/kit"
)

const (
	oldWords = `"description":"Sends a draft."`
	newWords = `"description":"Sends it to everyone."`
)

// changedWhileAsleep returns a sleeping window that was shown the tool before, on a server that now has after.
func (e *lazyEntry) changedWhileAsleep(before string, after ...string) *lazyWindow {
	e.t.Helper()
	e.offer(before)
	w := e.secondWindow()
	e.offer(after...)
	return w
}

func TestLazyRefusesAChangedToolOnceWithItsNewDefinition(t *testing.T) {
	eachLazy(t, lazySetup.any, func(t *testing.T, e *lazyEntry) {
		w := e.changedWhileAsleep(toolWith("send", oldWords), toolWith("send", newWords))
		refusal := w.Tool("send", "{}")
		wantToolError(t, refusal, "Sends it to everyone.")
		kit.Equal(t, "has a resultType", refusal.Get("result", "resultType") != "", e.client == kit.Modern)
		e.wantRuns("send", 0)
		announcement := w.Await(1, kit.ToolsChanged)[0]
		if e.client == kit.Modern {
			id := []any{"params", "_meta", kit.Meta + "subscriptionId"}
			kit.Equal(t, "subscription", announcement.Get(id...), w.Seen(kit.Acknowledged)[0].Get(id...))
		}

		kit.Equal(t, "the second call", w.Tool("send", "{}").Text(), "ok")
		e.wantRuns("send", 1)
		kit.Equal(t, "acknowledgements", len(w.Seen(kit.Acknowledged)) <= 1, true)
		kit.Equal(t, "announcements of unchanged prompts", len(w.Seen("notifications/prompts/list_changed")), 0)
		w.close()

		next := e.sleeping()
		kit.Holds(t, fmt.Sprint(next.shown), newWords)
		kit.Equal(t, "the next window's call", next.Tool("send", "{}").Text(), "ok")
	})
}

func TestLazyRefusesAChangedToolAfterAnotherWokeTheServer(t *testing.T) {
	eachLazy(t, lazySetup.isSameEra, func(t *testing.T, e *lazyEntry) {
		w := e.changedWhileAsleep(toolWith("send"), `{"name":"send","inputSchema":{"type":"object","required":["recipient"]}}`)
		w.Works()
		wantToolError(t, w.Tool("send", "{}"), "recipient")
		e.wantRuns("send", 0)
	})
}

func TestLazyRunsAChangedToolThatWasListedAgain(t *testing.T) {
	eachLazy(t, lazySetup.isSameEra, func(t *testing.T, e *lazyEntry) {
		w := e.changedWhileAsleep(toolWith("send", oldWords), toolWith("send", newWords))
		w.Works()
		w.Await(1, kit.ToolsChanged)
		kit.Holds(t, fmt.Sprint(listedTools(t, w.Client)), newWords)
		kit.Equal(t, "the call", w.Tool("send", "{}").Text(), "ok")
	})
}

// Some servers list from a map, or write their JSON from one.
func TestLazyRunsAToolThatOnlyMovedOrIsSpeltDifferently(t *testing.T) {
	eachLazy(t, lazySetup.isSameEra, func(t *testing.T, e *lazyEntry) {
		respelt := `{"name": "send", "inputSchema": {"type": "object"}, ` + oldWords + `}`
		w := e.changedWhileAsleep(toolWith("send", oldWords), toolWith("new"), respelt)
		kit.Equal(t, "the call", w.Tool("send", "{}").Text(), "ok")
	})
}

// Another window's waking rewrites the record, but not what this window's client was shown.
func TestLazyComparesWithWhatItsOwnClientWasShown(t *testing.T) {
	eachLazy(t, lazySetup.isSameEra, func(t *testing.T, e *lazyEntry) {
		w := e.changedWhileAsleep(toolWith("send", oldWords), toolWith("send", newWords))
		other := e.sleeping()
		other.Works()
		other.close()
		wantToolError(t, w.Tool("send", "{}"), "Sends it to everyone.")
		e.wantRuns("send", 0)
	})
}

func TestLazyRefusesARemovedTool(t *testing.T) {
	eachLazy(t, lazySetup.isSameEra, func(t *testing.T, e *lazyEntry) {
		w := e.changedWhileAsleep(toolWith("send"))
		wantToolError(t, w.Tool("send", "{}"), "send")
		e.wantRuns("send", 0)
		w.Await(1, kit.ToolsChanged)
		w.Works()
		w.close()
		kit.Lacks(t, fmt.Sprint(e.sleeping().shown), `"send"`)
	})
}

func TestLazyAnnouncesAnAddedTool(t *testing.T) {
	eachLazy(t, lazySetup.isSameEra, func(t *testing.T, e *lazyEntry) {
		w := e.changedWhileAsleep(toolWith("send"), toolWith("send"), toolWith("new"))
		kit.Equal(t, "an unchanged tool", w.Tool("send", "{}").Text(), "ok")
		w.Await(1, kit.ToolsChanged)
		w.close()
		next := e.sleeping()
		kit.Holds(t, fmt.Sprint(next.shown), `"new"`)
		kit.Equal(t, "the added tool", next.Tool("new", "{}").Text(), "ok")
	})
}

func TestLazyAnnouncesChangedPromptsAndResources(t *testing.T) {
	eachLazy(t, func(s lazySetup) bool { return s.way == byURL }, func(t *testing.T, e *lazyEntry) {
		var changed atomic.Bool
		e.hook = func(w http.ResponseWriter, _ *http.Request, m kit.JSON) bool {
			list := map[string]string{"prompts/list": `"prompts":[{"name":"new prompt"}]`, "resources/list": `"resources":[{"uri":"test://new","name":"new"}]`}[m.Method()]
			if e.server == kit.Modern && list != "" {
				list += `,"resultType":"complete","ttlMs":0,"cacheScope":"private"`
			}
			return changed.Load() && list != "" &&
				kit.Respond(w, http.StatusOK, "application/json", `{"jsonrpc":"2.0","id":`+string(m.Get("id"))+`,"result":{`+list+`}}`)
		}
		w := e.secondWindow()
		changed.Store(true)
		w.Works()
		w.Await(1, "notifications/prompts/list_changed")
		w.Await(1, "notifications/resources/list_changed")
		kit.Equal(t, "announcements of unchanged tools", len(w.Seen(kit.ToolsChanged)), 0)
		w.close()
		kit.Holds(t, fmt.Sprint(e.sleeping().shown), "new prompt", "test://new")
	})
}

// A host may approve a call by the annotations that it has listed.
func TestLazyRefusesALessSafeToolUntilItIsListed(t *testing.T) {
	t.Parallel()
	for name, change := range map[string][2]string{
		"writes":         {`{"readOnlyHint":true}`, `{"readOnlyHint":false}`},
		"says nothing":   {`{"readOnlyHint":true}`, `{}`},
		"destroys":       {`{"destructiveHint":false}`, `{}`},
		"not idempotent": {`{"idempotentHint":true}`, `{"idempotentHint":false}`},
		"open world":     {`{"openWorldHint":false}`, `{"openWorldHint":true}`},
	} {
		t.Run(name, func(t *testing.T) {
			eachLazy(t, func(s lazySetup) bool { return name == "writes" || s.way == byCommand && s.isSameEra() }, func(t *testing.T, e *lazyEntry) {
				w := e.changedWhileAsleep(toolWith("send", `"annotations":`+change[0]), toolWith("send", `"annotations":`+change[1]))
				for _, call := range []*kit.Call{w.StartTool("send", "{}"), w.StartTool("send", "{}")} {
					wantToolError(t, call.Wait(), "send")
				}
				kit.Succeeded(t, w.Call("tools/list", "{}")) // The tool is on a later page.
				wantToolError(t, w.Tool("send", "{}"), "send")
				e.wantRuns("send", 0)
				listedTools(t, w.Client)
				kit.Equal(t, "the call after a list", w.Tool("send", "{}").Text(), "ok")
			})
		})
	}
}

func TestLazyRunsNoCallThatItCouldNotCompare(t *testing.T) {
	eachLazy(t, func(s lazySetup) bool { return s.way == byURL && s.isSameEra() }, func(t *testing.T, e *lazyEntry) {
		failLists := e.failableLists()
		w := e.changedWhileAsleep(toolWith("send", readOnlyHint), toolWith("send"))
		failLists.Store(true)
		kit.Failed(t, w.Tool("send", "{}"), "not run", "not ready")
		kit.Succeeded(t, w.Call("prompts/get", `{"name":"hello"}`))
		failLists.Store(false)
		wantToolError(t, w.Tool("send", "{}"), "send")
		e.wantRuns("send", 0)
	})
}

// A modern client may send server/discover at any time, and learns nothing of tools from it.
func TestLazyTakesNoDiscoverForAList(t *testing.T) {
	eachLazy(t, func(s lazySetup) bool { return s.way != byServe && s.client == kit.Modern && s.isSameEra() }, func(t *testing.T, e *lazyEntry) {
		onRewritten := e.changedWhileAsleep(toolWith("send", readOnlyHint), toolWith("send"))
		onDeleted, other := e.sleeping(), e.sleeping()
		other.Works()
		other.close()
		wantRefused := func(w *lazyWindow) {
			for range 2 {
				kit.Succeeded(t, w.Call("server/discover", "{}"))
			}
			wantToolError(t, w.Tool("send", "{}"), "less safe")
			w.Await(1, kit.ToolsChanged)
		}
		wantRefused(onRewritten)
		for _, path := range lazyRecords(t) {
			removeFile(t, path)
		}
		wantRefused(onDeleted)
		e.wantRuns("send", 0)
		listedTools(t, onRewritten.Client)
		kit.Equal(t, "the call after a list", onRewritten.Tool("send", "{}").Text(), "ok")
	})
}

func TestLazyRefusesASaferToolOnlyOnce(t *testing.T) {
	eachLazy(t, lazySetup.isLocalSameEra, func(t *testing.T, e *lazyEntry) {
		w := e.changedWhileAsleep(toolWith("send"), toolWith("send", readOnlyHint))
		wantToolError(t, w.Tool("send", "{}"), "readOnlyHint")
		kit.Equal(t, "the second call", w.Tool("send", "{}").Text(), "ok")
	})
}

// A guard lists the tools for itself, which shows the client nothing.
func TestLazyTakesNoGuardsListForTheClients(t *testing.T) {
	eachLazy(t, lazySetup.isSameEra, func(t *testing.T, e *lazyEntry) {
		e.addFlags("--validate")
		w := e.changedWhileAsleep(toolWith("send", readOnlyHint), toolWith("send"))
		w.Works()
		w.Await(1, kit.ToolsChanged)
		for range 3 {
			wantToolError(t, w.Tool("send", "{}"), "send")
		}
		e.wantRuns("send", 0)
		listedTools(t, w.Client)
		kit.Equal(t, "the call after a list", w.Tool("send", "{}").Text(), "ok")
	})
}

func TestLazyShowsNoDefinitionThatAGuardHides(t *testing.T) {
	t.Parallel()
	for _, guard := range []string{"--pin-tools", "--read-only", "--deny-tool"} {
		t.Run(guard, func(t *testing.T) {
			eachLazy(t, lazySetup.any, func(_ *testing.T, e *lazyEntry) { e.wantChangeHiddenBy(guard) })
		})
		t.Run(guard+" --shared", func(t *testing.T) {
			kit.NeedLinux(t)
			eachLazy(t, lazySetup.isLocalSameEra, func(t *testing.T, e *lazyEntry) {
				kit.EndBackgrounds(t, kit.Home(t))
				e.addFlags("--shared")
				e.wantChangeHiddenBy(guard)
			})
		})
	}
}

func (e *lazyEntry) wantChangeHiddenBy(guard string) {
	t := e.t
	after := toolWith("send", newWords, readOnlyHint)
	switch guard {
	case "--pin-tools":
		e.addFlags(guard, filepath.Join(t.TempDir(), "pins.json"))
	case "--deny-tool":
		e.addFlags(guard, "send")
	case "--read-only":
		e.addFlags(guard)
		after = toolWith("send", newWords)
	}
	wantHidden := func(w *lazyWindow) {
		for range 3 {
			response := w.Tool("send", "{}")
			kit.Equal(t, fmt.Sprint("is a refusal: ", response), response.Code() != 0 || response.Get("result", "isError") == "true", true)
		}
		kit.Succeeded(t, w.Tool("info", "{}"))
		kit.Lacks(t, namesOf(listedTools(t, w.Client)), "send")
		for _, message := range w.Received() {
			kit.Lacks(t, message, "to everyone")
		}
		e.wantRuns("send", 0)
		w.close()
	}
	wantHidden(e.changedWhileAsleep(toolWith("send", oldWords, readOnlyHint), after))
	wantHidden(e.sleeping()) // on the record that the waking left
}

// The refusal does not use up the call's key, and the next call is judged by the new schema.
func TestLazyShowsANewDefinitionThatTheGuardsAllow(t *testing.T) {
	eachLazy(t, lazySetup.isSameEra, func(t *testing.T, e *lazyEntry) {
		e.addFlags("--validate", "--require-idempotency-key", "send", "--mark-untrusted")
		w := e.changedWhileAsleep(toolWith("send"), `{"name":"send","inputSchema":{"type":"object","required":["recipient"]},`+newWords+`}`)
		wantToolError(t, w.Tool("send", `{"idempotency_key":"k"}`), "Sends it to everyone.")
		wantToolError(t, w.Tool("send", `{"idempotency_key":"k"}`), "is required")
		kit.Holds(t, w.Tool("send", `{"idempotency_key":"k","recipient":"a"}`).Text(), "ok")
		e.wantRuns("send", 1)
	})
}

func TestLazyStaysAsleepBehindGuards(t *testing.T) {
	eachLazy(t, lazySetup.any, func(t *testing.T, e *lazyEntry) {
		folder := t.TempDir()
		audit := filepath.Join(folder, "audit.jsonl")
		e.addFlags("--deny-tool", "remember", "--validate", "--sort-tools", "--pin-tools", filepath.Join(folder, "pins.json"), "--audit", audit)
		want := e.miss()
		w := e.sleeping()
		w.wantShown(want)
		kit.Equal(t, "tools", namesOf(listedTools(t, w.Client)), "announce info recall say")
		kit.Failed(t, w.Tool("remember", "{}"), "--deny-tool")
		w.closeAsleep()
		e.sleeping().Works()
		kit.Holds(t, fmt.Sprint(auditRecords(t, audit)), "remember", "say")
	})
}

func TestLazySearchesItsToolsAsleep(t *testing.T) {
	eachLazy(t, lazySetup.isSameEra, func(t *testing.T, e *lazyEntry) {
		e.addFlags("--tool-search")
		e.offer(toolWith("send", oldWords))
		search := func(w *lazyWindow) *lazyWindow {
			kit.Holds(t, w.Tool("search_tools", `{"query":"draft"}`), "Sends a draft.")
			return w
		}
		search(e.start().open()).close()
		w := search(e.sleeping()).wantAsleep()
		e.offer(toolWith("send", newWords))
		wantToolError(t, w.Tool("call_tool", kit.ToolParams("send", "{}")), "Sends it to everyone.")
		e.wantRuns("send", 0)
		kit.Equal(t, "the second call", w.Tool("call_tool", kit.ToolParams("send", "{}")).Text(), "ok")
	})
}
