package cli

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
)

// program stands for the command line before its command.
var program = command{
	name:    "mcp-bridge",
	summary: "join MCP's stdio and Streamable HTTP transports, for clients and servers of any revision",
	usage:   "mcp-bridge COMMAND [flags]\nmcp-bridge COMMAND --help",
	about: "Examples:\n" +
		"  mcp-bridge serve -- npx -y @modelcontextprotocol/server-memory\n" +
		"  mcp-bridge connect https://mcp.example.com/mcp",
}

func (cmd command) fullName() string {
	return strings.TrimSuffix("mcp-bridge "+cmd.name, " "+program.name)
}

func (c *commandLine) help() string {
	var text strings.Builder
	out := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	indent := strings.NewReplacer("\n\n", "\n\n   ", "\n", "\n   ").Replace
	fmt.Fprintf(out, "NAME:\n   %s - %s\n\nUSAGE:\n   %s\n\nDESCRIPTION:\n   %s\n\n", c.fullName(), c.summary, indent(c.usage), indent(c.about))
	if c.name == program.name {
		fmt.Fprintln(out, "COMMANDS:")
		for _, cmd := range commands() {
			fmt.Fprintf(out, "   %s\t%s\n", cmd.name, cmd.summary)
		}
		fmt.Fprintln(out)
	}
	fmt.Fprintln(out, "OPTIONS:")
	for _, heading := range slices.Sorted(maps.Keys(c.sections)) {
		if heading != "" {
			fmt.Fprintf(out, "\n   %s:\n\n", heading)
		}
		c.sections[heading].VisitAll(func(f *flag.Flag) { fmt.Fprintln(out, c.describe(f)) })
	}
	_ = out.Flush() // a Builder cannot fail
	return text.String()
}

func (c *commandLine) describe(f *flag.Flag) string {
	placeholder, usage := flag.UnquoteUsage(f)
	names := "--" + f.Name
	if short := c.shortName(f.Name); short != "" {
		names += ", -" + short
	}
	if !slices.Contains([]string{"", "false", "0", "0s"}, f.DefValue) {
		usage += " (default: " + f.DefValue + ")"
	}
	return "   " + strings.TrimSpace(names+" "+placeholder) + "\t" + usage
}
