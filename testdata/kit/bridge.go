package kit

import (
	"cmp"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
)

// An Era is the generation of MCP that a client or server speaks.
type Era string

// The eras. Only a server can be Both.
const (
	Legacy Era = "legacy"
	Modern Era = "modern"
	Both   Era = "both"
)

// Eras are those of a client.
var Eras = []Era{Legacy, Modern}

// A Setup is a command with a client in front and the fixture behind.
type Setup struct {
	Command        string // "serve" or "connect"
	Client, Server Era
	Flags          []string // for mcp-bridge; leading NAME=VALUE entries set variables
	FixtureFlags   []string
	Protocol       Protocol // with connect; by default one of those over TLS

	// FallBack leaves out the --translate that serve otherwise gets around a legacy server,
	// since a Client never changes its era.
	FallBack bool
}

// Each runs test, in parallel, for both commands and all four pairs of eras.
func Each(t *testing.T, test func(*testing.T, Setup)) {
	Where(t, func(Setup) bool { return true }, test)
}

// Pair runs test for both commands, with one pair of eras.
func Pair(t *testing.T, client, server Era, test func(*testing.T, Setup)) {
	Where(t, func(s Setup) bool { return s.Client == client && s.Server == server }, test)
}

// Only runs test for one command, with all four pairs of eras.
func Only(t *testing.T, command string, test func(*testing.T, Setup)) {
	Where(t, func(s Setup) bool { return s.Command == command }, test)
}

// SameEra runs test for one command, in each era with no translation.
func SameEra(t *testing.T, command string, test func(*testing.T, Setup)) {
	Where(t, func(s Setup) bool { return s.Command == command && s.Client == s.Server }, test)
}

// Where is Each for the setups that keep accepts.
func Where(t *testing.T, keep func(Setup) bool, test func(*testing.T, Setup)) {
	for _, command := range []string{"serve", "connect"} {
		for _, client := range Eras {
			for _, server := range Eras {
				if s := (Setup{Command: command, Client: client, Server: server}); keep(s) {
					t.Run(fmt.Sprintf("%s_%s_to_%s", command, client, server), func(t *testing.T) {
						t.Parallel()
						test(t, s)
					})
				}
			}
		}
	}
}

// With returns the setup with more flags for mcp-bridge.
func (s Setup) With(flags ...string) Setup {
	s.Flags = slices.Concat(s.Flags, flags)
	return s
}

// Over returns the setup with connect on this protocol.
func (s Setup) Over(protocol Protocol) Setup {
	s.Protocol = protocol
	return s
}

// Fixture returns the setup with more flags for the fixture.
func (s Setup) Fixture(flags ...string) Setup {
	s.FixtureFlags = slices.Concat(s.FixtureFlags, flags)
	return s
}

// A Bridge is a running Setup.
type Bridge struct {
	Setup
	*Process         // serve, or the newest connect
	Journal  Journal // what the fixture saw
	HTTP     *Server // with serve
	Remote   *Remote // with connect

	t      testing.TB
	fronts sync.Map // Remote.URL to *Relay
}

// Start starts serve around the fixture, or else the fixture as an HTTP server for connect to reach.
func Start(t testing.TB, s Setup) *Bridge {
	t.Helper()
	b := &Bridge{Setup: s, Journal: NewJournal(t), t: t}
	flags := slices.Concat([]string{"-era", string(cmp.Or(s.Server, Both)), "-journal", b.Journal.Path}, s.FixtureFlags)
	if s.Command == "connect" {
		b.Remote = StartRemote(t, flags...)
		return b
	}
	if s.Server == Legacy && !s.FallBack && !slices.Contains(s.Flags, "--no-translate") {
		s = s.With("--translate")
	}
	b.HTTP = Serve(t, slices.Concat(s.Flags, []string{"--", Fixture(t)}, flags)...)
	b.Process = b.HTTP.Process
	return b
}

// Client returns a new client of the setup's era that has shaken hands. With connect, it has a
// process of its own.
func (b *Bridge) Client() *Client {
	b.t.Helper()
	return b.Dial(b.Setup.Client).Open()
}

// Dial returns a new client that has sent nothing, so its fields can still be set before Open.
func (b *Bridge) Dial(era Era) *Client {
	b.t.Helper()
	if b.HTTP != nil {
		return b.HTTP.Dial(era)
	}
	c := Connect(b.t, era, slices.Concat(b.Flags, b.Front().Args)...)
	b.Process = c.Process
	return c
}

// Front returns the way by which connect reaches the remote. With Plain there is nothing in between,
// and it has only its URL and Args.
func (b *Bridge) Front() *Relay {
	if b.protocol() == Plain {
		return &Relay{URL: b.Remote.URL, Args: []string{b.Remote.URL}}
	}
	front, started := b.fronts.Load(b.Remote.URL)
	if !started {
		front, _ = b.fronts.LoadOrStore(b.Remote.URL, StartFront(b.t, b.Remote.URL, b.protocol()))
	}
	return front.(*Relay)
}

// Intercept sends the requests of later connect clients through hook.
func (b *Bridge) Intercept(hook Hook) { b.Remote.URL = Intercept(b.t, b.Remote.URL, hook) }

// A Remote is the fixture as an HTTP server.
type Remote struct {
	*Process
	URL string

	addr  string
	flags []string
}

// StartRemote starts the fixture, with these flags, on a free loopback port.
func StartRemote(t testing.TB, flags ...string) *Remote {
	t.Helper()
	r := &Remote{flags: flags}
	r.listen(t, "127.0.0.1:"+OwnPort(t))
	return r
}

// Restart kills the server, if it runs, and starts a new one at the same address, with any further flags.
func (r *Remote) Restart(flags ...string) {
	r.t.Helper()
	r.flags = slices.Concat(r.flags, flags)
	r.Kill()
	r.listen(r.t, r.addr)
}

func (r *Remote) listen(t testing.TB, addr string) {
	t.Helper()
	r.Process = Launch(t, exec.Command(Fixture(t), append([]string{"-http", addr}, r.flags...)...))
	r.await("the fixture's URL", func() bool { return strings.HasSuffix(r.Stdout(), "\n") })
	if r.URL == "" {
		r.URL = strings.TrimSpace(r.Stdout())
		r.addr = strings.Split(r.URL, "/")[2]
	}
}
