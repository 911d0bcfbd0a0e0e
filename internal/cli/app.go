// Package cli holds the commands, and wires the other packages together for each.
//
// Start with [Run], then serve.go and connect.go. Each command binds its flags to an options
// struct (command.go), checks them, and only then does any work.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"

	"mcp-bridge/framing"
)

// version is set by the release build.
var version string

func currentVersion() string {
	if version != "" {
		return version
	}
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "(devel)" && build.Main.Version != "" {
		return build.Main.Version
	}
	return "dev"
}

// Run runs the command line, and returns the exit status. Cancelling stop asks for a
// clean end; cancelling abort says that the process is about to exit.
func Run(stop, abort context.Context, args []string) int {
	defer flushQueues()
	return report(run(stop, abort, args[1:]))
}

func run(stop, abort context.Context, args []string) error {
	c, err := parse(args, environment{variables: os.Environ()}, os.Stdout)
	if err != nil || c == nil {
		return err
	}
	if err := c.options.read(c); err != nil {
		return err
	}
	return c.options.run(stop, abort)
}

// commands returns the program's commands, each with fresh options.
func commands() []command {
	return []command{
		serveCommand(), connectCommand(), callCommand(), loginCommand(), logoutCommand(), tokenCommand(), checkCommand(),
		statusCommand(), completionCommand(),
	}
}

// errReported is a failure that needs no further message.
var errReported = errors.New("already reported")

func report(err error) int {
	if err == nil {
		return 0
	}
	if !errors.Is(err, errReported) {
		fmt.Fprintln(stderr, "mcp-bridge:", framing.Describe(err))
	}
	if _, ok := errors.AsType[wrongUsage](err); ok {
		return 2
	}
	return 1
}

type wrongUsage struct{ error }

// usageError returns the error for a command line that cannot be right. The exit status is 2.
func usageError(format string, args ...any) *framing.Error {
	return framing.Wrap(wrongUsage{fmt.Errorf(format, args...)})
}

// The hints for a flag that is of no use, and for two that cannot go together.
const leaveOut, leaveOutOne = "leave it out", "leave out one of them"
