package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/urfave/cli/v2"

	"mcp-bridge/bridge"
	"mcp-bridge/bridge/child"
	"mcp-bridge/bridge/guard"
	"mcp-bridge/bridge/keep"
	"mcp-bridge/bridge/share"
	"mcp-bridge/bridge/stdio"
	"mcp-bridge/framing"
	"mcp-bridge/httpin"
	"mcp-bridge/internal/cli/threads"
)

func serveCommand() command {
	return newCommand(new(serveOptions), &cli.Command{
		Name:      "serve",
		Usage:     "offer a stdio server at http://127.0.0.1:8808/mcp",
		UsageText: "mcp-bridge serve [flags] -- COMMAND [ARG...]\nmcp-bridge serve [flags] --config FILE",
		Description: "Only this machine can connect, and only with the token that \"mcp-bridge token\" prints.\n\n" +
			"Examples:\n" +
			"  mcp-bridge serve -- npx -y @modelcontextprotocol/server-memory\n" +
			"  mcp-bridge serve --port 9000 --env LOG_LEVEL=debug -- uvx mcp-server-git",
	})
}

type serveOptions struct {
	args           []string // the server's command; empty with --config
	config         string
	lazy           bool
	sessionIdle    time.Duration // 0 for the defaults
	access         accessOptions
	resourceServer resourceServerOptions
	launch         launchOptions
	process        processOptions
	middle         middleOptions
}

func (o *serveOptions) flags() []cli.Flag {
	own := []cli.Flag{
		&cli.StringFlag{Name: "config", Destination: &o.config,
			Usage: "offer each stdio server of a client's config `FILE` at /NAME/mcp"},
		lazyFlag(&o.lazy),
		&cli.DurationFlag{Name: "session-idle", Category: limitsHeading, Destination: &o.sessionIdle, DefaultText: "30m, or 2m once a client has closed its stream",
			Usage: "stop a server process after this `DURATION` with no call, stream or task"},
	}
	return slices.Concat(own, o.access.flags(), o.resourceServer.flags(), o.launch.flags(), o.process.flags("serve"), o.middle.flags())
}

func (o *serveOptions) read(c *invocation) error {
	switch {
	case c.IsSet("config") && len(c.args) > 0:
		return usageError("serve takes a command or --config, not both").WithHint("add the command to the file, or leave out --config")
	case !c.IsSet("config") && len(c.args) == 0:
		return usageError("serve needs the server's command").WithHint("mcp-bridge serve -- npx -y @modelcontextprotocol/server-memory")
	}
	o.args = c.args
	return cmp.Or(
		checkSessionIdle(c, o.sessionIdle), checkProgram("serve", cmp.Or(o.args...)), o.access.read(c), o.resourceServer.read(c, o.access.noAuth, o.process.shared),
		o.middle.read(c), o.process.read(&o.middle), o.launch.read(c))
}

func checkSessionIdle(c *invocation, idle time.Duration) error {
	if c.IsSet("session-idle") && idle <= 0 {
		return usageError("--session-idle must be above zero").WithHint("leave it out for the default")
	}
	return nil
}

// A host is a running serve: what its endpoints have in common, and the endpoints.
type host struct {
	*middle
	options     *serveOptions
	abort       context.Context      // kills the servers at once
	auth        httpin.Authenticator // nil with --no-auth
	ownToken    string               // for this user's other bridges: see ownserve.go
	publishedIn string               // the state folder that has our record; "" if none has
	mux         *http.ServeMux
	endpoints   []*endpoint
	commands    []child.Command // of the endpoints
}

// An endpoint is one stdio server at one path.
type endpoint struct {
	*httpin.Endpoint
	name, path string
	pool       *child.Pool
	router     *share.Router
}

func (o *serveOptions) run(stop, abort context.Context) error {
	threads.UseAll()
	h := &host{options: o, abort: abort, mux: http.NewServeMux()}
	if err := h.open(stop); err != nil {
		return err
	}
	defer h.close()
	if len(o.args) > 0 {
		h.add(guard.Listed{}, o.launch.command(o.args), nil)
	} else if err := h.addConfig(o.config); err != nil {
		return err
	}
	listener, err := o.access.listen()
	if err != nil {
		return err
	}
	listener = h.publish(listener)
	defer listener.Close()
	running, fail := context.WithCancelCause(stop)
	defer fail(nil)
	if err := h.launch(fail); err != nil {
		return err
	}
	h.announce(listener.Addr())
	if h.watcher != nil {
		h.startWatching(abort, o.process.build, &o.launch, h.commands...)
	}
	defer refuseStdioClient(fail)()
	o.access.gate.Next = h.mux
	h.trace.Hide(o.launch.token)
	return h.run(running, fail, listener, h.trace.Handler(&o.access.gate))
}

// launch starts the command's first process. Under --watch a failed start must not stop serve, and
// under --lazy no process is wanted yet, so there it only checks that the program exists.
func (h *host) launch(failed func(error)) (err error) {
	switch {
	case len(h.options.args) == 0:
	case h.options.process.build != "": // the build may be what creates the program
	case h.code != nil || h.options.lazy:
		_, err = h.options.launch.command(h.options.args).Find()
	default:
		err = h.endpoints[0].prestart(failed)
	}
	return err
}

// prestart starts the process for the first client. If that exits before one comes, failed gets the reason.
func (e *endpoint) prestart(failed func(error)) error {
	conn, isWaiting, err := e.router.Keeper.Prestart()
	if err != nil {
		return err
	}
	go func() { // it ends with the process, at the latest
		if err := conn.(*child.Process).ExitsAtOnce(); err != nil && isWaiting() {
			failed(err)
		}
	}()
	return nil
}

// open prepares what all endpoints share.
func (h *host) open(stop context.Context) (err error) {
	o := h.options
	switch {
	case o.resourceServer.issuer != "":
		h.auth, err = o.resourceServer.open(stop, h.mux)
	case !o.access.noAuth:
		o.launch.token, err = serveToken()
		h.ownToken = rand.Text() + rand.Text()
		h.auth = httpin.Tokens{o.launch.token, h.ownToken}
	}
	if err != nil {
		return err
	}
	h.mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	h.mux.HandleFunc("/", h.notFound)
	h.middle, err = o.middle.open(o.process.watched)
	return err
}

// add offers a command at /mcp, or at /NAME/mcp. It starts nothing. If the command's entry in a config
// file is broken, each caller gets that error.
func (h *host) add(listed guard.Listed, command child.Command, broken error) {
	process, idle := h.options.process, cmp.Or(h.options.sessionIdle, 30*time.Minute)
	with := h.dialOptions(h.abort, process.maxChildren)
	e := &endpoint{name: listed.Name, path: "/mcp"}
	if e.name != "" {
		e.path, with.log = "/"+url.PathEscape(e.name)+"/mcp", with.log.With("server", e.name)
		command.Name, command.Stderr = e.name, stderr // each line gets the name, so it passes through us
	}
	h.commands = append(h.commands, command)
	e.pool = with.newPool(command)
	dial := e.pool.Dial
	if broken != nil {
		dial = func(context.Context, bridge.Caller) (bridge.Conn, error) {
			return nil, framing.Errorf(framing.CodeUnavailable, "%w", broken)
		}
	}
	config := httpin.Config{
		MaxRequest: process.maxRequest, LimitFlag: process.limitFlag, Load: with.load, Log: with.log,
		SessionIdle: idle, AbandonedAfter: cmp.Or(h.options.sessionIdle, 2*time.Minute),
	}
	keeping := keep.Options{Dial: dial, Log: with.log, Idle: config.SessionIdle, Abandoned: config.AbandonedAfter}
	if broken == nil {
		keeping.Records = h.options.records(command, with.log)
	}
	config.Server, e.router = h.chain(listed, share.Options{Options: keeping, Shared: process.shared})
	e.Endpoint = httpin.New(config)
	var handler http.Handler = e.Endpoint
	if h.auth != nil {
		handler = httpin.Require(h.auth, handler)
	}
	h.mux.Handle(e.path, handler)
	h.mux.Handle(e.path+"/{$}", handler)
	h.endpoints = append(h.endpoints, e)
}

// run serves until running ends. Open calls then get a short time to finish, and an
// error after that.
func (h *host) run(running context.Context, fail func(error), listener net.Listener, handler http.Handler) error {
	calls, endCalls := context.WithCancelCause(context.Background())
	defer endCalls(nil)
	server := httpin.NewServer(calls, handler, h.log)
	// Shutdown waits for Serve to let go of the listener. By then running has its cause, and fail does nothing.
	go func() { fail(fmt.Errorf("accept connections: %w", server.Serve(listener))) }()
	<-running.Done()
	h.each((*endpoint).EndListens)
	shutDown(server, stdio.ShutdownGrace)
	endCalls(bridge.ErrShutdown)
	h.each((*endpoint).Close)
	shutDown(server, time.Second)
	_ = server.Close() // this drops the connections of clients that do not read
	if cause := context.Cause(running); !errors.Is(cause, context.Canceled) {
		return cause
	}
	return nil
}

func shutDown(server *http.Server, limit time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	_ = server.Shutdown(ctx) // the caller deals with what is still open
}

func (h *host) each(do func(*endpoint)) {
	var all sync.WaitGroup
	for _, e := range h.endpoints {
		all.Go(func() { do(e) })
	}
	all.Wait()
}

func (h *host) close() {
	h.each(func(e *endpoint) {
		e.router.Close()
		e.pool.Close()
	})
	h.middle.close()
}
