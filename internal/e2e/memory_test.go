package e2e

import (
	"strings"
	"testing"
	"time"

	"mcp-bridge/testdata/kit"
)

func TestMemoryIsGivenBackAfterLongLargeCalls(t *testing.T) {
	kit.Long(t)
	t.Parallel()
	kit.NeedLinux(t)
	if kit.Race() {
		t.Skip("the race detector's memory would hide the program's")
	}
	kit.Pair(t, kit.Modern, kit.Modern, func(t *testing.T, s kit.Setup) {
		b := kit.Start(t, s)
		c := b.Client()
		gate, open := kit.Gate(t)
		arguments := kit.With(gate, `"pad":"`+strings.Repeat("x", 9_000_000)+`"`)
		calls := make([]*kit.Call, kit.Size(6, 24))
		for i := range calls {
			calls[i] = c.StartTool("say", arguments)
		}
		b.Journal.Await(len(calls), "receive", "tools/call")
		time.Sleep(4 * time.Second) // The calls have to outlast the bridge's first attempt to give memory back.
		open()
		for _, call := range calls {
			kit.Succeeded(t, call.Wait())
		}
		kit.Eventually(t, "memory to be given back", func() bool { return b.Memory() < 40e6 })
	})
}

// A client keeps dozens of copies running, long after their last call.
func TestMemoryIsGivenBackAfterManySmallCalls(t *testing.T) {
	kit.Long(t)
	t.Parallel()
	kit.NeedLinux(t)
	if kit.Race() {
		t.Skip("the race detector's memory would hide the program's")
	}
	kit.Pair(t, kit.Legacy, kit.Legacy, func(t *testing.T, s kit.Setup) {
		b := kit.Start(t, s)
		c := b.Client()
		var busy int
		for range 30 {
			for range 100 {
				c.Works()
			}
			busy = max(busy, b.Memory())
		}
		kit.Eventually(t, "memory to be given back", func() bool { return b.Memory() < busy-2e6 })
	})
}
