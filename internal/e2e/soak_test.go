package e2e

import (
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"mcp-bridge/testdata/kit"
)

// A soak is serve with a connect of each era in front. It keeps no journal, which would outgrow the test.
type soak struct {
	t       *testing.T
	server  *kit.Server
	clients []*kit.Client
	dumping sync.Once
}

func startSoak(t *testing.T, era kit.Era) *soak {
	s := &soak{t: t, server: kit.Serve(t, "--session-idle", "2s", "--", kit.Fixture(t), "-era", string(era))}
	for _, era := range kit.Eras {
		c := kit.Connect(t, era, s.server.URL, "--header", "X-API-Key: "+kit.Token)
		c.Forget = true
		s.clients = append(s.clients, c.Open())
	}
	return s
}

// load makes calls, some with progress, a question or a cancellation, and abandons legacy sessions.
func (s *soak) load(calls, sessions int) {
	for _, c := range s.clients {
		// Its process may have gone idle since the last load, and then this call is told of that.
		kit.Succeeded(s.t, c.Tool("say", "{}"))
	}
	var next atomic.Int64
	var workers sync.WaitGroup
	for worker := range 16 {
		c := s.clients[worker%len(s.clients)]
		workers.Go(func() {
			for n := next.Add(1); n <= int64(calls) && !s.t.Failed(); n = next.Add(1) {
				switch {
				case n%100 == 0:
					// It must end by itself too: over HTTP a cancellation can overtake its request.
					call := c.StartTool("say", `{"ms":3000}`)
					call.Within(5 * time.Millisecond)
					call.Cancel()
				case n%100 == 1 && c.Era == kit.Legacy:
					s.expect(c, c.Tool("ask", `{"text":"hi"}`), "accept")
				case n%10 == 2:
					s.expect(c, c.Call("tools/call", fmt.Sprintf(`{"name":"progress","arguments":{"count":1},"_meta":{"progressToken":%d}}`, n)), `"result"`)
				default:
					s.expect(c, c.Tool("say", `{"text":"soaked"}`), "soaked")
				}
			}
		})
	}
	defer workers.Wait()
	for range sessions {
		c := s.server.Dial(kit.Legacy)
		kit.Eventually(s.t, "room for a session", func() bool { return c.Call("initialize", c.InitializeParams()).Get("result") != "" })
		c.Works()
	}
}

// expect checks a response. A call that hangs once in a million is hard to meet again, so if there
// is none it ends the processes and logs their goroutines.
func (s *soak) expect(c *kit.Client, response kit.JSON, word string) {
	if kit.Holds(s.t, response, word); response != "" {
		return
	}
	s.dumping.Do(func() {
		s.t.Logf("the %s client hangs; its connect has exited: %v", c.Era, c.Process.Exited())
		for _, p := range s.processes() {
			p.Signal(syscall.SIGQUIT)
		}
		for name, p := range s.processes() {
			s.t.Logf("%s, exit status %d:\n%s", name, p.Wait(), p.Stderr())
		}
	})
}

func (s *soak) processes() map[string]*kit.Process {
	return map[string]*kit.Process{"serve": s.server.Process, "legacy connect": s.clients[0].Process, "modern connect": s.clients[1].Process}
}

type footprint struct{ files, threads, memory int }

// settle waits for the abandoned sessions to end, and then measures.
func (s *soak) settle(children int) map[string]footprint {
	s.server.HTTP.CloseIdleConnections()
	kit.Eventually(s.t, "abandoned children to end", func() bool { return len(s.server.Children()) <= children })
	time.Sleep(6 * time.Second) // A call cancelled at a legacy server is remembered for 5 s.
	measured := map[string]footprint{}
	for name, p := range s.processes() {
		measured[name] = footprint{p.Files(), p.Threads(), p.Memory()}
	}
	return measured
}

// TestSoak compares each process after a long run with itself after a warm-up. A goroutine dump ends
// the process, so for goroutines the baseline is a twin that had only the warm-up.
func TestSoak(t *testing.T) {
	kit.Long(t)
	t.Parallel()
	kit.NeedLinux(t)
	for _, era := range kit.Eras {
		t.Run(string(era)+" server", func(t *testing.T) {
			t.Parallel()
			const pooled = 16 // Idle connections are kept, up to one for each worker.
			warmUp, calls, sessions := kit.Size(500, 20_000), kit.Size(3000, 500_000), kit.Size(50, 1000)
			long, twin := startSoak(t, era), startSoak(t, era)
			long.load(1, 0)
			for _, c := range long.clients {
				c.Works()
			}
			children := len(long.server.Children())
			long.load(warmUp, sessions/10)
			twin.load(warmUp, sessions/10)
			before := long.settle(children)
			twin.settle(children)
			long.load(calls, sessions)
			after := long.settle(children)
			if t.Failed() {
				return
			}
			for _, name := range []string{"serve", "legacy connect", "modern connect"} {
				was, is := before[name], after[name]
				t.Logf("%s after %d calls and %d sessions: files %d to %d, threads %d to %d, memory %.1f to %.1f MB",
					name, calls, sessions, was.files, is.files, was.threads, is.threads, float64(was.memory)/1e6, float64(is.memory)/1e6)
				if is.files > was.files+pooled || is.threads > was.threads+40 || !kit.Race() && is.memory > was.memory+12e6 {
					t.Errorf("%s grew from %+v to %+v", name, was, is)
				}
				wantNoNewGoroutines(t, name, twin.processes()[name].Goroutines(), long.processes()[name].Goroutines())
			}
		})
	}
}

func wantNoNewGoroutines(t *testing.T, name string, baseline, got map[string]int) {
	total := 0
	for creator, n := range got {
		if total += n; n > baseline[creator] {
			t.Errorf("%s has %d goroutines from %s, against %d", name, n, creator, baseline[creator])
		}
	}
	t.Logf("%s: %d goroutines in our code", name, total)
}

func TestThousandListens(t *testing.T) {
	t.Parallel()
	kit.NeedLinux(t)
	kit.Where(t, func(s kit.Setup) bool { return s.Command == "serve" && s.Client == kit.Modern }, func(t *testing.T, s kit.Setup) {
		b := kit.Start(t, s)
		c := b.Client()
		c.Works()
		files := b.Files()
		var listens []*kit.Call
		for range 1000 {
			listens = append(listens, c.Start("subscriptions/listen", `{"notifications":{"toolsListChanged":true}}`))
		}
		c.Await(len(listens), kit.Acknowledged)
		c.Tool("announce", "{}")
		c.Await(len(listens), kit.ToolsChanged)
		t.Logf("%.1f MB", float64(b.PeakMemory())/1e6)
		b.StayedUnder(100)
		for _, listen := range listens {
			listen.Cancel()
		}
		b.HTTP.HTTP.CloseIdleConnections()
		kit.Eventually(t, "the sockets to close", func() bool { return b.Files() <= files })
	})
}
