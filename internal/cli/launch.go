package cli

import (
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"mcp-bridge/bridge/child"
	"mcp-bridge/internal/cli/check"
	"mcp-bridge/internal/cli/clientconfig"
	"mcp-bridge/internal/cli/shared"
)

const processHeading = "The server process"

// ownVariables are the bridge's own, most of them credentials. A server gets one only from --env.
var ownVariables = []string{tokenVariable, clientSecretVariable, shared.Variable}

// launchOptions say how a stdio server is run.
type launchOptions struct {
	envFiles    []string
	envNames    []string // from --env NAME
	env         []string // from --env NAME=VALUE
	cleanEnv    bool
	dir         string
	grace       time.Duration
	quoteStderr bool   // with --watch or --lazy, where a call is the first to learn that the server does not start
	token       string // serve's token, once known and if callers need one; no server gets it under any name

	ours   environment // the bridge's own environment, with the variables of envFiles
	byName []string    // envNames, with their values
	// keepsAll turns off the filtering of variables. It is set for a remote server, which inherits
	// none, and in the background of --shared, whose copy has filtered them already.
	keepsAll bool
}

func (o *launchOptions) flags() []cli.Flag {
	return append(o.commandFlags(), envFileFlag(&o.envFiles))
}

// commandFlags returns the flags that mean nothing for a remote server.
func (o *launchOptions) commandFlags() []cli.Flag {
	return []cli.Flag{
		repeatable(o.addVariable, cli.GenericFlag{Name: "env", Category: variablesHeading,
			Usage: "pass the variable `NAME` on to the server, or set it with NAME=VALUE"}),
		&cli.BoolFlag{Name: "clean-env", Category: variablesHeading, Destination: &o.cleanEnv,
			Usage: "pass on only the variables that any program needs, such as PATH and HOME"},
		&cli.StringFlag{Name: "dir", Category: processHeading, Destination: &o.dir,
			Usage: "run the server in `DIR`"},
		&cli.DurationFlag{Name: "grace", Category: processHeading, Destination: &o.grace, Value: 2 * time.Second,
			Usage: "wait this `DURATION` after closing the server's stdin, and again after signalling it to end"},
	}
}

func (o *launchOptions) addVariable(variable string) error {
	name, _, hasValue := strings.Cut(variable, "=")
	switch {
	case name == "":
		return usageError("an --env has no name").WithHint("write it as --env NAME, or as --env NAME=VALUE")
	case hasValue:
		o.env = append(o.env, variable)
	default:
		o.envNames = append(o.envNames, name)
	}
	return nil
}

// read checks the flags, and adds the variables of --env-file to c.env.
func (o *launchOptions) read(c *invocation) error {
	servesOthers := c.IsSet("oauth-issuer") // other people must not read the server's stderr
	o.quoteStderr = (c.IsSet("watch") || c.Bool("lazy")) && !servesOthers
	if o.grace < 0 {
		return usageError("--grace cannot be negative").WithHint("leave it out for the default")
	}
	if c.env.get(shared.Variable) != "" { // the background reads no files: one may have changed since, or have been a pipe
		o.ours, o.keepsAll = c.env, true
		return nil
	}
	if err := c.env.readFiles(o.envFiles); err != nil {
		return err
	}
	o.ours = c.env
	for _, name := range o.envNames {
		value, isSet := c.env.lookup(name)
		if !isSet {
			return usageError("--env names the variable %q, which is not set", check.Redact(name)).
				WithHint("set it in the client's entry or in an --env-file; a value that is no secret can be written as --env NAME=VALUE")
		}
		o.byName = append(o.byName, name+"="+value)
	}
	return nil
}

// command returns how to run args. newPool fills in the log, the trace and the limits.
func (o *launchOptions) command(args []string) child.Command {
	return child.Command{
		Args: args, Env: append(o.inherited(), o.env...), Dir: o.dir, Grace: o.grace,
		Stderr: os.Stderr, QuoteStderr: o.quoteStderr, Stray: stderr,
	}
}

// inherited returns every variable whose value reaches the server and is not on the command line:
// those of our own that it may have, and those that --env-file and --env NAME give it.
// For a remote server, it returns all that ${VAR} may name.
func (o *launchOptions) inherited() []string {
	kept := slices.DeleteFunc(slices.Clone(o.ours.variables), func(variable string) bool {
		return o.withholds(variable) || o.cleanEnv && !o.keepsAll && !clientconfig.IsBasic(nameOf(variable))
	})
	return lastOfEachName(append(kept, o.given()...))
}

// given returns the variables of --env-file and --env NAME, which also pass --clean-env.
func (o *launchOptions) given() []string {
	return append(slices.DeleteFunc(slices.Clone(o.ours.fromFiles), o.withholds), o.byName...)
}

// givenNames returns the names that [shared.Entry] has to keep, whatever they look like.
func (o *launchOptions) givenNames() (names []string) {
	variables := o.given()
	if o.keepsAll {
		variables = o.inherited()
	}
	for _, variable := range variables {
		names = append(names, nameOf(variable))
	}
	return names
}

// withholds reports whether a variable is the bridge's own.
func (o *launchOptions) withholds(variable string) bool {
	name, value, _ := strings.Cut(variable, "=")
	if o.keepsAll {
		return name == shared.Variable
	}
	holdsToken := len(o.token) >= 8 && strings.Contains(value, o.token) // a very short one would match by chance
	return slices.Contains(ownVariables, strings.ToUpper(name)) || holdsToken
}
