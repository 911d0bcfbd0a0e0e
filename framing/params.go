package framing

import (
	"errors"
	"fmt"
	"net/textproto"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/net/http/httpguts"
)

const (
	annotation     = "x-mcp-header"
	maxSafeInteger = 1<<53 - 1
	maxSchemaDepth = 64 // bounds the time, since each level scans its part of the schema again
)

// A ParamIndex knows which arguments of which tools and event types go into Mcp-Param-*
// headers. Its zero value is ready, and it is safe for concurrent use.
type ParamIndex struct {
	tools, events sync.Map // name → []param
}

// A param is an argument that goes into a header.
type param struct {
	header string
	path   []string // the keys that lead to the argument, starting in the request's params
}

// Learn records the annotations in resp, if req asked for a page of a Catalogue. It returns
// resp without the definitions whose annotations are invalid, and says why for each.
func (x *ParamIndex) Learn(req, resp Message) (valid Message, faults []error) {
	catalogue := req.lists()
	if catalogue == "" || !resp.IsResponse() || resp.IsError() {
		return resp, nil
	}
	kept := resp.Get(string(catalogue)).MapItems(func(definition JSON) JSON {
		name := definition.Get("name").Text()
		params, err := readParams(definition)
		x.names(catalogue).Store(strings.Clone(name), params)
		if err != nil {
			faults = append(faults, fmt.Errorf("%s %q: %w", strings.TrimSuffix(string(catalogue), "s"), name, err))
			return ""
		}
		return definition
	})
	return resp.With(string(catalogue), kept), faults
}

// Lacks reports whether m names a tool or an event type that x has not seen.
func (x *ParamIndex) Lacks(m Message) bool {
	_, known := x.lookup(m)
	return m.Catalogue() != "" && !known
}

// HasParamHeaders reports whether h has any Mcp-Param-* header.
func HasParamHeaders(h Header) bool {
	for name := range h {
		if strings.HasPrefix(name, headerParam) {
			return true
		}
	}
	return false
}

// lookup returns the params of the tool or event type that m names.
func (x *ParamIndex) lookup(m Message) (params []param, known bool) {
	catalogue := m.Catalogue()
	if catalogue == "" {
		return nil, false
	}
	value, known := x.names(catalogue).Load(m.Get("name").Text())
	params, _ = value.([]param)
	return params, known
}

func (x *ParamIndex) names(catalogue Catalogue) *sync.Map {
	if catalogue == Events {
		return &x.events
	}
	return &x.tools
}

// CheckAnnotations says why the x-mcp-header annotations of a tool are invalid, if they are.
func CheckAnnotations(tool JSON) error {
	_, err := readParams(tool)
	return err
}

func readParams(tool JSON) ([]param, error) {
	var walk paramWalk
	if mayAnnotate(tool) {
		walk.schema(tool.Get("inputSchema"), []string{"arguments"}, 0)
	}
	if walk.err != nil {
		return nil, walk.err
	}
	return walk.params, nil
}

// mayAnnotate is a quick test for whether j may contain an annotation, so that most tools need no
// walk. Any \u00 escape counts too, because the key could be spelled with escapes.
func mayAnnotate(j JSON) bool {
	text := string(j)
	return strings.Contains(text, annotation) || strings.Contains(text, `\u00`)
}

// A paramWalk collects the annotations of one schema.
type paramWalk struct {
	params []param
	err    error // why they are invalid
}

// schema visits a schema and those inside it. path is nil where the schema is not reached
// through "properties" alone.
func (w *paramWalk) schema(schema JSON, path []string, depth int) {
	if depth > maxSchemaDepth {
		if strings.Contains(string(schema), annotation) {
			w.err = fmt.Errorf("%s is nested more than %d schemas deep", annotation, maxSchemaDepth)
		}
		return
	}
	for keyword, value := range schema.Members() {
		if keyword == annotation {
			if err := w.add(value.Text(), schema.Get("type"), path); err != nil {
				w.err = err
			}
			continue
		}
		for name, sub := range Subschemas(keyword, value) {
			var subPath []string
			if keyword == "properties" && path != nil {
				subPath = append(slices.Clip(path), strings.Clone(name))
			}
			w.schema(sub, subPath, depth+1)
		}
	}
}

func (w *paramWalk) add(name string, types JSON, path []string) error {
	header := textproto.CanonicalMIMEHeaderKey(headerParam + name)
	switch {
	case len(path) < 2:
		return errors.New(annotation + ` is allowed only on a property that is reached through "properties" alone`)
	case !httpguts.ValidHeaderFieldName(name):
		return fmt.Errorf("%s %q is not a valid header name", annotation, name)
	case !isPrimitive(types):
		return fmt.Errorf("%s %q is on a property that is not a string, integer or boolean", annotation, name)
	case slices.ContainsFunc(w.params, func(p param) bool { return p.header == header }):
		return fmt.Errorf("%s %q is used twice", annotation, name)
	}
	w.params = append(w.params, param{header, path})
	return nil
}

func isPrimitive(types JSON) bool {
	if !types.IsArray() {
		return types == `"string"` || types == `"integer"` || types == `"boolean"`
	}
	names := slices.DeleteFunc(slices.Collect(types.Items()), func(t JSON) bool { return t == `"null"` })
	return len(names) > 0 && !slices.ContainsFunc(names, func(t JSON) bool { return t.IsArray() || !isPrimitive(t) })
}

// text returns the header's value before encoding, if the call has one.
func (p param) text(m Message) (string, bool) {
	switch value := m.Get(p.path...); {
	case value.IsString():
		return value.Text(), true
	case value.IsNumber():
		return integerText(string(value)), true
	default:
		return string(value), value == "true" || value == "false"
	}
}

func (p param) check(h Header, m Message) error {
	if want, ok := p.text(m); ok {
		return checkHeader(h, p.header, want, m.Get(p.path...).IsNumber())
	}
	if len(h[p.header]) > 0 {
		return Errorf(CodeHeaderMismatch, "the %s header has no matching argument in the request body", p.header)
	}
	return nil
}

// integerText spells 42.0 and 4.2e1 as 42, and leaves any other text as it is.
func integerText(text string) string {
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || scanNumber(text, 0) != len(text) || n != float64(int64(n)) || max(n, -n) > maxSafeInteger {
		return text
	}
	return strconv.FormatInt(int64(n), 10)
}
