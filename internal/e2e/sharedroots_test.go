//go:build linux

package e2e

// The fixture asks for roots only during a call. The interop tests have a server that asks at its start.

import (
	"path/filepath"
	"testing"

	"mcp-bridge/testdata/kit"
)

const askForRoots = `{"method":"roots/list"}`

// windowOn starts a copy whose client has one root, and accepts all else.
func (e *sharedEntry) windowOn(era kit.Era, root string) *kit.Client {
	c := kit.Connect(e.t, era, e.args...)
	c.Answer = func(question kit.JSON) string {
		if question.Method() == "roots/list" {
			return `{"roots":[{"uri":"file:///` + root + `"}]}`
		}
		return kit.Accept(question)
	}
	return c.Open()
}

func eachWindowEra(t *testing.T, test func(*testing.T, kit.Era)) {
	t.Parallel()
	for _, era := range kit.Eras {
		t.Run(string(era), func(t *testing.T) { test(t, era) })
	}
}

func TestRootsDivideWindowsOnlyOnceTheServerAsks(t *testing.T) {
	eachWindowEra(t, func(t *testing.T, era kit.Era) {
		e := newSharedEntry(t, kit.Legacy)
		one, two := e.windowOn(era, "one"), e.windowOn(era, "two")
		kit.Equal(t, "process", one.ServerPID(), two.ServerPID())
		kit.Holds(t, one.Tool("ask", askForRoots), "file:///one")
		kit.Failed(t, two.Tool("say", `{"text":"not sent"}`), "roots of another window")
		kit.Failed(t, two.Call("resources/read", `{"uri":"test://a"}`), "roots of another window")
		kit.Equal(t, "refused calls at the server", e.journal.Count("not sent"), 0)
		kit.Holds(t, one.Tool("ask", askForRoots), "file:///one")

		// The fixture ignores the news that its roots have changed, and might have kept the old ones.
		before := one.ServerPID()
		one.Process.Stop()
		kit.Eventually(t, "the other window to be served", func() bool { return two.Tool("say", "{}").Problem() == "" })
		kit.Holds(t, two.Tool("ask", askForRoots), "file:///two")
		kit.Equal(t, "the old process answers", two.ServerPID() == before, false)
		kit.Equal(t, "processes at once", e.journal.MostAtOnce(), 1)
	})
}

func TestAModernServerGetsEachWindowsOwnRoots(t *testing.T) {
	eachWindowEra(t, func(t *testing.T, era kit.Era) {
		e := newSharedEntry(t, kit.Modern)
		for _, root := range []string{"one", "two"} {
			kit.Holds(t, e.windowOn(era, root).Tool("ask", askForRoots), "file:///"+root)
		}
	})
}

func TestSharedRootsWithGuardsAndLostState(t *testing.T) {
	eachWindowEra(t, func(t *testing.T, era kit.Era) {
		e := newSharedEntry(t, kit.Legacy, "--confirm", "ask", "--dedupe", "--audit", filepath.Join(t.TempDir(), "audit"))
		c := e.windowOn(era, "one")
		kit.Holds(t, c.Tool("ask", askForRoots), "file:///one")
		kit.Holds(t, c.Tool("ask", `{"text":"a second question"}`).Structured("answers"), "a second question")
		killPID(t, c.ServerPID())
		c.Process.AwaitStderr("the server exited")
		const keyed = `{"text":"once","idempotency_key":"k"}`
		kit.Equal(t, "it is told of lost state", c.Tool("say", keyed).LostState(), true)
		kit.Equal(t, "the same call again", c.Tool("say", keyed).Text(), "once")
	})
}

func TestAWindowThatFailsToListItsRootsHasNone(t *testing.T) {
	e := newSharedEntry(t, kit.Legacy)
	c := kit.Connect(t, kit.Legacy, e.args...)
	c.Answer = nil
	c.Open()
	rootless := kit.Connect(t, kit.Legacy, e.args...)
	rootless.Capabilities = "{}"
	kit.Equal(t, "roots", rootless.Open().Tool("ask", askForRoots).Structured("answers", 0), `{"roots":[]}`)

	call := c.StartTool("say", `{"text":"served"}`)
	c.Send(`{"jsonrpc":"2.0","id":` + string(c.Await(1, "roots/list")[0].Get("id")) + `,"error":{"code":-32601,"message":"no such method"}}`)
	kit.Equal(t, "answer", call.Wait().Text(), "served")
}
