package e2e

// A session of serve outlives its process.

import (
	"net/http"
	"runtime"
	"testing"

	"mcp-bridge/testdata/kit"
)

const maxSessions = 4096

func statusOfPing(b *kit.Bridge, c *kit.Client) int {
	return b.HTTP.Post(c, c.Request(`"ping"`, "ping", "{}")).Status
}

func TestSessionGoesOnAfterItsProcessStops(t *testing.T) {
	t.Parallel()
	for _, cause := range []string{"idle", "crash"} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			b := kit.Start(t, legacyServe.With("--session-idle", "1s").Fixture("-tools", readOnlySay(t)))
			c := b.Dial(kit.Legacy)
			c.Name = "the same client"
			hangUp := b.HTTP.HoldStream(c.Open())
			kit.Succeeded(t, c.Call("tools/list", "{}"))
			kit.Succeeded(t, c.Call("logging/setLevel", `{"level":"error"}`))
			kit.Succeeded(t, c.Call("resources/subscribe", `{"uri":"test://a"}`))
			old := c.ServerPID()
			if cause == "crash" {
				killPID(t, old)
				b.AwaitStderr("the server exited")
				hangUp()
			} else {
				hangUp()
				b.Journal.Await(len(b.Journal.Events("start")), "eof", "")
			}

			kit.Equal(t, "status of a notification", b.HTTP.Post(c, `{"jsonrpc":"2.0","method":"notifications/roots/list_changed"}`).Status, 202)
			kit.Equal(t, "status of a ping", statusOfPing(b, c), 200)
			b.HTTP.Stream(c)
			info := c.Tool("info", "{}") // It only read, so it has lost nothing.
			kit.Equal(t, "the old process answers", info.Structured("pid").Int() == old, false)
			kit.Equal(t, "client", info.Structured("client", "name").Str(), c.Name)
			kit.Equal(t, "level", info.Structured("level").Str(), "error")
			c.Tool("announce", `{"uri":"test://a"}`)
			c.Await(1, kit.Updated)
		})
	}
}

func TestDeleteEndsASessionWithNoProcessAndStartsNone(t *testing.T) {
	t.Parallel()
	b := kit.Start(t, legacyServe.With("--session-idle", "1s"))
	c := b.Client()
	c.Tool("remember", useStaging)
	started := len(b.Journal.Events("start"))
	b.Journal.Await(started, "eof", "")
	kit.Equal(t, "status of the DELETE", b.HTTP.Do(b.HTTP.NewRequest(c, http.MethodDelete, "")).Status/100, 2)
	kit.Equal(t, "status afterwards", statusOfPing(b, c), 404)
	kit.Equal(t, "processes", len(b.Journal.Events("start")), started)
}

// With --shared a session has no process of its own, so thousands cost little. The long form gives each one.
func TestLeastRecentlyUsedSessionEndsPastTheBound(t *testing.T) {
	t.Parallel()
	t.Run("shared", func(t *testing.T) {
		t.Parallel()
		wantSessionBound(t, kit.Start(t, legacyServe.With("--shared")), (*kit.Bridge).Client)
	})
	t.Run("own processes", func(t *testing.T) {
		if kit.Size(true, false) {
			t.Skip("starts 4,096 processes; set MCP_BRIDGE_TEST_FULL")
		}
		t.Parallel()
		b := kit.Start(t, legacyServe.With("--session-idle", "2s"))
		wantSessionBound(t, b, visit)
		if runtime.GOOS == "linux" && !kit.Race() {
			kit.Eventually(t, "all processes to stop but those of the two busy sessions", func() bool { return len(b.Children()) == 2 })
			kit.Eventually(t, "memory to be under 100 MB", func() bool { return b.Memory() < 100e6 })
			t.Logf("%d MB for %d sessions; %d MB at the peak", b.Memory()/1e6, maxSessions, b.PeakMemory()/1e6)
		}
	})
}

func wantSessionBound(t *testing.T, b *kit.Bridge, open func(*kit.Bridge) *kit.Client) {
	listening, calling := b.Client(), b.Client()
	b.HTTP.Stream(listening)
	calling.StartTool("hang", "{}")
	b.Journal.Await(1, "receive", `"hang"`)
	usedLately, leastUsed, next := open(b), open(b), open(b)
	for range maxSessions - 5 {
		open(b)
	}
	kit.Equal(t, "status of an early session, at the bound", statusOfPing(b, usedLately), 200)

	open(b)
	kit.Equal(t, "status of the least recently used", statusOfPing(b, leastUsed), 404)
	for name, c := range map[string]*kit.Client{"listening": listening, "calling": calling, "used lately": usedLately, "next in line": next} {
		kit.Equal(t, "status of the session that is "+name, statusOfPing(b, c), 200)
	}
}
