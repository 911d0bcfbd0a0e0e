package check

import (
	"fmt"
	"slices"

	"mcp-bridge/framing"
)

var oddNameCharacter = lazy(`[^A-Za-z0-9_-]`)

// checkHostLimits warns of what the specification allows in a tool, and a common host does not take.
func (s *Server) checkHostLimits(tools []framing.JSON) {
	for _, limit := range []struct {
		code, cause, fix string
		breaks           func(tool framing.JSON) bool
	}{{
		// toolInvalidCharRe in mcpServer.ts of microsoft/vscode
		"host-tool-name", "VS Code calls a name with a dot or another such character invalid, and changes it",
		"use only letters, digits, _ and -",
		func(tool framing.JSON) bool { return oddNameCharacter().MatchString(tool.Get("name").Text()) },
	}, {
		// generateValidName of @google/gemini-cli 0.72.0; tool_manager.rs of aws/amazon-q-developer-cli
		"host-tool-name", "Gemini CLI shortens a name of more than 64 characters, and Amazon Q leaves the tool out",
		"use a shorter name, and leave room for the server's, which hosts put in front",
		func(tool framing.JSON) bool { return len(tool.Get("name").Text()) > 64 },
	}, {
		// the messages of @anthropic-ai/claude-code 2.1.358
		"host-schema", "Anthropic's API refuses anyOf, oneOf and allOf at the root of an inputSchema, so Claude Code flattens it or leaves the tool out",
		"list all properties at the root, and move the choice into one of them",
		func(tool framing.JSON) bool {
			return slices.ContainsFunc([]string{"anyOf", "oneOf", "allOf"}, func(key string) bool { return tool.Get("inputSchema", key).IsSet() })
		},
	}} {
		names := toolNames(slices.DeleteFunc(slices.Clone(tools), func(tool framing.JSON) bool { return !limit.breaks(tool) }))
		if len(names) == 0 {
			continue
		}
		place := toolPlace(names[0])
		if len(names) > 1 {
			place += fmt.Sprintf(" and %d more", len(names)-1)
		}
		s.Report.Add(Warning, limit.code, place, limit.cause, limit.fix)
	}
}
