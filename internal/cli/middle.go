package cli

import (
	"context"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"mcp-bridge/bridge"
	"mcp-bridge/bridge/guard"
	"mcp-bridge/bridge/keep"
	"mcp-bridge/bridge/share"
	"mcp-bridge/internal/cli/watch"
	"mcp-bridge/internal/glob"
	"mcp-bridge/internal/trace"
	"mcp-bridge/internal/wait"
)

const (
	limitsHeading = "Limits"
	erasHeading   = "Protocol eras"
)

// middleOptions say what stands between a command's two ends.
type middleOptions struct {
	maxMessage             int
	timeouts               bridge.Timeouts
	logging                logOptions
	traceFile              string
	translate, noTranslate bool
	guardConfig            guard.Config
}

// callFlags returns the flags that a single call needs too.
func (o *middleOptions) callFlags() []cli.Flag {
	own := []cli.Flag{
		sizeFlag(&o.maxMessage, "max-message", "64MiB", "the largest message, as a `SIZE` such as 500kB or 1GiB"),
		&cli.DurationFlag{Name: "timeout", Category: limitsHeading, Destination: &o.timeouts.Silence, Value: 30 * time.Minute,
			Usage: "cancel a call after this `DURATION` with no progress; 0 is never"},
		&cli.StringFlag{Name: "trace", Category: loggingHeading, Destination: &o.traceFile,
			Usage: "append every message to `FILE`, with its payload, as JSON lines"},
	}
	return slices.Concat(own, o.logging.flags())
}

func (o *middleOptions) flags() []cli.Flag {
	own := []cli.Flag{
		repeatable(o.addToolTimeout, cli.GenericFlag{Name: "tool-timeout", Category: limitsHeading,
			Usage: "cancel calls of some tools after a fixed time, given as `GLOB=DURATION`"}),
		&cli.BoolFlag{Name: "translate", Category: erasHeading, Destination: &o.translate,
			Usage: "translate for modern clients of a local legacy server, instead of making them fall back"},
		&cli.BoolFlag{Name: "no-translate", Category: erasHeading, Destination: &o.noTranslate,
			Usage: "pass on a server's refusal of the client's protocol era, and do not translate"},
	}
	return slices.Concat(own, o.callFlags(), guardFlags(&o.guardConfig))
}

func (o *middleOptions) addToolTimeout(value string) error {
	at := strings.LastIndexByte(value, '=')
	tools, badGlob := glob.Parse(value[:max(at, 0)])
	limit, err := time.ParseDuration(value[at+1:])
	if badGlob != nil || err != nil || limit <= 0 {
		return usageError("--tool-timeout %q is not GLOB=DURATION", value).WithHint("write it as --tool-timeout 'search_*=30s'")
	}
	o.timeouts.Tools = append(o.timeouts.Tools, bridge.ToolTimeout{Tools: tools, Limit: limit})
	return nil
}

func sizeFlag(bytes *int, name, byDefault, usage string) cli.Flag {
	*bytes = parseSize(byDefault)
	set := func(_ *cli.Context, value string) error {
		*bytes = parseSize(value)
		if *bytes == 0 {
			return usageError("--%s %q is not a size", name, value).WithHint("write it as 1048576, 500kB or 64MiB")
		}
		return nil
	}
	return &cli.StringFlag{Name: name, Category: limitsHeading, Action: set, DefaultText: byDefault, Usage: usage}
}

// parseSize returns 0 for text that is no size.
func parseSize(text string) int {
	units := map[string]float64{"": 1, "b": 1, "k": 1e3, "kb": 1e3, "m": 1e6, "mb": 1e6, "g": 1e9, "gb": 1e9, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30}
	text = strings.ToLower(text)
	digits := strings.TrimRight(text, "kmgib")
	number, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	if size := number * units[text[len(digits):]]; err == nil && size >= 1 && size <= 1<<40 {
		return int(size)
	}
	return 0
}

func (o *middleOptions) read(c *invocation) error {
	switch {
	case o.translate && o.noTranslate:
		return usageError("--translate cannot go with --no-translate").WithHint(leaveOutOne)
	case o.timeouts.Silence < 0:
		return usageError("--timeout cannot be negative").WithHint("0 means no limit")
	case c.IsSet("trace") && (o.traceFile == "" || o.traceFile[0] == '-'):
		return usageError("--trace needs a file").WithHint("write it as --trace trace.jsonl")
	}
	return nil
}

// A middle is what stands between a command's two ends. It must be closed.
type middle struct {
	*middleOptions
	log      *slog.Logger
	guards   *guard.Set
	trace    *trace.File    // nil without --trace
	code     *keep.Code     // nil without --watch
	watcher  *watch.Watcher // nil without --watch
	watching *wait.Group
}

// open opens the log, the guards and the trace. watched holds the paths of --watch; if there are any,
// startWatching must follow.
func (o *middleOptions) open(watched []string) (m *middle, err error) {
	m = &middle{middleOptions: o, watching: wait.NewGroup(context.Background())}
	m.log, err = o.logging.open()
	if err != nil {
		return nil, err
	}
	o.guardConfig.Log = m.log
	m.guards, err = guard.New(o.guardConfig)
	if err != nil {
		return nil, err
	}
	m.trace, err = trace.Open(o.traceFile, o.maxMessage, m.log)
	if err == nil && len(watched) > 0 {
		err = m.watch(watched)
	}
	if err != nil {
		m.close()
	}
	return m, err
}

func (m *middle) close() {
	m.watching.Close(nil)
	m.trace.Close()
	m.guards.Close()
}

// dialOptions returns the options for one server, with a Load of its own.
func (m *middle) dialOptions(abort context.Context, processes int) dialOptions {
	return dialOptions{
		log: m.log, trace: m.trace, maxMessage: m.maxMessage, load: bridge.NewLoad(m.maxMessage),
		prompt: m.logging.prompt(), abort: abort, processes: processes,
	}
}

// chain returns what a client talks to: the log, guards and timeouts, and then its conversation.
func (m *middle) chain(listed guard.Listed, options share.Options) (bridge.Server, *share.Router) {
	options.Translate, options.NoTranslate, options.Code = m.translate, m.noTranslate, m.code
	router := share.New(options)
	m.code.OnChange(router.Forget)
	server := m.guards.Wrap(listed, m.timeouts.Wrap(router.Server()))
	return bridge.Logged(m.code.Wrap(server), options.Log), router
}
