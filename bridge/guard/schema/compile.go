// Package schema checks JSON against a JSON Schema, draft 2020-12 or draft-07, that comes
// from a server nobody vouches for. Start at [Compile].
//
// The package exists, in place of a library's validator, because a guard needs four things together:
// bounded work, the path of the failing value, errors that never quote that value, and no cost at
// start-up. It fetches nothing, and "format" is only an annotation.
package schema

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/dlclark/regexp2/v2"

	"mcp-bridge/framing"
)

const (
	maxSize    = 1 << 20
	maxSchemas = 20_000
	maxNesting = 64
)

// A Schema is ready to check values. It is safe for concurrent use.
type Schema struct {
	root     *subschema
	draft7   bool                       // false for 2020-12
	tracks   bool                       // it has an "unevaluated" keyword
	nodes    []*subschema               // in the order of compiling
	located  map[string]*subschema      // by "base#pointer" and "base#anchor"
	patterns map[string]*regexp2.Regexp // by their text
}

// A subschema is the whole schema, or one inside it.
type subschema struct {
	text     framing.JSON
	base     string    // the URI that its references start from
	keywords []keyword // the known ones, in the order written
}

type keyword struct {
	name  string
	value framing.JSON
	subs  []*subschema          // its schema or schemas, or a reference's target
	named map[string]*subschema // its schemas, if it is an object of them
}

func (n *subschema) get(name string) keyword {
	for _, k := range n.keywords {
		if k.name == name {
			return k
		}
	}
	return keyword{}
}

// Compile reads a schema. Its error says what is wrong, and where.
func Compile(text framing.JSON) (*Schema, error) {
	if len(text) > maxSize {
		return nil, fmt.Errorf("it is larger than %d bytes", maxSize)
	}
	s := &Schema{located: map[string]*subschema{}, patterns: map[string]*regexp2.Regexp{}}
	dialect := text.Get("$schema").Text()
	switch _, name, _ := strings.Cut(strings.TrimSuffix(dialect, "#"), "://"); {
	case name == "json-schema.org/draft-07/schema":
		s.draft7 = true
	case name != "json-schema.org/draft/2020-12/schema" && dialect != "":
		return nil, fmt.Errorf("its dialect %.100q is neither 2020-12 nor draft-07", dialect)
	}
	var err error
	s.root, err = s.compile(text, "tool:///", "", 0)
	for i := 0; i < len(s.nodes) && err == nil; i++ { // linking may add nodes
		err = s.link(s.nodes[i])
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Schema) compile(text framing.JSON, base, pointer string, depth int) (*subschema, error) {
	if depth > maxNesting || len(s.nodes) >= maxSchemas {
		return nil, fmt.Errorf("it has more than %d subschemas or %d levels", maxSchemas, maxNesting)
	}
	if !text.IsObject() && text != "true" && text != "false" {
		return nil, fmt.Errorf("%.200q must be a schema: an object or a boolean", "#"+pointer)
	}
	n := &subschema{text: text, base: base}
	s.nodes = append(s.nodes, n)
	s.located[base+"#"+pointer] = n
	onlyRef := s.draft7 && text.Get("$ref").IsString() // draft-07 ignores the keywords beside a $ref
	if id := text.Get("$id").Text(); id != "" && !onlyRef {
		resource, anchor, err := resolve(base, id)
		if err != nil {
			return nil, err
		}
		s.located[resource+"#"+anchor] = n
		if resource != base {
			n.base, pointer = resource, ""
		}
	}
	for name, value := range text.Members() {
		// Servers that are written in Go spell an empty list null.
		isEmpty := value == "null" && name != "const"
		if isEmpty || s.isOfOtherDialect(name) || onlyRef && name != "$ref" && name != "definitions" {
			continue
		}
		if err := s.addKeyword(n, keyword{name: name, value: value}, pointer+"/"+escape(name), depth); err != nil {
			return nil, err
		}
	}
	return n, nil
}

func (s *Schema) isOfOtherDialect(name string) bool {
	switch name {
	case "prefixItems", "unevaluatedItems", "unevaluatedProperties", "dependentSchemas", "dependentRequired",
		"minContains", "maxContains", "$dynamicRef":
		return s.draft7
	case "additionalItems":
		return !s.draft7
	}
	return false
}

// addKeyword checks a keyword's form and compiles its schemas. It skips unknown keywords.
func (s *Schema) addKeyword(n *subschema, k keyword, pointer string, depth int) (err error) {
	sub := func(text framing.JSON, step string) (compiled *subschema) {
		if err == nil {
			compiled, err = s.compile(text, n.base, pointer+step, depth+1)
		}
		return compiled
	}
	shape := framing.ShapeOf(k.name)
	if s.draft7 && k.name == "items" && k.value.IsArray() {
		shape = framing.SchemaList // 2020-12 calls this prefixItems
	}
	known, valid := true, true
	switch shape {
	case framing.OneSchema:
		k.subs = []*subschema{sub(k.value, "")}
		s.tracks = s.tracks || strings.HasPrefix(k.name, "unevaluated")
	case framing.SchemaList:
		valid = k.value.IsArray()
		for index, item := range framing.Subschemas(k.name, k.value) {
			k.subs = append(k.subs, sub(item, "/"+index))
		}
	case framing.NamedSchemas:
		valid, k.named = k.value.IsObject(), map[string]*subschema{}
		for name, item := range framing.Subschemas(k.name, k.value) {
			if k.name != "dependencies" || !item.IsArray() {
				k.named[name] = sub(item, "/"+escape(name))
			}
			if k.name == "patternProperties" && err == nil {
				err = s.addPattern(name)
			}
		}
	default:
		known, valid = checkPlainKeyword(k)
	}
	switch {
	case !known:
		return nil
	case !valid:
		return fmt.Errorf("%.200q has a value of the wrong form: %.60s", "#"+pointer, k.value)
	case k.name == "$anchor" || k.name == "$dynamicAnchor":
		s.located[n.base+"#"+k.value.Text()] = n
	case k.name == "pattern":
		err = s.addPattern(k.value.Text())
	}
	n.keywords = append(n.keywords, k)
	return err
}

// checkPlainKeyword checks the form of a keyword that holds no schema.
func checkPlainKeyword(k keyword) (known, valid bool) {
	switch k.name {
	case "type":
		return true, isType(k.value) || every(k.value, isType)
	case "required":
		return true, every(k.value, framing.JSON.IsString)
	case "$ref", "$dynamicRef", "pattern":
		return true, k.value.IsString()
	case "enum":
		return true, k.value.IsArray()
	case "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength",
		"minItems", "maxItems", "minContains", "maxContains", "minProperties", "maxProperties":
		x, ok := exact(k.value)
		return true, ok && (k.name != "multipleOf" || x.Sign() > 0)
	case "const", "uniqueItems", "dependentRequired", "$anchor", "$dynamicAnchor": // any value will do
		return true, true
	}
	return false, false
}

// addPattern compiles a pattern with regexp2. Package regexp lacks lookahead, which zod's pattern for
// an email address uses.
func (s *Schema) addPattern(pattern string) error {
	re, err := regexp2.Compile(pattern, regexp2.RE2)
	if err != nil {
		return fmt.Errorf("the pattern %.100q is not a regular expression", pattern)
	}
	re.MatchTimeout = maxTime
	s.patterns[pattern] = re
	return nil
}

// link finds the targets of n's references.
func (s *Schema) link(n *subschema) error {
	for i, k := range n.keywords {
		if k.name != "$ref" && k.name != "$dynamicRef" {
			continue
		}
		target, err := s.find(n.base, k.value.Text())
		if err != nil {
			return fmt.Errorf("%s %.200q: %w", k.name, k.value.Text(), err)
		}
		n.keywords[i].subs = []*subschema{target}
	}
	return nil
}

func (s *Schema) find(base, reference string) (*subschema, error) {
	resource, fragment, err := resolve(base, reference)
	if target := s.located[resource+"#"+fragment]; err != nil || target != nil {
		return target, err
	}
	root := s.located[resource+"#"]
	if root == nil {
		return nil, errors.New("it points outside the schema, and nothing is fetched")
	}
	// A pointer may lead into an unknown keyword, such as OpenAPI's "components".
	text, steps := root.text, strings.Split(fragment, "/")
	for _, step := range steps[1:] {
		if i, err := strconv.Atoi(step); err == nil && text.IsArray() {
			items := append(slices.Collect(text.Items()), "")
			text = items[min(uint(i), uint(len(items)-1))]
		} else {
			text = text.Get(strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~"))
		}
	}
	if steps[0] != "" || text == "" {
		return nil, errors.New("it points at nothing")
	}
	return s.compile(text, resource, fragment, 0)
}

func resolve(base, reference string) (resource, fragment string, err error) {
	from, err := url.Parse(base)
	if err != nil { // base came from resolve, but net/url cannot parse everything that it prints
		return "", "", fmt.Errorf("its base %.200q is not a URI", base)
	}
	to, err := from.Parse(reference)
	if err != nil {
		return "", "", fmt.Errorf("%.200q is not a URI", reference)
	}
	resource, _, _ = strings.Cut(to.String(), "#")
	return resource, to.Fragment, nil
}

// escape spells a key as a step of a JSON Pointer.
func escape(key string) string {
	return strings.ReplaceAll(strings.ReplaceAll(key, "~", "~0"), "/", "~1")
}

func isType(name framing.JSON) bool {
	return slices.Contains([]string{"null", "boolean", "object", "array", "number", "integer", "string"}, name.Text())
}

func every(array framing.JSON, ok func(framing.JSON) bool) bool {
	for item := range array.Items() {
		if !ok(item) {
			return false
		}
	}
	return array.IsArray()
}
