package call

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/xrash/smetrics"

	"mcp-bridge/framing"
	"mcp-bridge/internal/terminal"
)

// Parse returns text as one line of JSON with its numbers untouched, or "" if it is no JSON.
func Parse(text string) framing.JSON {
	var compact bytes.Buffer
	if !utf8.ValidString(text) || json.Compact(&compact, []byte(strings.TrimPrefix(text, "\uFEFF"))) != nil {
		return ""
	}
	return framing.JSON(compact.String())
}

// merge returns the Arguments with the Values set in them.
func (r Request) merge(typed func(name, text string) (framing.JSON, error)) (framing.JSON, error) {
	merged := r.Arguments.Or("{}")
	for _, pair := range r.Values {
		name, text, _ := strings.Cut(pair, "=")
		value, err := typed(name, text)
		if err != nil {
			return "", err
		}
		merged = merged.With(name, value)
	}
	return merged, nil
}

func findTool(tools []framing.JSON, name string) (framing.JSON, error) {
	var names []string
	for _, tool := range tools {
		names = append(names, tool.Get("name").Text())
	}
	if i := slices.Index(names, name); i >= 0 {
		return tools[i], nil
	}
	return "", framing.Failf("the server has no tool %q", name).WithHint("%scall lists the tools when it is given none", suggest(name, names))
}

// suggest returns the start of a hint that names the nearest of names, or "" if none is near.
func suggest(given string, names []string) (hint string) {
	best := 0.7
	for _, name := range names {
		// The last two are Winkler's own constants.
		if likeness := smetrics.JaroWinkler(strings.ToLower(given), strings.ToLower(name), 0.7, 4); likeness > best {
			best, hint = likeness, fmt.Sprintf("did you mean %q? ", name)
		}
	}
	return hint
}

// value reads text as JSON if the parameter takes that type, and otherwise as a string.
func (s schema) value(name, text string) (framing.JSON, error) {
	parameter, known := s.parameters[name]
	if !known && !s.open {
		return "", framing.Failf("the tool has no parameter %q", name).WithHint("%s--arguments sends any name unchecked", suggest(name, s.names))
	}
	if !known {
		parameter = s.others
	}
	types, value := s.types(parameter), Parse(text)
	kind := typeOf(value)
	fits := len(types) == 0 || slices.Contains(types, kind) || kind == "integer" && slices.Contains(types, "number")
	switch {
	case value != "" && kind != "string" && fits:
		return value, nil
	case len(types) == 0 || slices.Contains(types, "string"):
		return framing.Quote(text), nil
	}
	return "", framing.Failf("%s must be of type %s", terminal.Escape(name), terminal.Escape(strings.Join(types, " or "))).
		WithHint(`write it as JSON, quoted for the shell: n=7, b=true, 'list=["a","b"]'`)
}
