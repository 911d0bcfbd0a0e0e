package e2e

// --lazy with --watch, --shared, --config and sign-in.

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"mcp-bridge/testdata/authmock"
	"mcp-bridge/testdata/kit"
)

func TestLazyCallAfterASaveWhileAsleepRunsTheNewCode(t *testing.T) {
	eachLazy(t, lazySetup.isLocal, func(t *testing.T, e *lazyEntry) {
		e.addFlags("--watch", filepath.Dir(e.tools))
		w := e.secondWindow()
		e.offer(toolWith("new"))
		w.Await(1, kit.ToolsChanged)
		kit.Holds(t, namesOf(listedTools(t, w.Client)), "new")
		kit.Equal(t, "the new tool", w.Tool("new", "{}").Text(), "ok")

		// Once it is awake, a save restarts it as without the flag.
		old, changes := w.ServerPID(), len(w.Seen(kit.ToolsChanged))
		e.offer(toolWith("newer"))
		w.Await(changes+1, kit.ToolsChanged)
		kit.Holds(t, namesOf(listedTools(t, w.Client)), "newer")
		kit.Equal(t, "the old process answers", w.ServerPID() == old, false)
		w.close()
		kit.Holds(t, fmt.Sprint(e.start().open().shown), `"newer"`)
	})
}

func TestLazySharedWindowStartsNoBackgroundUntilItIsUsed(t *testing.T) {
	kit.NeedLinux(t)
	eachLazy(t, func(s lazySetup) bool { return s.way == byCommand }, func(t *testing.T, e *lazyEntry) {
		e.addFlags("--shared")
		kit.EndBackgrounds(t, kit.Home(t))
		e.offer(toolWith("send", oldWords))
		want := e.miss()
		backgrounds := kit.Backgrounds(kit.Home(t))
		for _, pid := range backgrounds {
			killPID(t, pid)
		}
		kit.AwaitEnd(t, backgrounds...)

		one, other := e.sleeping(), e.sleeping()
		e.sleeping().closeAsleep()
		one.wantShown(want)
		kit.Equal(t, "backgrounds", len(kit.Backgrounds(kit.Home(t))), 0)

		e.offer(toolWith("send", newWords))
		kit.Equal(t, "the process of the other window", other.ServerPID(), one.ServerPID())
		kit.Equal(t, "backgrounds", len(kit.Backgrounds(kit.Home(t))), 1)
		for _, w := range []*lazyWindow{one, other} {
			wantToolError(t, w.Tool("send", "{}"), "Sends it to everyone.")
		}
		e.wantRuns("send", 0)
	})
}

// anotherClient returns a new client of the same serve.
func (w *lazyWindow) anotherClient() *lazyWindow {
	other := &lazyWindow{Client: w.http.Dial(w.Era), entry: w.entry, bridge: w.bridge, http: w.http, contactsBefore: w.entry.contacts()}
	other.Name = w.Name
	return other
}

func TestLazySessionsOfOneServeSleepBesideOneThatIsUsed(t *testing.T) {
	eachLazy(t, func(s lazySetup) bool { return s.way == byServe && s.client == kit.Legacy && s.isSameEra() }, func(t *testing.T, e *lazyEntry) {
		e.addFlags("--max-children", "2")
		used := e.secondWindow()
		used.Tool("remember", `{"text":"private"}`)
		var last *lazyWindow
		for range 5 {
			last = used.anotherClient().open().wantAsleep()
		}
		kit.Equal(t, "another session's state", last.Tool("remember", "{}").Text(), "")
		kit.Equal(t, "its own state", used.Tool("remember", "{}").Text(), "private")
	})
}

func TestLazyServeTellsEachClientOfASharedProcessOfAChangedTool(t *testing.T) {
	eachLazy(t, func(s lazySetup) bool { return s.way == byServe }, func(t *testing.T, e *lazyEntry) {
		e.addFlags("--shared")
		e.offer(toolWith("send", readOnlyHint))
		first := e.start().open()
		namesake := func(w *lazyWindow) *lazyWindow {
			other := w.anotherClient()
			other.Name = "another host"
			return other.open()
		}
		namesake(first).close()

		one := e.sleeping()
		other := namesake(one).wantAsleep()
		e.offer(toolWith("send"))
		wantToolError(t, one.Tool("send", "{}"), "send")
		listedTools(t, one.Client)
		other.Await(1, kit.ToolsChanged)
		wantToolError(t, other.Tool("send", "{}"), "send")
		e.wantRuns("send", 0)
		kit.Equal(t, "the process of the other client", other.ServerPID(), one.ServerPID())
	})
}

func TestLazyServeConfigWakesOnlyTheServerThatIsUsed(t *testing.T) {
	eachLazy(t, func(s lazySetup) bool { return s.way == byServe }, func(t *testing.T, used *lazyEntry) {
		unused := *used
		unused.journal, unused.tools = kit.NewJournal(t), filepath.Join(t.TempDir(), "tools.json")
		unused.offer(toolWith("other"))
		member := func(e *lazyEntry) string {
			args := e.fixtureArgs()
			return fmt.Sprintf(`{"command":%q,"args":[%q,%q,%q]}`, e.command, args[0], args[1], args[2])
		}
		config := kit.File(t, "mcp.json", `{"mcpServers":{"used":`+member(used)+`,"unused":`+member(&unused)+`}}`)
		openBoth := func() (*lazyWindow, *lazyWindow) {
			server := kit.Serve(t, slices.Concat(used.flags, []string{"--config", config})...)
			open := func(name string, e *lazyEntry) *lazyWindow {
				endpoint := endpointOf(server, name)
				w := &lazyWindow{Client: endpoint.Dial(e.client), entry: e, bridge: server.Process, http: endpoint, contactsBefore: e.contacts()}
				return w.open()
			}
			return open("used", used), open("unused", &unused)
		}
		firstUsed, firstUnused := openBoth()
		firstUsed.close()

		one, other := openBoth()
		one.wantShown(firstUsed.shown)
		other.wantShown(firstUnused.shown)
		one.wantAsleep().Works()
		other.closeAsleep()
	})
}

func TestLazyServeKeepsARecordForEachSubject(t *testing.T) {
	t.Parallel()
	for _, era := range kit.Eras {
		t.Run(string(era), func(t *testing.T) {
			issuer := startJWTIssuer(t)
			e := &lazyEntry{t: t, journal: kit.NewJournal(t), lazySetup: lazySetup{byServe, era, era}, command: kit.Fixture(t), tools: kit.File(t, "tools.json", "")}
			e.addFlags("--lazy", "--oauth-issuer", issuer.url, "--oauth-resource", jwtAudience)
			e.offer()
			signIn := func(subject string) {
				e.prepare = func(c *kit.Client) { c.Header.Set("Authorization", "Bearer "+issuer.token(jwtClaims{"sub": subject})) }
			}
			signIn("one")
			e.secondWindow().closeAsleep()
			signIn("other")
			e.miss()
		})
	}
}

// openLazily opens a window on a server that needs a sign-in, and lists its tools.
func (g gated) openLazily(era kit.Era, flags ...string) *kit.Client {
	g.t.Helper()
	c := g.connect(era, append(flags, "--lazy")...).Open()
	kit.Holds(g.t, namesOf(listedTools(g.t, c)), "say")
	return c
}

// eachGatedLazy runs test after a first window has signed in and left a record.
func eachGatedLazy(t *testing.T, test func(t *testing.T, g gated, era kit.Era)) {
	t.Parallel()
	for _, era := range kit.Eras {
		t.Run(string(era), func(t *testing.T) {
			g := startGated(t, authmock.Options{}, "-era", string(era))
			g.openLazily(era).Process.Stop()
			g.Expect("tab", 1)
			test(t, g, era)
		})
	}
}

func TestLazyRemoteOpensNoTabUntilAToolIsUsed(t *testing.T) {
	eachGatedLazy(t, func(_ *testing.T, g gated, era kit.Era) {
		g.RevokeGrants()
		requests := len(g.Requests(""))
		g.openLazily(era).Process.Stop()
		c := g.openLazily(era)
		g.Expect("", requests)
		g.works(c)
		g.Expect("tab", 2)
	})
}

func TestLazyRecordOutlastsARefreshedToken(t *testing.T) {
	eachGatedLazy(t, func(_ *testing.T, g gated, era kit.Era) {
		g.ExpireTokens()
		g.works(g.openLazily(era)).Process.Stop()
		g.Expect("refresh_token", 1)
		requests := len(g.Requests(""))
		g.openLazily(era).Process.Stop()
		g.Expect("", requests)
	})
}

// The new sign-in may be another person's, with other tools.
func TestLazyRecordIsNotUsedAfterANewSignIn(t *testing.T) {
	eachGatedLazy(t, func(t *testing.T, g gated, era kit.Era) {
		g.RevokeGrants()
		g.run(0, "", "login")
		g.Expect("tab", 2)
		requests := len(g.Requests("mcp"))
		g.openLazily(era)
		kit.Equal(t, "the server was asked", len(g.Requests("mcp")) > requests, true)
	})
}

func TestLazyLogoutDeletesOnlyItsServersRecord(t *testing.T) {
	eachGatedLazy(t, func(t *testing.T, g gated, era kit.Era) {
		own := lazyRecords(t)
		kit.Equal(t, "has a record", len(own) > 0, true)
		other := kit.Connect(t, era, "--lazy", kit.StartRemote(t).URL).Open()
		listedTools(t, other)
		other.Process.Stop()
		others := lazyRecordsBut(t, own)
		kit.Equal(t, "the other server has a record", len(others) > 0, true)

		g.run(0, "", "logout")
		kit.Equal(t, "records", fmt.Sprint(lazyRecords(t)), fmt.Sprint(others))
		g.openLazily(era)
		g.Expect("tab", 2)
	})
}

func TestLazyDayOldRecordOfARemoteAsksForNoSignIn(t *testing.T) {
	eachGatedLazy(t, func(t *testing.T, g gated, era kit.Era) {
		ageLazyRecords(t, 25*time.Hour)
		g.RevokeGrants()
		c := g.openLazily(era, "--log-level=debug")
		kit.Eventually(t, "the attempt to renew the record", func() bool {
			return strings.Contains(c.Process.Stderr(), "could not refresh the record") || len(g.Requests("tab")) > 1
		})
		listedTools(t, c)
		c.Process.Stop()
		kit.Lacks(t, c.Process.Stderr(), "open this address")
		g.Expect("tab", 1)

		// That attempt must not cost the next window its record, or it would open a tab.
		c = g.openLazily(era)
		g.Expect("tab", 1)
		g.works(c)
		g.Expect("tab", 2)
	})
}
