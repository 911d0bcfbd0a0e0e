package cli

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/cli/call"
	"mcp-bridge/internal/cli/check"
)

// checkMessageLimit is the default of --max-message, which is far above any list of tools.
const checkMessageLimit = 64 << 20

func checkCommand() command {
	return newCommand(new(checkOptions), &cli.Command{
		Name:      "check",
		Usage:     "find what is wrong with a client's config file or a server, or verify an audit log",
		UsageText: "mcp-bridge check [flags] [FILE | URL | -- COMMAND [ARG...]]",
		Description: "A file is only read. With no argument, those of this project and this user are.\n" +
			"A server is asked for its tools, and none is called.\n\n" +
			"Examples:\n" +
			"  mcp-bridge check .mcp.json\n" +
			"  mcp-bridge check https://mcp.example.com/mcp --pin-tools pins.json\n" +
			"  mcp-bridge check -- npx -y @modelcontextprotocol/server-memory",
	})
}

type checkOptions struct {
	json   bool
	target target // for a file, only launch is used, as serve --config would use it

	ofServer  bool   // the arguments name a server, not a file
	file      string // the file to check; "" for all that can be found
	timeout   time.Duration
	pinFile   string
	accept    bool // write the server's tools to pinFile
	tool      string
	arguments string // empty without --tool
}

func (o *checkOptions) flags() []cli.Flag {
	own := []cli.Flag{
		&cli.BoolFlag{Name: "json", Destination: &o.json,
			Usage: "print the report as JSON"},
		&cli.StringFlag{Name: "pin-tools", Destination: &o.pinFile,
			Usage: "fail if the server's tools differ from those in `FILE`"},
		&cli.BoolFlag{Name: "accept", Destination: &o.accept,
			Usage: "with --pin-tools: write the server's tools to the file"},
		&cli.StringFlag{Name: "tool", Destination: &o.tool,
			Usage: "validate --arguments against the schema of the tool `NAME`, without calling it"},
		&cli.StringFlag{Name: "arguments", Destination: &o.arguments, Value: "{}",
			Usage: "with --tool: the arguments, as a `JSON` object"},
		&cli.DurationFlag{Name: "timeout", Destination: &o.timeout, Value: 2 * time.Minute,
			Usage: "give up on the server after this `DURATION`"},
	}
	return slices.Concat(own, o.target.flags())
}

func (o *checkOptions) read(c *invocation) error {
	o.ofServer = namesTarget(c.args)
	switch {
	case o.ofServer:
		return cmp.Or(o.readServerFlags(c), o.target.read(c, c.args))
	case len(c.args) > 1 || slices.Contains(c.args, "--") || slices.Contains(c.args, ""):
		return usageError("check takes one file, one URL, or a command after \"--\"").
			WithHint("mcp-bridge check .mcp.json, or mcp-bridge check -- COMMAND [ARG...]")
	case c.IsSet("pin-tools") || c.IsSet("accept") || c.IsSet("tool") || c.IsSet("arguments"):
		return usageError("--pin-tools and --tool need a server, not a file").WithHint("give its URL, or its command after \"--\"")
	}
	o.file = cmp.Or(c.args...)
	return o.target.launch.read(c)
}

func (o *checkOptions) readServerFlags(c *invocation) error {
	switch {
	case o.pinFile == "" && (o.accept || c.IsSet("pin-tools")):
		return usageError("the pin file is missing").WithHint("name it with --pin-tools FILE")
	case c.IsSet("arguments") && !c.IsSet("tool"):
		return usageError("--arguments needs a tool").WithHint("name it with --tool NAME")
	case !call.Parse(o.arguments).IsObject():
		return usageError("--arguments is not a JSON object").WithHint("quote it for the shell, as in --arguments '{\"name\":\"Ada\"}'")
	case o.timeout <= 0:
		return usageError("--timeout must be above zero").WithHint("write it as --timeout 30s")
	case !c.IsSet("tool"):
		o.arguments = ""
	}
	return nil
}

func (o *checkOptions) run(stop, abort context.Context) error {
	report := new(check.Report)
	if o.ofServer {
		o.checkServer(stop, abort, report)
	} else if err := o.checkFiles(report); err != nil {
		return err
	}
	write := report.WriteText
	if o.json {
		write = report.WriteJSON
	}
	if err := write(os.Stdout); err != nil || report.Count(check.Error) == 0 {
		return err
	}
	return errReported
}

func (o *checkOptions) checkServer(stop, abort context.Context, report *check.Report) {
	ctx, cancel := context.WithTimeoutCause(stop, o.timeout, framing.Failf("no answer within %v", o.timeout).
		WithHint("raise --timeout if the server is slow to start; a stdio server has to end each message with a newline, and flush it"))
	defer cancel()
	examine := examineCommand
	if o.target.isRemote() {
		examine = examineRemote
	}
	with := dialOptions{log: slog.New(slog.DiscardHandler), maxMessage: checkMessageLimit, load: bridge.NewLoad(0), abort: abort, prompt: stderr}
	tools, ok := examine(ctx, &check.Server{Report: report, Version: currentVersion()}, &o.target, with)
	if ok && o.pinFile != "" {
		check.Pins(report, tools, o.pinFile, o.accept)
	}
	if ok && o.arguments != "" {
		check.Arguments(report, tools, o.tool, call.Parse(o.arguments))
	}
}

// examineCommand returns a server's tools, if it could list them. So does examineRemote.
func examineCommand(ctx context.Context, s *check.Server, t *target, with dialOptions) ([]framing.JSON, bool) {
	for _, variable := range t.command.Env {
		name, value, _ := strings.Cut(variable, "=")
		s.Report.Hide(name, value)
	}
	s.Place, t.command.Stray = check.Redact(t.command.Program()), s
	s.Report.Fact("transport", "stdio")
	// A file, unlike a pipe, needs no reader, and no descendant of the server can hold it up.
	if kept, err := os.CreateTemp("", "mcp-bridge-stderr-"); err == nil { // otherwise the server writes to our stderr
		_ = os.Remove(kept.Name()) // at once where the system allows it, in case we are killed
		defer os.Remove(kept.Name())
		defer kept.Close()
		defer s.ShowStderr(kept)
		t.command.Stderr = kept
	}
	end := t.open(with)
	tools, ok := s.Examine(ctx, end.dial)
	end.close()
	s.CheckNoise()
	return tools, ok
}

func examineRemote(ctx context.Context, s *check.Server, t *target, with dialOptions) ([]framing.JSON, bool) {
	for name, values := range t.remote.header {
		if name != "User-Agent" {
			s.Report.Hide("secret", values...)
		}
	}
	s.Place = s.Report.HideURL(t.remote.url)
	with.wrapNetwork = func(network http.RoundTripper) http.RoundTripper { return s.Watch(network, t.remote.url) }
	with.toolDropped = s.ToolDropped
	end := t.open(with)
	defer end.close()
	end.stopLogins() // a stored token is used, but no browser opens
	tools, ok := s.Examine(ctx, sentKeys.maskFailures(end.dial))
	if end.remote.UsesSSE() {
		s.Report.Fact("transport", "HTTP+SSE")
		s.Report.Add(check.Warning, "deprecated-sse", s.Place, "the server speaks HTTP+SSE, which is deprecated",
			"use its Streamable HTTP address if it has one; mcp-bridge connect speaks both")
	} else if ok {
		s.Report.Fact("transport", "Streamable HTTP")
	}
	if t.remote.isOwnServe() {
		s.Report.Fact("sign-in", `your own serve: a client that is given this URL needs the token that "mcp-bridge token" prints`)
	} else {
		s.CheckSignIn(ctx, end.account, ok)
	}
	return tools, ok
}
