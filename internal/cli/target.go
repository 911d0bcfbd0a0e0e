package cli

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"mcp-bridge/bridge"
	"mcp-bridge/bridge/child"
	"mcp-bridge/httpout"
	"mcp-bridge/httpout/oauth"
	"mcp-bridge/internal/trace"
)

// A target is the server that a command line names: URL, unix:PATH, or -- COMMAND.
type target struct {
	remote  remoteOptions
	launch  launchOptions
	command child.Command // made from launch
}

func (t *target) flags() []cli.Flag {
	return slices.Concat(t.remote.flags(), t.launch.flags())
}

func (t *target) isRemote() bool { return t.remote.url != nil }

// namesTarget tells a server from other arguments, such as a file's name.
func namesTarget(args []string) bool {
	return namesCommand(args) || len(args) > 0 && isAddress(args[0])
}

func namesCommand(args []string) bool { return len(args) > 1 && args[0] == "--" && !isAddress(args[1]) }

// isAddress reports whether arg is a URL or unix:PATH. A word such as DB=postgres://… only contains a
// URL, and does not count.
func isAddress(arg string) bool {
	scheme, _, isURL := strings.Cut(arg, "://")
	return isURL && !strings.Contains(scheme, "=") || strings.HasPrefix(arg, "unix:")
}

// read takes args, and refuses the flags that are for another kind of target.
func (t *target) read(c *invocation, args []string) error {
	if namesCommand(args) {
		err := t.launch.read(c)
		t.command = t.launch.command(args[1:])
		return cmp.Or(c.refuse("--%s does not apply to a command", leaveOut, new(remoteOptions).flags()), checkProgram(c.name, args[1]), err)
	}
	needless := c.refuse("--%s does not apply to a server that is already running", leaveOut, new(launchOptions).commandFlags(), new(processOptions).flags(c.name))
	t.launch.keepsAll = true
	if err := t.launch.read(c); err != nil { // this reads each --env-file, which a header may need
		return cmp.Or(needless, err)
	}
	if len(args) == 1 && strings.HasPrefix(args[0], "unix:") {
		return cmp.Or(t.remote.readSocket(c, strings.TrimPrefix(args[0], "unix:")), needless)
	}
	return cmp.Or(t.remote.read(c, args), needless)
}

// dialOptions are what opening a target needs from the command that uses it.
type dialOptions struct {
	log        *slog.Logger
	maxMessage int
	trace      *trace.File     // optional
	load       *bridge.Load    // paces large responses
	abort      context.Context // for a command: kills it at once
	processes  int             // for a command: how many may run; 0 is one at a time
	prompt     io.Writer       // for a remote: takes what a person has to read to sign in

	wrapNetwork func(http.RoundTripper) http.RoundTripper // optional; for a remote, beneath the sign-in
	toolDropped func(cause error)                         // optional; as in [httpout.Config]
}

// A serverEnd is an open target, ready to be dialled. It must be closed.
type serverEnd struct {
	dial       bridge.Dial
	stopLogins func() // ends any login under way, and refuses new ones; stored tokens still work
	close      func() // waits until the processes are gone, or a new token is saved

	pool    *child.Pool      // nil for a remote
	remote  *httpout.Remote  // nil for a command
	account *oauth.Transport // nil for a command, and if the flags take the place of signing in
}

// open prepares the target. Nothing is started or sent until the first dial.
func (t *target) open(with dialOptions) *serverEnd {
	if t.isRemote() {
		return t.remote.open(with)
	}
	pool := with.newPool(t.command)
	return &serverEnd{dial: pool.Dial, stopLogins: func() {}, close: pool.Close, pool: pool}
}

func (with dialOptions) newPool(command child.Command) *child.Pool {
	command.MaxMessage, command.Log, command.Abort = with.maxMessage, with.log, with.abort
	command.Trace, command.Load = with.trace, with.load
	return child.NewPool(command, max(with.processes, 1))
}
