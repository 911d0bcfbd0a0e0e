package call

import (
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"mcp-bridge/framing"
)

// A schema is what a tool's inputSchema says of its parameters, or a form of its fields. It serves to
// read values and to describe them: judging them is the server's job.
type schema struct {
	root       framing.JSON
	names      []string // in the server's order
	parameters map[string]framing.JSON
	required   map[string]bool
	open       bool         // it takes other names too, or names none
	others     framing.JSON // the schema of those other names

	members map[string]map[string]framing.JSON // by $ref, so that each object is read once
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

func newSchema(root framing.JSON) schema {
	s := schema{root: root, parameters: map[string]framing.JSON{}, required: map[string]bool{}, members: map[string]map[string]framing.JSON{}}
	for _, part := range s.parts(s.root) {
		for name, parameter := range part.Get("properties").Members() {
			if earlier := s.parameters[name]; earlier != "" { // in another branch
				parameter = framing.Object("anyOf", framing.Array(earlier, parameter))
			} else {
				s.names = append(s.names, name)
			}
			s.parameters[name] = parameter
		}
		// JSON Schema allows any name unless told otherwise, but servers silently drop a misspelt one.
		// So other names count as allowed only if the schema says so.
		s.others = part.Get("additionalProperties").Or(s.others)
		s.open = s.open || s.others.Or("false") != "false" || part.Get("patternProperties").IsSet()
	}
	s.open = s.open || len(s.names) == 0 && s.others == ""
	for name := range s.root.Get("required").Or(s.resolve(s.root.Get("$ref").Text()).Get("required")).Items() {
		s.required[name.Text()] = true
	}
	return s
}

// parts returns start, and each schema that it combines or refers to, once.
func (s schema) parts(start framing.JSON) []framing.JSON {
	parts, followed := []framing.JSON{start}, map[string]bool{"": true}
	for i := 0; i < len(parts); i++ {
		for key, value := range parts[i].Members() {
			switch {
			case key == "anyOf" || key == "oneOf" || key == "allOf":
				parts = slices.AppendSeq(parts, value.Items())
			case key == "$ref" && !followed[value.Text()]:
				followed[value.Text()] = true
				parts = append(parts, s.resolve(value.Text()))
			}
		}
	}
	return parts
}

// resolve follows a JSON pointer into the same schema. Any other reference gives "".
func (s schema) resolve(ref string) framing.JSON {
	if ref == "#" {
		return s.root
	}
	at := strings.LastIndexByte(ref, '/')
	if at < 0 {
		return ""
	}
	parent := ref[:at]
	if s.members[parent] == nil {
		container := s.resolve(parent)
		s.members[parent] = maps.Collect(container.Members())
		for i, item := range slices.Collect(container.Items()) {
			s.members[parent][strconv.Itoa(i)] = item
		}
	}
	key, _ := url.PathUnescape(ref[at+1:])
	return s.members[parent][pointerEscapes.Replace(key)]
}

// types returns the types that a parameter may have. None means that the schema does not say.
func (s schema) types(parameter framing.JSON) (types []string) {
	add := func(name string) {
		if name != "" && !slices.Contains(types, name) {
			types = append(types, name)
		}
	}
	for _, part := range s.parts(parameter) {
		add(part.Get("type").Text())
		for name := range part.Get("type").Items() {
			add(name.Text())
		}
		for _, choice := range choices(part) {
			add(typeOf(choice))
		}
	}
	if slices.Equal(types, []string{"null"}) { // "null" alone stands beside a branch that takes any type
		return nil
	}
	return types
}

func choices(part framing.JSON) []framing.JSON {
	if only := part.Get("const"); only != "" {
		return []framing.JSON{only}
	}
	return slices.Collect(part.Get("enum").Items())
}

func typeOf(value framing.JSON) string {
	if value.IsNumber() && !strings.ContainsAny(string(value), ".eE") {
		return "integer"
	}
	return value.Type()
}
