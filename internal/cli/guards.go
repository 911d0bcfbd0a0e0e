package cli

import (
	"strings"

	"mcp-bridge/bridge/guard"
	"mcp-bridge/internal/glob"
)

// defineGuards binds the flags of the guards, which serve and connect share.
func defineGuards(c *commandLine, config *guard.Config) {
	config.Target = "-- COMMAND"
	s := c.under("Guards")
	s.globs(&config.Allow, "allow-tool", "offer only the tools that match `GLOB`")
	s.globs(&config.Deny, "deny-tool", "hide and refuse the tools that match `GLOB`")
	s.BoolVar(&config.ReadOnly, "read-only", false, "offer only the tools that the server calls read-only")
	s.globs(&config.Confirm, "confirm", "have a person approve each call of a tool that matches `GLOB`")
	s.BoolVar(&config.Validate, "validate", false, "check arguments and results against each tool's schemas")
	s.BoolVar(&config.MarkUntrusted, "mark-untrusted", false, "wrap results in delimiters that call them untrusted data")
	s.guardFile(&config.PinFile, "pin-tools", "record the tools in `FILE` on first use, and refuse those that change")
	s.BoolVar(&config.ToolSearch, "tool-search", false, "list only two tools: one finds the others, one calls them")
	s.BoolVar(&config.SortTools, "sort-tools", false, "list the tools by name")
	s.BoolVar(&config.Dedupe, "dedupe", false, "run a call with an idempotency_key argument only once")
	s.globs(&config.RequireKey, "require-idempotency-key", "refuse calls without an idempotency_key to tools that match `GLOB`; implies --dedupe")
	s.guardFile(&config.AuditFile, "audit", "append a record of each call to `FILE`")
}

func (s section) guardFile(path *string, name, usage string) {
	s.value(name, usage, func(value string) error {
		if value == "" { // an unset shell variable must not turn a guard off
			return usageError("--%s needs the name of a file", name)
		}
		*path = value
		return nil
	})
}

func (s section) globs(globs *guard.Globs, name, usage string) {
	s.each(name, usage, func(pattern string) error {
		parsed, err := glob.Parse(pattern)
		switch {
		// As one name a list matches nothing. That guards nothing, unless it is what is allowed.
		case name != "allow-tool" && strings.ContainsAny(pattern, ",|"):
			return usageError("--%s takes one pattern, and %q looks like several", name, pattern).
				WithHint("repeat the flag for each; write ? for a comma or bar in a tool's name")
		case err != nil:
			return usageError("--%s: %v", name, err)
		}
		*globs = append(*globs, parsed)
		return nil
	})
}
