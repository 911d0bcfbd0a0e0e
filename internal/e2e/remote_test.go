package e2e

import (
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"mcp-bridge/testdata/kit"
)

func TestRemoteRestartIsInvisible(t *testing.T) {
	t.Parallel()
	kit.Only(t, "connect", func(t *testing.T, s kit.Setup) {
		b := kit.Start(t, s)
		c := b.Client()
		b.Watch(c, "test://a")
		if s.Client == kit.Legacy {
			kit.Succeeded(t, c.Call("logging/setLevel", `{"level":"warning"}`))
		}
		open := c.StartTool("hang", "{}")
		b.Journal.Await(1, "receive", `"hang"`)
		b.Remote.Restart()
		kit.Failed(t, open.Wait(), "may have run")
		b.Journal.Await(2, "receive", "test://a") // It is restored with no call to prompt it.
		c.AwaitUpdate("test://a")
		if s.Client == kit.Legacy {
			kit.Equal(t, "log level", c.Tool("info", "{}").Structured("level").Str(), "warning")
		} else {
			kit.Equal(t, "acknowledgements", len(c.Seen(kit.Acknowledged)), 1)
		}
		kit.Equal(t, "runs of the lost call", b.Journal.Count(`"hang"`), 1)
	})
}

func TestForgottenSessionGetsOneNewHandshake(t *testing.T) {
	t.Parallel()
	for name, forgotten := range map[string]struct {
		status int
		body   string
	}{
		"404": {404, `{"jsonrpc":"2.0","id":null,"error":{"code":-32001,"message":"Session not found"}}`},
		"400": {400, `{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"Bad Request: No valid session ID provided"}}`},
	} {
		t.Run(name, func(t *testing.T) {
			kit.Where(t, func(s kit.Setup) bool { return s.Command == "connect" && s.Server == kit.Legacy }, func(t *testing.T, s kit.Setup) {
				var old atomic.Value
				b := kit.Start(t, s.Fixture("-tools", readOnlySay(t)))
				b.Intercept(func(w http.ResponseWriter, r *http.Request, _ kit.JSON) bool {
					return r.Header.Get("Mcp-Session-Id") == old.Load() && kit.Respond(w, forgotten.status, typeJSON, forgotten.body)
				})
				c := b.Client()
				kit.Succeeded(t, c.Call("tools/list", "{}"))
				c.Works()
				handshakes, answers := len(b.Journal.Received("initialize")), len(c.Received())
				old.Store(b.Journal.Received("tools/call")[0].Header.Get("Mcp-Session-Id"))
				var calls sync.WaitGroup
				for range 10 {
					calls.Go(c.Works)
				}
				calls.Wait()
				hellos := b.Journal.Received("initialize")
				kit.Equal(t, "new handshakes", len(hellos)-handshakes, 1)
				kit.Equal(t, "session id in the handshake", hellos[len(hellos)-1].Header.Get("Mcp-Session-Id"), "")
				kit.Equal(t, "its params", hellos[len(hellos)-1].Message.Get("params"), hellos[handshakes-1].Message.Get("params"))
				kit.Equal(t, "calls", len(b.Journal.Received("tools/call")), 11)
				kit.Equal(t, "answers", len(c.Seen(""))-answers, 10)
			})
		})
	}
}

func TestSessionThatIsAlwaysLostEndsInAnError(t *testing.T) {
	t.Parallel()
	b := kit.Start(t, legacyConnect)
	b.Intercept(onTool("lost", new(atomic.Int32), func(w http.ResponseWriter, _ string) { kit.Respond(w, 404, "text/plain", "") }))
	c := b.Client()
	kit.Failed(t, c.Tool("lost", "{}"))
	if n := len(b.Journal.Received("initialize")); n > 15 {
		t.Errorf("%d handshakes for one call", n)
	}
}

func TestCutConnectionsRecover(t *testing.T) {
	t.Parallel()
	kit.Only(t, "connect", func(t *testing.T, s kit.Setup) {
		b := kit.Start(t, s)
		relay := kit.StartRelay(t, b.Remote.URL)
		c := kit.Connect(t, s.Client, relay.URL).Open()
		b.Watch(c, "test://a")
		c.Tool("remember", `{"text":"before the nap"}`)
		open := c.StartTool("hang", "{}")
		b.Journal.Await(1, "receive", `"hang"`)
		relay.Cut()
		kit.Failed(t, open.Wait(), "may have run")
		c.AwaitUpdate("test://a")
		kit.Equal(t, "the session's state", c.Tool("remember", "{}").Text(), "before the nap")
		kit.Equal(t, "runs of the cut call", b.Journal.Count(`"hang"`), 1)
	})
}

func TestRemoteThatIsNotUpYet(t *testing.T) {
	t.Parallel()
	kit.Only(t, "connect", func(t *testing.T, s kit.Setup) {
		b := kit.Start(t, s)
		b.Remote.Kill()
		c := b.Dial(s.Client)
		method, params := "tools/list", "{}"
		if s.Client == kit.Legacy {
			method, params = "initialize", c.InitializeParams()
		}
		early := c.Start(method, params)
		kit.Equal(t, "answer while the server is down", early.Within(500*time.Millisecond), "")
		b.Remote.Restart()
		kit.Succeeded(t, early.Wait())
	})
}

func TestRetryAfterIsObeyed(t *testing.T) {
	t.Parallel()
	kit.SameEra(t, "connect", func(t *testing.T, s kit.Setup) {
		var refusals, hopeless atomic.Int32
		b := kit.Start(t, s)
		b.Intercept(func(w http.ResponseWriter, _ *http.Request, m kit.JSON) bool {
			switch name := m.Get("params", "name").Str(); {
			case name == "say" && refusals.Add(1) == 1:
				w.Header().Set("Retry-After", "2")
			case name == "echo" && hopeless.Add(1) > 0:
				w.Header().Set("Retry-After", time.Now().Add(time.Hour).UTC().Format(http.TimeFormat))
			default:
				return false
			}
			return kit.Respond(w, 429, "text/plain", "slow down")
		})
		c := b.Client()
		start := time.Now()
		c.Works()
		if waited := time.Since(start); waited < 2*time.Second {
			t.Errorf("the retry came after %v", waited)
		}
		kit.Failed(t, c.Tool("echo", "{}"), "429")
		kit.Equal(t, "tries when told to wait an hour", hopeless.Load(), 1)
	})
}

func TestBreakerOpensAndCloses(t *testing.T) {
	t.Parallel()
	kit.SameEra(t, "connect", func(t *testing.T, s kit.Setup) {
		var sent atomic.Int32
		b := kit.Start(t, s)
		b.Intercept(onTool("drop", &sent, dropConnection))
		c := b.Client()
		var last kit.JSON
		for range 20 {
			last = c.Tool("drop", "{}")
		}
		kit.Failed(t, last, "again")
		if n := sent.Load(); n < 6 || n > 12 {
			t.Errorf("%d of 20 failing calls were sent, want about 10", n)
		}
		kit.Failed(t, c.Tool("say", "{}"), "again")
		c.AwaitRecovery()
		for range 5 {
			c.Works()
		}
	})
}

func TestToolErrorsLeaveTheBreakerClosed(t *testing.T) {
	t.Parallel()
	kit.SameEra(t, "connect", func(t *testing.T, s kit.Setup) {
		b := kit.Start(t, s)
		c := b.Client()
		for n := range 15 {
			kit.Equal(t, "code", c.Tool("error", `{"error":{"code":-32603,"message":"the tool failed"}}`).Code(), -32603)
			kit.Equal(t, "code", c.Call("no/such", "{}").Code(), -32601)
			call := c.StartTool("hang", "{}")
			b.Journal.Await(n+1, "receive", `"hang"`)
			call.Cancel()
		}
		c.Works()
	})
}

func TestRemoteThatComesBackInTheOtherEra(t *testing.T) {
	t.Parallel()
	kit.Only(t, "connect", func(t *testing.T, s kit.Setup) {
		b := kit.Start(t, s)
		c := b.Client()
		c.Works()
		b.Remote.Restart("-era", string(map[kit.Era]kit.Era{kit.Legacy: kit.Modern, kit.Modern: kit.Legacy}[s.Server]))
		c.AwaitRecovery()
	})
}

func TestListenThatTheRemoteEndsIsRenewedForALegacyClient(t *testing.T) {
	t.Parallel()
	var listens atomic.Int32
	b := kit.Start(t, kit.Setup{Command: "connect", Client: kit.Legacy, Server: kit.Modern})
	b.Intercept(func(w http.ResponseWriter, _ *http.Request, m kit.JSON) bool {
		return m.Method() == "subscriptions/listen" && listens.Add(1) == 1 &&
			kit.Respond(w, 200, typeJSON, `{"jsonrpc":"2.0","id":`+string(m.Get("id"))+`,"result":{"resultType":"complete"}}`)
	})
	c := b.Client()
	b.Journal.Await(1, "receive", "subscriptions/listen")
	c.Await(1, kit.ToolsChanged) // for the gap between the two listens
	kit.Eventually(t, "a change", func() bool { return c.Tool("announce", "{}") != "" && len(c.Seen(kit.ToolsChanged)) > 1 })
}

func TestGETStreamResumesFromItsLastEvent(t *testing.T) {
	t.Parallel()
	b := kit.Start(t, legacyConnect)
	b.Intercept(func(w http.ResponseWriter, r *http.Request, _ kit.JSON) bool {
		event, scripted := map[string]string{
			"GET ":   "id: e1\nretry: 20\ndata: " + `{"jsonrpc":"2.0","method":"vendor/first"}`,
			"GET e1": "id: e2\ndata: " + `{"jsonrpc":"2.0","method":"vendor/second"}`,
		}[r.Method+" "+r.Header.Get("Last-Event-ID")]
		return scripted && kit.Respond(w, 200, typeEvents, event+"\n\n")
	})
	c := b.Client()
	c.Await(1, "vendor/second")
	kit.Equal(t, "copies of the first", len(c.Seen("vendor/first")), 1)
}

func TestChangeFeedOutlivesARefusal(t *testing.T) {
	t.Parallel()
	var busy atomic.Bool
	b := kit.Start(t, kit.Setup{Command: "connect", Client: kit.Legacy, Server: kit.Modern})
	b.Intercept(func(w http.ResponseWriter, _ *http.Request, m kit.JSON) bool {
		return m.Get("params", "notifications", "resourceSubscriptions") != "" && busy.Swap(false) &&
			kit.Respond(w, 503, typeJSON, `{"jsonrpc":"2.0","id":`+string(m.Get("id"))+`,"error":{"code":-32603,"message":"busy"}}`)
	})
	relay := kit.StartRelay(t, b.Remote.URL)
	c := kit.Connect(t, kit.Legacy, relay.URL).Open()
	b.Watch(c, "test://a")
	busy.Store(true)
	relay.Cut()
	b.Journal.Await(2, "receive", "resourceSubscriptions")
	c.AwaitUpdate("test://a")
}

func TestNotificationsDoNotDelayTheErrorOfARemoteThatIsDown(t *testing.T) {
	t.Parallel()
	kit.Only(t, "connect", func(t *testing.T, s kit.Setup) {
		b := kit.Start(t, s)
		c := b.Client()
		c.Works()
		b.Remote.Kill()
		for range 8 {
			c.Send(`{"jsonrpc":"2.0","method":"notifications/roots/list_changed"}`)
		}
		// A call alone takes 5 s, and each notification used to add as much.
		kit.Failed(t, c.StartTool("say", "{}").Within(20*time.Second), "cannot reach")
	})
}

func TestServerThatFailsDiscoverAndInitializeGivesNoVerdict(t *testing.T) {
	t.Parallel()
	for _, server := range kit.Eras {
		var failing atomic.Bool
		var handshakes atomic.Int32
		failing.Store(true)
		b := kit.Start(t, kit.Setup{Command: "connect", Client: kit.Modern, Server: server})
		b.Intercept(func(w http.ResponseWriter, _ *http.Request, m kit.JSON) bool {
			if m.Method() == "initialize" {
				handshakes.Add(1)
			}
			return failing.Load() && kit.Respond(w, 500, "text/plain", "starting")
		})
		c := b.Client()
		kit.Failed(t, c.Tool("say", "{}"), "500")
		kit.Equal(t, "initialize was tried too", handshakes.Load() > 0, true)
		failing.Store(false)
		c.Works()
		kit.Equal(t, "the era is the server's own", len(b.Journal.Received("initialize")) > 0, server == kit.Legacy)
	}
}
