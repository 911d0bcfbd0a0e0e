package call

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"mcp-bridge/framing"
	"mcp-bridge/internal/terminal"
)

// describeTools formats the list of tools for a person. Line breaks in the server's text are escaped
// or joined, so that it cannot fake a line of the list.
func describeTools(tools []framing.JSON) string {
	var entries []string
	for _, tool := range tools {
		lines := []string{summary(tool.Get("name").Text(), tool.Get("description").Text())}
		s := newSchema(tool.Get("inputSchema"))
		for _, name := range s.names {
			lines = append(lines, "  "+s.describe(name))
		}
		entries = append(entries, strings.Join(lines, "\n"))
	}
	return cmp.Or(strings.Join(entries, "\n\n"), "the server has no tools")
}

func (s schema) describe(name string) string {
	var description string
	var values, notes []string
	parameter := s.parameters[name]
	for _, part := range slices.Concat(s.parts(parameter), s.parts(parameter.Get("items"))) {
		description = cmp.Or(description, part.Get("description").Text())
		for _, choice := range choices(part) {
			values = append(values, string(choice))
		}
		if usual := part.Get("default"); usual.IsSet() {
			notes = append(notes, "default "+string(usual))
		}
	}
	facts := []string{cmp.Or(strings.Join(s.types(parameter), " or "), "any")}
	if s.required[name] {
		facts = append(facts, "required")
	}
	if len(values) > 0 {
		facts = append(facts, strings.Join(values, " | "))
	}
	return summary(fmt.Sprintf("%s (%s)", name, strings.Join(append(facts, notes...), ", ")), description)
}

// summary keeps the first paragraph of a description, since the rest is often pages for a model.
func summary(head, description string) string {
	paragraph, _, _ := strings.Cut(strings.TrimSpace(description), "\n\n")
	if paragraph != "" {
		head += ": " + strings.Join(strings.Fields(paragraph), " ")
	}
	return terminal.EscapeOutput(head)
}
