package e2e

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"mcp-bridge/testdata/kit"
)

// readOnlySay returns a list of tools in which say and info are read-only, and remember is not.
func readOnlySay(t *testing.T) string {
	const readOnly = `"inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}`
	return kit.File(t, "tools.json", `[{"name":"say",`+readOnly+`},{"name":"info",`+readOnly+`},{"name":"remember","inputSchema":{"type":"object"}}]`)
}

func removeFile(t *testing.T, path string) {
	t.Helper()
	if err := os.Remove(path); err != nil {
		t.Fatal(err)
	}
}

// loseServer ends the process or the session that serves c, between two calls.
func loseServer(t *testing.T, b *kit.Bridge, c *kit.Client) {
	t.Helper()
	if b.Remote != nil {
		b.Remote.Restart()
		kit.Eventually(t, "a new session", func() bool { return c.Call("prompts/list", "{}").Get("result") != "" })
		return
	}
	process, err := os.FindProcess(c.ServerPID())
	if err == nil {
		err = process.Kill()
	}
	if err != nil {
		t.Fatal(err)
	}
	b.AwaitStderr("the server exited")
}

func onLegacyServer(s kit.Setup) bool { return s.Server == kit.Legacy }

func TestCallsMadeBeforeALossIsKnownDoNotRun(t *testing.T) {
	t.Parallel()
	kit.Where(t, onLegacyServer, func(t *testing.T, s kit.Setup) {
		b := kit.Start(t, s)
		c := b.Client()
		c.Tool("remember", `{"text":"staging"}`)
		loseServer(t, b, c)
		kit.Succeeded(t, c.Call("tools/list", "{}"))
		calls := []*kit.Call{c.StartTool("say", `{"text":"drop table"}`), c.StartTool("say", `{"text":"drop table"}`)}
		for _, call := range calls {
			response := call.Wait()
			kit.Equal(t, "told of the loss", response.LostState(), true)
			kit.Holds(t, response.Text(), "not run", "may be made again")
			kit.Equal(t, "has a resultType", response.Get("result", "resultType") != "", s.Client == kit.Modern)
		}
		kit.Equal(t, "runs", b.Journal.Count("drop table"), 0)
		c.Works()
	})
}

func TestLossAfterOnlyReadingIsInvisible(t *testing.T) {
	t.Parallel()
	kit.Where(t, onLegacyServer, func(t *testing.T, s kit.Setup) {
		b := kit.Start(t, s.Fixture("-tools", readOnlySay(t)))
		c := b.Client()
		kit.Succeeded(t, c.Call("tools/list", "{}"))
		c.Works()
		loseServer(t, b, c)
		c.Works()
		if b.Remote != nil { // the list is not asked for again, and still holds
			loseServer(t, b, c)
			c.Works()
		}
	})
}

// A modern remote keeps nothing between requests. A process may, whatever its era.
func TestModernServerLosesStateOnlyAsAProcess(t *testing.T) {
	t.Parallel()
	kit.Pair(t, kit.Modern, kit.Modern, func(t *testing.T, s kit.Setup) {
		b := kit.Start(t, s)
		c := b.Client()
		c.Tool("remember", `{"text":"staging"}`)
		loseServer(t, b, c)
		kit.Equal(t, "told of a loss", c.Tool("say", "{}").LostState(), b.Remote == nil)
		c.Works()
	})
}

func TestEachClientOfASharedProcessIsToldOfItsLoss(t *testing.T) {
	t.Parallel()
	b := kit.Start(t, legacyServe.With("--shared"))
	clients := []*kit.Client{b.Client(), b.Client(), b.Dial(kit.Modern)}
	for _, c := range clients {
		c.Works()
	}
	loseServer(t, b, clients[0])
	for _, c := range clients {
		c.IsToldOfLostState()
	}
	b.Client().Works() // A newcomer has lost nothing.
}

func TestIdleSharedProcessEnds(t *testing.T) {
	t.Parallel()
	kit.Where(t, func(s kit.Setup) bool { return s.Command == "serve" && s.Client == kit.Modern }, func(t *testing.T, s kit.Setup) {
		b := kit.Start(t, s.With("--session-idle", "1s"))
		c := b.Client()
		pid := c.ServerPID()
		kit.Eventually(t, "the idle process to stop", func() bool {
			return slices.ContainsFunc(b.Journal.Events("eof"), func(e kit.Event) bool { return e.PID == pid })
		})
		c.IsToldOfLostState()
	})
}

// After a 404 a host would start a new session and send the call again, and say nothing.
func TestCallToASessionThatWentIdleIsToldOfTheLoss(t *testing.T) {
	t.Parallel()
	b := kit.Start(t, legacyServe.With("--session-idle", "2s"))
	c, deleted := b.Client(), b.Client()
	c.Tool("remember", `{"text":"staging"}`)
	deleted.Tool("remember", `{"text":"staging"}`)
	b.HTTP.Do(b.HTTP.NewRequest(deleted, http.MethodDelete, ""))
	b.Journal.Await(2, "eof", "")
	drop := c.Request("9", "tools/call", kit.ToolParams("say", `{"text":"drop table"}`))
	kit.Equal(t, "told of the loss", b.HTTP.Post(c, drop).Last.LostState(), true)
	kit.Equal(t, "status after a DELETE", b.HTTP.Post(deleted, drop).Status, 404)
	kit.Equal(t, "runs", b.Journal.Count("drop table"), 0)
}

func TestBatchToASessionThatWentIdleIsToldOfTheLoss(t *testing.T) {
	t.Parallel()
	b := kit.Start(t, legacyServe.With("--session-idle", "2s"))
	c := b.Dial(kit.Legacy)
	c.Revision = "2025-03-26"
	c.Open().Tool("remember", `{"text":"staging"}`)
	b.Journal.Await(1, "eof", "")
	drop := kit.ToolParams("say", `{"text":"drop table"}`)
	batch := `[{"jsonrpc":"2.0","id":6,"method":""},` + c.Request("7", "ping", "{}") + "," + c.Request("8", "tools/call", drop) + "," + c.Request("9", "tools/call", drop) + "]"
	told := map[kit.JSON]bool{}
	for _, response := range b.HTTP.Post(c, batch).Last.Items() {
		told[response.Get("id")] = response.LostState()
	}
	kit.Equal(t, "told of the loss", fmt.Sprint(told), "map[6:false 7:false 8:true 9:true]")
	kit.Equal(t, "runs", b.Journal.Count("drop table"), 0)
}

func TestOneLargeClientMakesNoOtherMissALoss(t *testing.T) {
	t.Parallel()
	b := kit.Start(t, translatingServe)
	c, large := b.Dial(kit.Modern), b.Dial(kit.Modern)
	c.Tool("remember", `{"text":"staging"}`)
	loseServer(t, b, c)
	large.Capabilities = `{"experimental":{"pad":{"text":"` + strings.Repeat("x", 3<<20) + `"}}}`
	kit.Succeeded(t, large.Call("tools/list", "{}"))
	c.IsToldOfLostState()
}

func TestSharedProcessIsNotIdleWhileItWaitsOrHasATask(t *testing.T) {
	t.Parallel()
	asking := kit.Start(t, translatingServe.With("--session-idle", "1s")).Dial(kit.Modern)
	tasked := kit.Start(t, modernServe.With("--session-idle", "1s")).Client()
	kit.Succeeded(t, tasked.Tool("result", `{"result":{"resultType":"task","taskId":"t","ttlMs":60000}}`))
	pid := tasked.ServerPID()
	asking.Answer = thinking(3 * time.Second)
	kit.Equal(t, "answer", asking.Tool("ask", "{}").Structured("answers", 0, "action").Str(), "accept")
	kit.Equal(t, "the process with a task", tasked.ServerPID(), pid)
}
