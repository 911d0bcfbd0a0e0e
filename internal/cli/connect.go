package cli

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"mcp-bridge/bridge"
	"mcp-bridge/bridge/child"
	"mcp-bridge/bridge/guard"
	"mcp-bridge/bridge/keep"
	"mcp-bridge/bridge/share"
	"mcp-bridge/bridge/stdio"
	"mcp-bridge/framing"
	"mcp-bridge/internal/cli/signals"
	"mcp-bridge/internal/cli/threads"
)

func connectCommand() command {
	return newCommand(new(connectOptions), &cli.Command{
		Name:      "connect",
		Usage:     "offer a remote or a local server on stdin and stdout",
		UsageText: "mcp-bridge connect [flags] URL | unix:PATH | -- COMMAND [ARG...]",
		Description: "A client starts this command to reach a remote server, or to have guards in front of a local one.\n\n" +
			"Examples:\n" +
			"  mcp-bridge connect https://mcp.example.com/mcp\n" +
			"  mcp-bridge connect https://mcp.example.com/mcp --header 'Authorization:Bearer ${API_TOKEN}'\n" +
			"  mcp-bridge connect --read-only -- npx -y @modelcontextprotocol/server-filesystem .",
	})
}

type connectOptions struct {
	lazy        bool
	sessionIdle time.Duration // 0 is for ever
	target      target
	process     processOptions // for a remote, only maxRequest counts
	middle      middleOptions
}

func (o *connectOptions) flags() []cli.Flag {
	own := []cli.Flag{
		lazyFlag(&o.lazy),
		&cli.DurationFlag{Name: "session-idle", Category: limitsHeading, Destination: &o.sessionIdle, DefaultText: "never",
			Usage: "with --lazy, stop the server after this `DURATION` with no call or task"},
	}
	return slices.Concat(own, o.target.flags(), o.process.flags("connect"), o.middle.flags())
}

func (o *connectOptions) read(c *invocation) error {
	if c.IsSet("session-idle") && !o.lazy {
		return usageError("connect takes --session-idle only with --lazy").WithHint("add --lazy, or leave it out")
	}
	err := cmp.Or(checkSessionIdle(c, o.sessionIdle), o.target.read(c, c.args), o.middle.read(c), o.process.read(&o.middle))
	if o.target.isRemote() {
		o.process.maxRequest, o.process.limitFlag = o.middle.maxMessage, "--max-message"
		o.middle.guardConfig.Target = "URL" // the real one could hold a secret
	}
	return err
}

func (o *connectOptions) run(stop, abort context.Context) error {
	if o.process.shared {
		return o.runShared(stop, abort)
	}
	if o.target.isRemote() {
		return o.offer(abort, func(newClient func() *stdio.Client) error { return serveStdio(stop, newClient()) })
	}
	return o.runLocal(stop, abort)
}

// runLocal runs connect for a local server. It passes our signals on to the server, since they come
// from its only client.
func (o *connectOptions) runLocal(stop, abort context.Context) error {
	passed := child.NewSignals()
	o.target.command.Signals = passed
	signals.Forward(stop, passed.Send)
	return o.offer(abort, func(newClient func() *stdio.Client) error {
		client := newClient()
		client.InputEnded, client.ServerExited = passed.InputEnded, passed.Exited()
		return serveStdio(stop, client)
	})
}

// offer sets up the server and all that stands in front of it, and calls serve. It closes them when
// serve returns.
func (o *connectOptions) offer(abort context.Context, serve func(newClient func() *stdio.Client) error) error {
	m, err := o.middle.open(o.process.watched)
	if err != nil {
		return err
	}
	defer m.close()
	if o.process.shared || m.trace != nil || m.guards.IsOn() {
		threads.UseAll()
	}
	with, remote, shared := m.dialOptions(abort, o.process.maxChildren), o.target.isRemote(), o.process.shared
	end := o.target.open(with)
	defer end.close()
	if m.watcher != nil {
		m.startWatching(abort, o.process.build, &o.target.launch, o.target.command)
	}
	keeping := keep.Options{Dial: end.dial, Log: m.log, OneClient: !shared}
	if !shared { // under --shared, each copy applies --lazy itself
		keeping.Records, keeping.Idle = o.records(m.log), o.sessionIdle
	}
	server, router := m.chain(guard.Listed{}, share.Options{
		Options: keeping,
		Remote:  remote, Shared: shared, ClientProbes: !remote && !shared && !m.translate,
		WindowRoots: shared && o.target.launch.dir == "", // with --dir, the windows are of different projects
	})
	defer router.Close()
	if !remote && keeping.Records == nil && m.code == nil { // under --watch, the start would have to wait for the build
		// If this fails, so does the first request, which is where a client can show the cause.
		if _, _, err := router.Keeper.Prestart(); err != nil {
			m.log.Warn("the server cannot start", "cause", err, "hint", framing.HintOf(err))
		}
	}
	return serve(func() *stdio.Client {
		client := o.newClient(server, with.load, m.log)
		client.InputEnded, client.Trace = end.stopLogins, m.trace
		return client
	})
}

func (o *connectOptions) newClient(server bridge.Server, load *bridge.Load, log *slog.Logger) *stdio.Client {
	return &stdio.Client{
		Server: server, Load: load, Log: log,
		MaxMessage: o.process.maxRequest, LimitFlag: o.process.limitFlag, InOrder: !o.target.isRemote(),
	}
}

// serveStdio talks to the client that started us.
func serveStdio(stop context.Context, client *stdio.Client) error {
	if term.IsTerminal(int(os.Stdin.Fd())) {
		client.Log.Info(`waiting for JSON-RPC on stdin, as a client would send it; to try the server yourself, use "mcp-bridge check" in place of connect`)
	}
	client.OnOwnStdio = true
	in := stdio.OpenStdin()
	defer in.Interrupt()
	if !in.Polled {
		threads.UseAll()
	}
	// A write to stdout may block, but only while the client reads no answers anyway.
	return client.Serve(stop, in, os.Stdout)
}
