package cli

import (
	"strings"

	"github.com/urfave/cli/v2"

	"mcp-bridge/bridge/guard"
	"mcp-bridge/internal/glob"
)

const guardsHeading = "Guards"

// guardFlags returns the flags of the guards, which serve and connect share.
func guardFlags(config *guard.Config) []cli.Flag {
	config.Target = "-- COMMAND"
	return []cli.Flag{
		globsFlag(&config.Allow, "allow-tool", "offer only the tools that match `GLOB`"),
		globsFlag(&config.Deny, "deny-tool", "hide and refuse the tools that match `GLOB`"),
		&cli.BoolFlag{Name: "read-only", Category: guardsHeading, Destination: &config.ReadOnly,
			Usage: "offer only the tools that the server calls read-only"},
		globsFlag(&config.Confirm, "confirm", "have a person approve each call of a tool that matches `GLOB`"),
		&cli.BoolFlag{Name: "validate", Category: guardsHeading, Destination: &config.Validate,
			Usage: "check arguments and results against each tool's schemas"},
		&cli.BoolFlag{Name: "mark-untrusted", Category: guardsHeading, Destination: &config.MarkUntrusted,
			Usage: "wrap results in delimiters that call them untrusted data"},
		guardFileFlag(&config.PinFile, "pin-tools", "record the tools in `FILE` on first use, and refuse those that change"),
		&cli.BoolFlag{Name: "tool-search", Category: guardsHeading, Destination: &config.ToolSearch,
			Usage: "list only two tools: one finds the others, one calls them"},
		&cli.BoolFlag{Name: "sort-tools", Category: guardsHeading, Destination: &config.SortTools,
			Usage: "list the tools by name"},
		&cli.BoolFlag{Name: "dedupe", Category: guardsHeading, Destination: &config.Dedupe,
			Usage: "run a call with an idempotency_key argument only once"},
		globsFlag(&config.RequireKey, "require-idempotency-key", "refuse calls without an idempotency_key to tools that match `GLOB`; implies --dedupe"),
		guardFileFlag(&config.AuditFile, "audit", "append a record of each call to `FILE`"),
	}
}

func guardFileFlag(path *string, name, usage string) cli.Flag {
	check := func(_ *cli.Context, value string) error {
		if value == "" { // an unset shell variable must not turn a guard off
			return usageError("--%s needs the name of a file", name)
		}
		return nil
	}
	return &cli.StringFlag{Name: name, Category: guardsHeading, Destination: path, Action: check, Usage: usage}
}

func globsFlag(globs *guard.Globs, name, usage string) cli.Flag {
	add := func(pattern string) error {
		parsed, err := glob.Parse(pattern)
		switch {
		// A list given as one pattern matches no tool, which would silently turn the guard off. Only
		// --allow-tool fails safe, by allowing nothing.
		case name != "allow-tool" && strings.ContainsAny(pattern, ",|"):
			return usageError("--%s takes one pattern, and %q looks like several", name, pattern).
				WithHint("repeat the flag for each; write ? for a comma or bar in a tool's name")
		case err != nil:
			return usageError("--%s: %v", name, err)
		}
		*globs = append(*globs, parsed)
		return nil
	}
	return repeatable(add, cli.GenericFlag{Name: name, Category: guardsHeading, Usage: usage})
}
