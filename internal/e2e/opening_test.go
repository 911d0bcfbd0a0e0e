package e2e

// What the bridge does while a local server starts must not change what works.

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"mcp-bridge/testdata/kit"
)

// openLocal starts a command around the fixture, and returns a client that has sent nothing.
func openLocal(t *testing.T, s kit.Setup, journal kit.Journal) *kit.Client {
	args := slices.Concat(wrapped(t, journal, s.Server, s.Flags...), s.FixtureFlags)
	if s.Command == "serve" {
		return kit.Serve(t, args...).Dial(s.Client)
	}
	if slices.Contains(s.Flags, "--shared") {
		kit.NeedLinux(t)
		kit.EndBackgrounds(t, kit.Home(t))
	}
	return kit.Connect(t, s.Client, args...)
}

// A server on the TypeScript SDK 2 speaks both eras, and server/discover leaves the choice open. Any
// request without _meta, even a ping, makes it legacy for good, and initialize does so too.
func TestSlowServerOfBothErasWorks(t *testing.T) {
	waitsLong(t)
	for _, delay := range kit.Size([]string{"4s"}, []string{"4s", "17s"}) {
		for name, flags := range map[string][]string{"shared": {"--shared"}, "own": nil} {
			t.Run(name+" after "+delay, func(t *testing.T) {
				t.Parallel()
				kit.Where(t, func(s kit.Setup) bool { return s.Server == kit.Modern }, func(t *testing.T, s kit.Setup) {
					s.Server = kit.Both
					c := openLocal(t, s.With(flags...).Fixture("-undecided", "-delay", delay), kit.NewJournal(t)).Open()
					if c.Era == kit.Modern {
						kit.Succeeded(t, c.Call("server/discover", "{}"))
					}
					kit.Succeeded(t, c.Call("tools/list", "{}"))
					c.Works()
				})
			})
		}
	}
}

// The Rust SDK up to 3.1.2 falls back only on -32601.
func TestOnlyClientGetsTheServersOwnRefusalOfItsProbe(t *testing.T) {
	t.Parallel()
	for reply, want := range map[string]kit.JSON{
		"error":   `{"code":-32601,"message":"no such method"}`,
		"invalid": `{"code":-32602,"message":"invalid request parameters"}`,
	} {
		journal := kit.NewJournal(t)
		c := kit.Connect(t, kit.Modern, append(wrapped(t, journal, kit.Legacy), "-probe", reply)...)
		const params = `{"_meta":{"vendor/mark":1}}`
		kit.Equal(t, "the refusal", c.Call("server/discover", params).Get("error"), want)
		probes := journal.Received("server/discover")
		kit.Equal(t, "probes", len(probes), 1)
		kit.Equal(t, "the probe", probes[0].Message.Get("params"), kit.JSON(c.Request("1", "server/discover", params)).Get("params"))

		c.Era, c.Revision = kit.Legacy, kit.LegacyRevision
		c.Open().Works()
		kit.Equal(t, "processes", len(journal.Events("start")), 1)
	}
}

func TestCallsThatWaitForABrokenServerFailTogether(t *testing.T) {
	waitsLong(t)
	const waiting, timeout = 12, 3 * time.Second
	kit.Each(t, func(t *testing.T, s kit.Setup) {
		journal, broken := kit.NewJournal(t), filepath.Join(t.TempDir(), "broken")
		c := openLocal(t, s.With("--translate", "--timeout", timeout.String()).Fixture("-broken-if", broken), journal)
		kit.Succeeded(t, c.Open().Call("prompts/list", "{}"))
		started := len(journal.Events("start"))
		if err := os.WriteFile(broken, []byte("the database is locked\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		killNewest(t, journal)
		kit.Eventually(t, "a start to fail", func() bool {
			c.Call("prompts/list", "{}")
			return len(journal.Events("start")) > started
		})

		before, began := len(journal.Events("start")), time.Now()
		calls := make([]*kit.Call, waiting)
		for i := range calls {
			calls[i] = c.StartTool("say", "{}")
		}
		for _, call := range calls {
			kit.Failed(t, call.Wait())
		}
		// One after another they take 20 s. The margin is for a busy machine.
		if took := time.Since(began); took > 3*timeout {
			t.Errorf("the last call failed after %v", took)
		}
		if starts := len(journal.Events("start")) - before; starts >= waiting {
			t.Errorf("%d starts for %d calls that waited together", starts, waiting)
		}
		removeFile(t, broken)
		c.AwaitRecovery()
	})
}
