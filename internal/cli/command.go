package cli

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/urfave/cli/v2"
)

// A command is one of the program's verbs, with the options that its flags fill in.
type command struct {
	*cli.Command
	options options
}

// options are one command's flags and arguments.
type options interface {
	// flags returns the flags, bound to the fields that they set.
	flags() []cli.Flag
	// read takes the arguments, and checks the flags against each other. It may read files, but starts and sends nothing.
	read(c *invocation) error
	run(stop, abort context.Context) error
}

func newCommand(o options, cmd *cli.Command) command {
	version := &cli.BoolFlag{Name: "version", Action: printVersion, Usage: "print the version"}
	cmd.Flags = append([]cli.Flag{version}, o.flags()...)
	for _, f := range cmd.Flags {
		if toggle, ok := f.(*cli.BoolFlag); ok {
			toggle.DisableDefaultText = true // every switch is off by default
		}
	}
	cmd.HideHelpCommand = true // "help" may be the name of a tool or a program
	cmd.OnUsageError = explainUsageError
	return command{cmd, o}
}

// errVersionPrinted keeps the library from going on to the command.
var errVersionPrinted = errors.New("the version was printed")

func printVersion(c *cli.Context, wanted bool) error {
	if !wanted {
		return nil
	}
	cli.ShowVersion(c)
	return errVersionPrinted
}

// An invocation is a command line whose flags have been parsed.
type invocation struct {
	*cli.Context
	name    string   // of the command
	args    []string // the words that are not flags, and any "--" among them
	options options
	env     environment
}

// parse finds the command and sets its flags, but does not run it, so that check can parse a config
// entry too. If args ask only for the help or the version, parse writes that to out and returns nil.
func parse(args []string, env environment, out io.Writer) (*invocation, error) {
	var parsed *invocation
	var unknownTopic error
	app := &cli.App{
		Name:      programName,
		Usage:     "join MCP's stdio and Streamable HTTP transports, for clients and servers of any revision",
		UsageText: "mcp-bridge COMMAND [flags]\nmcp-bridge COMMAND --help",
		Description: "Examples:\n" +
			"  mcp-bridge serve -- npx -y @modelcontextprotocol/server-memory\n" +
			"  mcp-bridge connect https://mcp.example.com/mcp",
		Version:         currentVersion(),
		Writer:          out,
		Action:          func(c *cli.Context) error { return noSuchCommand(c.Args().First()) },
		CommandNotFound: func(_ *cli.Context, name string) { unknownTopic = noSuchCommand(name) },
		OnUsageError:    explainUsageError,
		ExitErrHandler:  func(*cli.Context, error) {}, // the library's own would exit
	}
	for _, cmd := range commands() {
		cmd.Action = func(c *cli.Context) error {
			parsed = &invocation{Context: c, name: cmd.Name, args: c.Args().Slice(), options: cmd.options, env: env}
			return nil
		}
		app.Commands = append(app.Commands, cmd.Command)
	}
	err := app.Run(append([]string{programName}, arrange(app, args)...))
	if err != nil && !errors.Is(err, errVersionPrinted) {
		return nil, err
	}
	return parsed, unknownTopic
}

const programName = "mcp-bridge"

// refuse returns an error if any flag of these groups was given. format takes the flag's name.
func (c *invocation) refuse(format, hint string, groups ...[]cli.Flag) error {
	for _, f := range slices.Concat(groups...) {
		if name := f.Names()[0]; c.IsSet(name) {
			return usageError(format, name).WithHint("%s", hint)
		}
	}
	return nil
}

// printOptions are those of a command that has no flags, and only prints.
type printOptions struct {
	print func(args []string) error
	args  []string
}

func (o *printOptions) flags() []cli.Flag { return nil }

func (o *printOptions) read(c *invocation) error {
	o.args = c.args
	return nil
}

func (o *printOptions) run(_, _ context.Context) error { return o.print(o.args) }
