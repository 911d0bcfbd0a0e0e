package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"mcp-bridge/testdata/kit"
)

func TestChildsDeathFailsOpenCalls(t *testing.T) {
	t.Parallel()
	kit.Only(t, "serve", func(t *testing.T, s kit.Setup) {
		b := kit.Start(t, s)
		c := b.Client()
		open := c.StartTool("hang", "{}")
		b.Journal.Await(1, "receive", `"hang"`)
		kit.Failed(t, c.Tool("crash", `{"status":7}`), "status 7")
		kit.Failed(t, open.Wait(), "status 7")
		c.IsToldOfLostState()
		kit.Equal(t, "runs", b.Journal.Count(`"hang"`)+b.Journal.Count(`"crash"`), 2)
	})
}

func TestChildsDeathIsSeenThoughAGrandchildHoldsItsPipe(t *testing.T) {
	t.Parallel()
	kit.NeedLinux(t)
	c := kit.Start(t, modernServe.With("--grace", "200ms")).Client()
	grandchild := spawnGrandchild(t, c)
	kit.Failed(t, c.Tool("crash", `{"status":7}`), "status 7")
	kit.AwaitEnd(t, grandchild)
}

func spawnGrandchild(t *testing.T, c *kit.Client) int {
	t.Helper()
	pid, err := strconv.Atoi(c.Tool("spawn", "{}").Text())
	if err != nil {
		t.Fatal(err)
	}
	return pid
}

func TestListenSurvivesAChildsDeath(t *testing.T) {
	t.Parallel()
	kit.Where(t, func(s kit.Setup) bool { return s.Command == "serve" && s.Client == kit.Modern }, func(t *testing.T, s kit.Setup) {
		b := kit.Start(t, s)
		c := b.Client()
		b.Watch(c, "test://a")
		kit.Failed(t, c.Tool("crash", "{}"))
		b.Journal.Await(2, "receive", "test://a") // It is restored with no call to prompt it.
		c.AwaitUpdate("test://a")
		kit.Equal(t, "acknowledgements", len(c.Seen(kit.Acknowledged)), 1)
	})
}

func TestSharedSessionSurvivesAChildsDeath(t *testing.T) {
	t.Parallel()
	c := kit.Start(t, legacyServe.With("--shared")).Client()
	kit.Failed(t, c.Tool("crash", `{"status":7}`), "status 7")
	c.IsToldOfLostState()
}

func TestCrashLoopBacksOff(t *testing.T) {
	t.Parallel()
	kit.Where(t, func(s kit.Setup) bool { return s.Command == "serve" && s.Client == kit.Modern }, func(t *testing.T, s kit.Setup) {
		broken := filepath.Join(t.TempDir(), "broken")
		b := kit.Start(t, s.Fixture("-broken-if", broken))
		c := b.Client()
		b.Watch(c, "test://a")
		if err := os.WriteFile(broken, nil, 0o600); err != nil {
			t.Fatal(err)
		}
		c.Tool("crash", "{}")
		for start := time.Now(); time.Since(start) < 3*time.Second; {
			kit.Failed(t, c.Call("tools/list", "{}"))
		}
		if starts := len(b.Journal.Events("start")); starts > 15 {
			t.Errorf("the command was started %d times", starts)
		}
		os.Remove(broken)
		c.AwaitUpdate("test://a")
	})
}

func TestDeafChildHoldsUpNobodyElse(t *testing.T) {
	t.Parallel()
	b := kit.Start(t, legacyServe.With("--timeout", "3s", "--grace", "200ms"))
	stuck, other := b.Client(), b.Client()
	pid := stuck.ServerPID()
	kit.Succeeded(t, stuck.Tool("deaf", "{}"))
	var calls []*kit.Call
	for range 4 {
		calls = append(calls, stuck.StartTool("say", `{"text":"`+strings.Repeat("y", 200_000)+`"}`))
	}
	other.Works()
	b.Client().Works()
	for _, call := range calls {
		kit.Failed(t, call.Wait())
	}
	b.HTTP.Do(b.HTTP.NewRequest(stuck, http.MethodDelete, ""))
	kit.AwaitEnd(t, pid)
}

func TestDeafChildCannotFillMemory(t *testing.T) {
	kit.Long(t)
	t.Parallel()
	b := kit.Start(t, modernServe.With("--timeout", "1s", "--grace", "200ms"))
	c := b.Client()
	kit.Eventually(t, "the child to go deaf", func() bool { return c.Tool("deaf", "{}").Text() != "" })
	for range 4 {
		var calls []*kit.Call
		for range 10 {
			calls = append(calls, c.StartTool("hang", `{"text":"`+strings.Repeat("y", kit.Flood()/50)+`"}`))
		}
		for _, call := range calls {
			kit.Failed(t, call.Wait())
		}
	}
	b.StayedUnder(120)
}

func TestFloodingChildCannotFillMemory(t *testing.T) {
	t.Parallel()
	kit.SameEra(t, "serve", func(t *testing.T, s kit.Setup) {
		b := kit.Start(t, s.With("--max-message", "1000000"))
		c := b.Client()
		kit.Succeeded(t, c.Tool("stderr", fmt.Sprintf(`{"bytes":%d}`, kit.Flood())))
		kit.Succeeded(t, c.Tool("write", paddedLines(kit.Flood(), "$PAD", emptyAnswer)))
		c.Works()
		b.StayedUnder(60)
	})
}

func TestStoppingEscalatesToTheWholeTree(t *testing.T) {
	t.Parallel()
	kit.NeedLinux(t)
	// Under nohup the bridge would inherit an ignored SIGHUP. A signal that is caught is not inherited.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	t.Cleanup(func() { signal.Stop(hangups) })
	for name, stop := range map[string]func(*kit.Bridge, *kit.Client){
		"DELETE":  func(b *kit.Bridge, c *kit.Client) { b.HTTP.Do(b.HTTP.NewRequest(c, http.MethodDelete, "")) },
		"SIGTERM": func(b *kit.Bridge, _ *kit.Client) { b.Signal(syscall.SIGTERM) },
		"SIGHUP":  func(b *kit.Bridge, _ *kit.Client) { b.Signal(syscall.SIGHUP) },
		"SIGKILL": func(b *kit.Bridge, _ *kit.Client) { b.Signal(syscall.SIGKILL) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := kit.Start(t, legacyServe.With("--grace", "1s").Fixture("-stubborn"))
			c := b.Client()
			child, grandchild := c.ServerPID(), spawnGrandchild(t, c)
			b.Journal.Await(1, "eof", "") // The grandchild has no input; by now it ignores SIGTERM.
			stop(b, c)
			kit.AwaitEnd(t, child, grandchild)
			closed, terms := b.Journal.Await(2, "eof", "")[1], b.Journal.Events("term")
			if len(terms) != 2 || terms[0].Time.Before(closed.Time) {
				t.Errorf("want stdin closed (%v) and then SIGTERM to both processes, got %v", closed.Time, terms)
			}
			kit.Eventually(t, "zombies to be reaped", func() bool { return !slices.Contains(b.Children(), child) })
		})
	}
}

// wrappedFixture is a command like npx: it starts the real server as a grandchild, and forwards no signals.
func wrappedFixture(t *testing.T) []string {
	return []string{"--", "sh", "-c", `"$0" -stubborn; exit`, kit.Fixture(t)}
}

func TestWrappedServerEndsWithItsSession(t *testing.T) {
	t.Parallel()
	kit.NeedLinux(t)
	server := kit.Serve(t, append([]string{"--grace", "200ms"}, wrappedFixture(t)...)...)
	c := server.Dial(kit.Legacy).Open()
	pid := c.ServerPID()
	server.Do(server.NewRequest(c, http.MethodDelete, ""))
	kit.AwaitEnd(t, pid)
}

func TestNoChildSurvivesSIGKILL(t *testing.T) {
	t.Parallel()
	kit.NeedLinux(t)
	for name, command := range map[string][]string{"child": {"--", kit.Fixture(t), "-stubborn"}, "wrapped": wrappedFixture(t)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := kit.Serve(t, append([]string{"--grace", "200ms"}, command...)...)
			pids := []int{server.Dial(kit.Modern).ServerPID(), server.Dial(kit.Legacy).Open().ServerPID()}
			pids = slices.Concat(pids, server.Children(), server.Watchdogs())
			server.Kill()
			kit.AwaitEnd(t, pids...)
		})
	}
}

func TestServerSavesItsDataWhenTheBridgeIsKilled(t *testing.T) {
	t.Parallel()
	kit.NeedLinux(t)
	saved := filepath.Join(t.TempDir(), "saved")
	server := kit.Serve(t, "--grace", "10m", "--", "sh", "-c", `"$0"; sleep 0.5; echo data >"$1"`, kit.Fixture(t), saved)
	server.Dial(kit.Modern).Works()
	children, watchdogs := server.Children(), server.Watchdogs()
	kit.Equal(t, "watchdogs", len(watchdogs), 1)
	server.Kill()
	kit.AwaitEnd(t, slices.Concat(children, watchdogs)...) // Nothing waits out the grace for a server that has gone.
	data, _ := os.ReadFile(saved)
	kit.Equal(t, "saved data", string(data), "data\n")
}

func TestWatchdogEndsWithItsServer(t *testing.T) {
	t.Parallel()
	kit.NeedLinux(t)
	b := kit.Start(t, legacyServe)
	c := b.Client()
	kit.Equal(t, "watchdogs", len(b.Watchdogs()), 1)
	b.HTTP.Do(b.HTTP.NewRequest(c, http.MethodDelete, ""))
	kit.Eventually(t, "no child to be left", func() bool { return len(b.Watchdogs())+len(b.Children()) == 0 })
}

func TestSignalLetsShortCallsFinish(t *testing.T) {
	t.Parallel()
	kit.NeedLinux(t)
	kit.Each(t, func(t *testing.T, s kit.Setup) {
		b := kit.Start(t, s)
		c := b.Client()
		b.Watch(c, "test://a")
		gate, open := kit.Gate(t)
		short, endless := c.StartTool("say", kit.With(gate, `"text":"in time"`)), c.StartTool("hang", "{}")
		b.Journal.Await(2, "receive", "tools/call")
		b.Signal(map[kit.Era]os.Signal{kit.Legacy: syscall.SIGTERM, kit.Modern: os.Interrupt}[s.Client])
		kit.Equal(t, "answer before the call could finish", short.Within(300*time.Millisecond), "")
		open()
		kit.Equal(t, "the short call", short.Wait().Text(), "in time")
		kit.Failed(t, endless.Wait())
		kit.Equal(t, "exit status", b.Wait(), 0)
		for _, started := range b.Journal.Events("start") {
			kit.Equal(t, fmt.Sprint("server ", started.PID, " runs"), kit.Running(started.PID), s.Command == "connect")
		}
	})
}

func TestShutdownEndsListensCleanly(t *testing.T) {
	t.Parallel()
	b := kit.Start(t, modernServe)
	listen := b.Client().Listen(`{"toolsListChanged":true}`)
	kit.Equal(t, "exit status", b.Stop(), 0)
	kit.Equal(t, "subscription id", kit.Succeeded(t, listen.Wait()).Get("_meta", kit.Meta+"subscriptionId"), listen.ID)
}

func TestSecondSignalEndsAtOnce(t *testing.T) {
	t.Parallel()
	kit.NeedLinux(t)
	b := kit.Start(t, modernServe.With("--grace", "10m").Fixture("-stubborn"))
	c := b.Client()
	child, grandchild := c.ServerPID(), spawnGrandchild(t, c)
	b.Signal(syscall.SIGTERM)
	b.Journal.Await(2, "eof", "")
	b.Signal(os.Interrupt)
	b.Wait()
	kit.AwaitEnd(t, child, grandchild)
}

func TestAbandonedHandshakeLeavesNoChild(t *testing.T) {
	t.Parallel()
	kit.NeedLinux(t)
	b := kit.Start(t, legacyServe.With("--grace", "200ms").Fixture("-delay", "1m"))
	c := b.Dial(kit.Legacy)
	calls := []*kit.Call{c.Start("initialize", c.InitializeParams()), c.Start("initialize", c.InitializeParams())}
	children := b.Journal.Await(2, "start", "")
	for _, call := range calls {
		call.HangUp() // Nobody has learnt the session's id, so nobody can use or delete it.
	}
	kit.AwaitEnd(t, children[1].PID)
}

func TestDeletedSessionAnswersItsOpenCalls(t *testing.T) {
	t.Parallel()
	test := func(t *testing.T, s kit.Setup) {
		b := kit.Start(t, s)
		c := b.Client()
		open := c.StartTool("hang", "{}")
		b.Journal.Await(1, "receive", `"hang"`)
		b.HTTP.Do(b.HTTP.NewRequest(c, http.MethodDelete, ""))
		kit.Failed(t, open.Wait())
		if s.Flags != nil {
			b.Journal.Await(1, "cancelled", `"hang"`)
		}
	}
	test(t, legacyServe)
	test(t, legacyServe.With("--shared"))
}
