package guard

import (
	"slices"

	"mcp-bridge/internal/glob"
)

// Globs name a group of tools.
type Globs []glob.Glob

// match reports whether a pattern matches name, in the same letter case. Rules that allow use match,
// and rules that restrict use matchAnyCase, so that both err on the safe side.
func (g Globs) match(name string) bool {
	return slices.ContainsFunc(g, func(pattern glob.Glob) bool { return pattern.Match(name) })
}

func (g Globs) matchAnyCase(name string) bool {
	return g.match(name) || slices.ContainsFunc(g, func(pattern glob.Glob) bool {
		return glob.Glob(fold(string(pattern))).Match(fold(name))
	})
}

// objection returns why --allow-tool, --deny-tool or --read-only forbids t, or nil if none does.
func (c Config) objection(t *tool) error {
	switch {
	case c.Deny.matchAnyCase(t.name):
		return refusal("the tool %.200q is blocked by --deny-tool", t.name)
	case len(c.Allow) > 0 && !c.Allow.match(t.name):
		return refusal("the tool %.200q is blocked: no --allow-tool names it", t.name)
	case c.ReadOnly && t.definition.Get("annotations", "readOnlyHint") != "true":
		return refusal("the tool %.200q is blocked by --read-only: it does not declare readOnlyHint", t.name)
	}
	return nil
}
