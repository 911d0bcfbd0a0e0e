package cli

import (
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"mcp-bridge/bridge/child"
	"mcp-bridge/internal/cli/clientconfig"
	"mcp-bridge/internal/cli/shared"
)

const processHeading = "The server process"

// ownVariables are the bridge's own, most of them credentials. A server gets one only from --env.
var ownVariables = []string{tokenVariable, clientSecretVariable, shared.Variable}

// launchOptions say how a stdio server is run.
type launchOptions struct {
	ours        []string // the bridge's variables
	env         []string // from --env
	cleanEnv    bool
	dir         string
	grace       time.Duration
	quoteStderr bool   // with --watch, whose user needs to see why new code does not start
	token       string // serve's, once it is known and if callers need it; no server gets it under any name
}

func (o *launchOptions) flags() []cli.Flag {
	return []cli.Flag{
		repeatable(o.addVariable, cli.GenericFlag{Name: "env",
			Usage: "set `NAME=VALUE` in the server's environment"}),
		&cli.BoolFlag{Name: "clean-env", Category: processHeading, Destination: &o.cleanEnv,
			Usage: "pass on only the variables that any program needs, such as PATH and HOME"},
		&cli.StringFlag{Name: "dir", Category: processHeading, Destination: &o.dir,
			Usage: "run the server in `DIR`"},
		&cli.DurationFlag{Name: "grace", Category: processHeading, Destination: &o.grace, Value: 2 * time.Second,
			Usage: "wait this `DURATION` after closing the server's stdin, and again after signalling it to end"},
	}
}

func (o *launchOptions) addVariable(variable string) error {
	if strings.IndexByte(variable, '=') < 1 {
		return usageError("an --env is not in the form NAME=VALUE").WithHint("write it as --env API_KEY=\"$API_KEY\"")
	}
	o.env = append(o.env, variable)
	return nil
}

func (o *launchOptions) read(c *invocation) error {
	o.ours = c.env.variables
	o.quoteStderr = c.IsSet("watch")
	if o.grace < 0 {
		return usageError("--grace cannot be negative").WithHint("leave it out for the default")
	}
	return nil
}

// command returns how to run args. newPool adds what comes from the middle.
func (o *launchOptions) command(args []string) child.Command {
	return child.Command{
		Args: args, Env: append(o.inherited(), o.env...), Dir: o.dir, Grace: o.grace,
		Stderr: os.Stderr, QuoteStderr: o.quoteStderr, Stray: stderr,
	}
}

// inherited returns those of our own variables that a server gets.
func (o *launchOptions) inherited() []string {
	return slices.DeleteFunc(slices.Clone(o.ours), func(variable string) bool {
		name, value, _ := strings.Cut(variable, "=")
		name = strings.ToUpper(name)
		holdsToken := len(o.token) >= 8 && strings.Contains(value, o.token) // a very short one would match by chance
		return slices.Contains(ownVariables, name) || holdsToken || o.cleanEnv && !clientconfig.IsBasic(name)
	})
}
