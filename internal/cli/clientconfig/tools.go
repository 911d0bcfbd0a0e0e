package clientconfig

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"mcp-bridge/internal/glob"
)

// ToolPatterns returns the entry's own restriction, as patterns for --allow-tool and --deny-tool.
// text gives each name its final spelling.
func (e *Entry) ToolPatterns(text func(Value) string) (allow, deny []string) {
	for _, v := range e.AllowTools {
		name, _, _ := strings.Cut(text(v), "(") // Gemini CLI takes "tool(arguments)" for the tool
		switch {
		case !e.AllowsOnly || name == "":
		case e.file.Client.includesByGlob:
			allow = append(allow, keepWildcards(name))
		default:
			allow = append(allow, strings.NewReplacer(`\`, `\\`, `[`, `\[`, `*`, `\*`, `?`, `\?`).Replace(name))
		}
	}
	for _, v := range e.DenyTools {
		deny = append(deny, keepWildcards(text(v)))
	}
	if e.AllowsOnly && len(allow) == 0 {
		deny = append(deny, "*")
	}
	return allow, slices.DeleteFunc(deny, func(pattern string) bool { return pattern == "" })
}

func keepWildcards(pattern string) string {
	return strings.NewReplacer(`\`, `\\`, `[`, `\[`).Replace(pattern)
}

func (r *resolver) resolveTools() {
	allow, deny := r.entry.ToolPatterns(r.expand)
	allowedByRules, deniedByRules := r.applyToolRules()
	r.Allow = parseGlobs(slices.Concat(allow, allowedByRules)) // no client has both kinds
	r.Deny = parseGlobs(slices.Concat(deny, deniedByRules))
}

func parseGlobs(patterns []string) (globs []glob.Glob) {
	for _, pattern := range patterns {
		parsed, _ := glob.Parse(pattern) // escaped, so it is valid
		globs = append(globs, parsed)
	}
	return globs
}

// A toolRule is a setting outside the entries that switches tools on or off.
type toolRule struct {
	pattern string // for a tool's name with its server's prefix; it may hold * and ?
	allows  bool
}

// applyToolRules turns the rules into lists of allowed and denied tools. The last rule that matches
// wins, as far as two lists can express that: a tool that is allowed again, after a rule that denied
// only some tools, stays denied.
func (r *resolver) applyToolRules() (allow, deny []string) {
	deniesAll := false
	for _, rule := range r.toolRules() {
		for _, pattern := range r.toolPatternsOf(rule.pattern) {
			switch {
			case strings.Trim(pattern, "*") == "":
				allow, deny, deniesAll = nil, nil, !rule.allows
			case !rule.allows: // in a rule, _ also stands for whatever the client replaced by it
				deny = append(deny, strings.ReplaceAll(keepWildcards(pattern), "_", `[^a-zA-Z0-9\-]`))
			case deniesAll:
				allow = append(allow, keepWildcards(pattern))
			}
		}
	}
	if deniesAll && len(allow) == 0 {
		return nil, []string{"*"}
	}
	return allow, deny
}

// toolRules reads a list of denied tools, a table of tools and verdicts, or one verdict for all.
func (r *resolver) toolRules() (rules []toolRule) {
	doc := &r.entry.file.doc
	for _, setting := range r.client.toolRules {
		path := split(setting)
		switch value := doc.get(path...).(type) {
		case string:
			rules = mergeRule(rules, toolRule{"*", value != "deny"})
		case map[string]any:
			for _, pattern := range doc.keys(path...) {
				verdicts := []any{value[pattern], doc.get(append(slices.Clip(path), pattern, "*")...)}
				rules = mergeRule(rules, toolRule{pattern, !slices.ContainsFunc(verdicts, func(v any) bool { return v == false || v == "deny" })})
			}
		case []any:
			for i, item := range value {
				pattern, ok := item.(string)
				if !ok && r.entry.IsLocal() {
					r.fault(ClientOnly, "not-served", append(path, strconv.Itoa(i)), fmt.Sprintf("mcp-bridge cannot enforce the rules in %q", setting),
						"serve --config runs the server only from a file without them; --allow-tool and --deny-tool limit tools")
					break
				}
				rules = append(rules, toolRule{pattern, false})
			}
		}
	}
	return rules
}

// mergeRule adds a rule as opencode merges its tables: a pattern that comes again gets the new
// verdict but keeps its place, so the rules after it still win.
func mergeRule(rules []toolRule, rule toolRule) []toolRule {
	i := slices.IndexFunc(rules, func(earlier toolRule) bool { return earlier.pattern == rule.pattern })
	if i < 0 {
		return append(rules, rule)
	}
	rules[i] = rule
	return rules
}

var notInName = lazy(`[^\w-]`)

// toolPatternsOf converts a rule's pattern, which is for names with a server's prefix, into patterns
// for the bare names of this server's tools.
func (r *resolver) toolPatternsOf(pattern string) (patterns []string) {
	for _, prefix := range r.client.toolPrefixes {
		for _, server := range []string{r.entry.Name, notInName().ReplaceAllString(r.entry.Name, "_")} {
			patterns = append(patterns, afterPrefix(pattern, strings.Replace(prefix, "SERVER", server, 1))...)
		}
	}
	slices.Sort(patterns)
	return slices.DeleteFunc(slices.Compact(patterns), func(pattern string) bool { return pattern == "" })
}

// afterPrefix returns every remainder that pattern can have once its start has matched prefix.
func afterPrefix(pattern, prefix string) []string {
	rests := []string{pattern}
	for _, c := range []byte(prefix) {
		var next []string
		for _, rest := range rests {
			if strings.HasPrefix(rest, "*") {
				next, rest = append(next, rest), strings.TrimLeft(rest, "*")
			}
			if rest != "" && (rest[0] == c || rest[0] == '?') {
				next = append(next, rest[1:])
			}
		}
		slices.Sort(next)
		rests = slices.Compact(next)
	}
	return rests
}
