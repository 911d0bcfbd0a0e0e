package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/urfave/cli/v2"
	"golang.org/x/sync/singleflight"
	"golang.org/x/term"

	"mcp-bridge/bridge/guard"
	"mcp-bridge/bridge/keep"
	"mcp-bridge/bridge/share"
	"mcp-bridge/framing"
	"mcp-bridge/httpin"
	"mcp-bridge/internal/cli/call"
	"mcp-bridge/internal/cli/threads"
	"mcp-bridge/internal/origin"
	"mcp-bridge/internal/wait"
)

func callCommand() command {
	return newCommand(new(callOptions), &cli.Command{
		Name:      "call",
		Usage:     "call a server's tool, or list its tools",
		UsageText: "mcp-bridge call [flags] [TOOL [NAME=VALUE]...] URL | unix:PATH | -- COMMAND [ARG...]",
		Description: "Values take their type from the tool's schema. The exit status is 1 if the call fails.\n\n" +
			"Examples:\n" +
			"  mcp-bridge call -- node server.js\n" +
			"  mcp-bridge call greet name=Ada https://mcp.example.com/mcp\n" +
			"  mcp-bridge call --method resources/read uri=file:///notes.txt -- node server.js",
	})
}

type callOptions struct {
	request   call.Request
	arguments *string  // as typed; nil without --arguments
	answers   []string // each NAME=VALUE
	json      bool
	target    target
	middle    middleOptions
}

func (o *callOptions) flags() []cli.Flag {
	own := []cli.Flag{
		&cli.StringFlag{Name: "arguments", Action: o.setArguments,
			Usage: "the arguments as a `JSON` object, or - to read that from stdin"},
		repeatable(appendTo(&o.answers), cli.GenericFlag{Name: "answer",
			Usage: "accept a form that the tool asks for, with `NAME=VALUE` in one of its fields"}),
		&cli.StringFlag{Name: "method", Destination: &o.request.Method,
			Usage: "send the request `METHOD`, with the values and --arguments as its params"},
		&cli.BoolFlag{Name: "json", Destination: &o.json,
			Usage: "print the result as it came"},
	}
	return slices.Concat(own, o.target.flags(), o.middle.callFlags())
}

func (o *callOptions) setArguments(_ *cli.Context, text string) error {
	o.arguments = &text
	return nil
}

func (o *callOptions) read(c *invocation) error {
	words, server := splitCallArguments(c.args)
	if len(server) == 0 || server[0] == "--" && len(server) == 1 {
		return usageError("call needs a server: a URL, unix:PATH, or a command after \"--\"").WithHint("mcp-bridge call greet name=Ada -- node server.js")
	}
	o.middle.noTranslate = o.request.Method == framing.Discover // the answer has to be the server's
	return cmp.Or(o.middle.read(c), o.target.read(c, server), o.readWords(words), checkPairs("--answer", o.answers))
}

// splitCallArguments finds the server: after "--", or else last or first.
func splitCallArguments(args []string) (words, server []string) {
	isServer := func(word string) bool {
		name, _, _ := strings.Cut(word, "=") // a value may be a URL too
		return isAddress(name)
	}
	switch dashes, last := slices.Index(args, "--"), len(args)-1; {
	case dashes >= 0:
		return args[:dashes], args[dashes:]
	case last >= 0 && isServer(args[last]):
		return args[:last], args[last:]
	case last >= 0 && isServer(args[0]):
		return args[1:], args[:1]
	}
	return args, nil
}

// readWords reads the tool's name and its values. Its errors quote no word, since any could be a piece
// of a secret.
func (o *callOptions) readWords(words []string) error {
	r := &o.request
	r.Values = words
	if r.Method == "" && len(words) > 0 && !strings.Contains(words[0], "=") {
		r.Tool, r.Values = words[0], words[1:]
	}
	if r.Method == "" && r.Tool == "" && (len(words) > 0 || o.arguments != nil) || isAddress(r.Tool) {
		return usageError("call takes a tool's name, then its values, and one server").WithHint("mcp-bridge call greet name=Ada -- node server.js")
	}
	return checkPairs("value", r.Values)
}

// checkPairs checks that each pair is NAME=VALUE, with no name repeated. kind is what an error calls a pair.
func checkPairs(kind string, pairs []string) error {
	given := map[string]bool{}
	for i, pair := range pairs {
		name, _, found := strings.Cut(pair, "=")
		switch {
		case !found || name == "" || !utf8.ValidString(pair):
			return usageError("%s %d is not NAME=VALUE in UTF-8", kind, i+1).WithHint("quote one that has spaces, as in 'name=Ada Lovelace'")
		case given[name]:
			return usageError("%q is given twice", name).WithHint(`write a list as JSON, as in 'tags=["a","b"]'`)
		}
		given[name] = true
	}
	return nil
}

func readArguments(stop context.Context, text string, limit int) (_ framing.JSON, err error) {
	if text == "-" {
		// The read cannot be interrupted, so it runs in a goroutine, and Ctrl+C ends the wait for it.
		text, err = wait.Share(stop, new(singleflight.Group), "", func() (string, error) {
			input, err := io.ReadAll(io.LimitReader(os.Stdin, int64(limit)+1))
			return string(input), err
		})
	}
	arguments := call.Parse(text)
	switch {
	case err != nil:
		return "", framing.Failf("read --arguments from stdin: %w", err)
	case len(text) > limit:
		return "", framing.TooLarge(limit, "--max-message")
	case !arguments.IsObject():
		return "", usageError("--arguments is not a JSON object in UTF-8").WithHint(`quote it for the shell, as in --arguments '{"name":"Ada"}'`)
	}
	return arguments, nil
}

func (o *callOptions) run(stop, abort context.Context) (err error) {
	threads.UseAll()
	if o.arguments != nil {
		o.request.Arguments, err = readArguments(stop, *o.arguments, o.middle.maxMessage)
		if err != nil {
			return err
		}
	}
	m, err := o.middle.open(nil)
	if err != nil {
		return err
	}
	defer m.close()
	with, remote := m.dialOptions(abort, 1), o.target.isRemote()
	if remote && origin.IsLoopback(o.target.remote.url.Hostname()) {
		with.wrapNetwork = func(network http.RoundTripper) http.RoundTripper { return tokenAdvice{network} }
	}
	end := o.target.open(with)
	defer end.close()
	answers := call.NewAnswers(o.answers)
	client := call.Client{Version: currentVersion(), Output: o.newOutput(stop, answers)}
	dial := client.Watch(sentKeys.maskFailures(end.dial))
	server, router := m.chain(guard.Listed{}, share.Options{Options: keep.Options{Dial: dial, Log: m.log, OneClient: true}, Remote: remote})
	defer router.Close()
	err = client.Run(stop, server, o.request)
	if err != nil && stop.Err() != nil {
		return errors.New("interrupted; a call that was under way has been cancelled, and may have run")
	}
	if unused := answers.Unused(); err == nil && len(unused) > 0 {
		m.log.Warn("no form had a field for an --answer", "names", strings.Join(unused, ","))
	}
	return err
}

func (o *callOptions) newOutput(stop context.Context, answers *call.Answers) *call.Output {
	width, _, _ := term.GetSize(int(os.Stderr.Fd())) // 0 unless it is a terminal
	output := &call.Output{
		JSON: o.json, Stdout: resultWriter{stop}, Escape: term.IsTerminal(int(os.Stdout.Fd())),
		Stderr: stderr, Width: max(width, 0), Log: o.middle.logging.prompt(),
	}
	switch {
	case len(o.answers) > 0:
		output.Forms = answers
	case term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stderr.Fd())):
		output.Forms = call.NewPerson(os.Stdin, stderr)
	}
	return output
}

// A resultWriter writes to stdout. It flushes stderr first, so that a terminal's line of progress is
// cleared. Ctrl+C ends its wait for a reader that has stopped.
type resultWriter struct{ stop context.Context }

func (r resultWriter) Write(text []byte) (int, error) {
	stderr.Flush()
	n, err := wait.Share(r.stop, new(singleflight.Group), "", func() (int, error) { return blockingFile{os.Stdout}.Write(text) })
	if isClosedPipe(err) {
		return n, errReported // the reader has gone, as "| head" does, which needs no message
	}
	return n, err
}

// tokenAdvice explains a 401 from a serve that our state folder has no record of: it tells the user how to
// pass the token. We never send the token unasked, since any program on this machine can claim to be serve.
type tokenAdvice struct{ next http.RoundTripper }

func (a tokenAdvice) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := a.next.RoundTrip(req)
	if err != nil || req.Header.Get("Authorization") != "" || resp.Header.Get("WWW-Authenticate") != httpin.TokenChallenge {
		return resp, err
	}
	_ = resp.Body.Close()
	return nil, framing.Failf("the server answered HTTP 401, as mcp-bridge serve does without its token").
		WithHint("if you started it, use the same MCP_BRIDGE_HOME, or add: --token-command 'mcp-bridge token'").WithOutcome(framing.NotRun)
}
