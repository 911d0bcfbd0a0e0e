package schema

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"mcp-bridge/framing"
)

const draft7 = `"$schema":"http://json-schema.org/draft-07/schema#",`

func check(schema, value string) error {
	s, err := Compile(framing.JSON(schema))
	if err != nil {
		return err
	}
	return s.ValidateArguments(framing.JSON(value))
}

func TestVerdicts(t *testing.T) {
	for _, c := range []struct{ schema, value, want string }{
		{`{"properties":{"a/b":{"items":{"type":"integer"}}}}`, `{"a/b":[1,2.0,"private"]}`, `at "/a~1b/2": must be of type "integer"`},
		{`{"properties":{"a":{"required":["b"]}}}`, `{"a":{}}`, `at "/a/b": is required`},
		{`{"additionalProperties":false}`, `{"x":"private"}`, `at "/x": is not allowed`},
		{`{"anyOf":[{"type":"null"},{"properties":{"n":{"minimum":1}}}]}`, `{"n":0}`, `at "/n": must be at least 1`},
		{`{"enum":["a"]}`, `"private"`, `at the top level: must be one of ["a"]`},
		{`{"properties":{"path":{}}}`, `{"Path":1}`, `must be spelled "path"`},
		{`{"not":{"properties":{"path":false}}}`, `{"PATH":1}`, `must be spelled "path"`},
		{`{"properties":{"id":{},"ID":{}},"required":null}`, `{"id":1,"ID":2}`, ``},

		{`{"multipleOf":0.01}`, `0.07`, ``},
		{`{"maximum":9007199254740992}`, `9007199254740993`, `at most`},
		{`{"maximum":1}`, `1e999999999`, `too many digits`},
		{`{"not":{"enum":[1,2]}}`, strings.Repeat("9", 401), `too many digits`},
		{`{"exclusiveMinimum":1}`, `1.0`, `must be more than 1`},
		{`{"exclusiveMinimum":1}`, `1.0000000000000000001`, ``},
		{`{"pattern":"^(?!\\.)[\\w.]+@x$"}`, `"a@x"`, ``},
		{`{"pattern":"^(?!\\.)[\\w.]+@x$"}`, `".a@x"`, `must match the pattern`},
		{`{"format":"email"}`, `"no"`, ``},

		{`{` + draft7 + `"items":[{"type":"string"}],"additionalItems":false}`, `["a",1]`, `at "/1"`},
		{`{` + draft7 + `"$ref":"#/definitions/a","type":"null","definitions":{"a":true}}`, `1`, ``},
		{`{` + draft7 + `"dependencies":{"a":["b"]}}`, `{"a":1}`, `at "/b": is required`},
		{`{"$ref":"#/$defs/a","type":"null","$defs":{"a":true}}`, `1`, `must be of type`},
		{`{"$ref":"#/components/0/a%20b","components":[{"a b":false}]}`, `1`, `is not allowed`},
		{`{"$ref":"item#name","$defs":{"a":{"$id":"item","$anchor":"name","type":"string"}}}`, `1`, `must be of type`},
		{`{"$dynamicAnchor":"n","$ref":"tree","maxItems":1,"$defs":{"t":{"$id":"tree","$dynamicAnchor":"n","items":{"$dynamicRef":"#n"}}}}`, `[[1,2]]`, `at "/0"`},
		{`{"$dynamicRef":"#/$defs/a","$defs":{"a":{"type":"string"}}}`, `1`, `must be of type`},
		{`{"$dynamicAnchor":"n","$ref":"list","$defs":{"l":{"$id":"list","items":{"$dynamicRef":"#n"},"$defs":{"n":{"$anchor":"n","type":"string"}}}}}`, `[1]`, `at "/0"`},

		{`{"$ref":"other.json"}`, `1`, `nothing is fetched`},
		{`{"$ref":"#/$defs/gone"}`, `1`, `points at nothing`},
		{`{"$ref":"%zz"}`, `1`, `is not a URI`},
		{`{"$id":"x:/%2f a","$ref":"#/$defs/a","$defs":{"a":true}}`, `1`, `is not a URI`},
		{`{"$schema":"http://json-schema.org/draft-04/schema#"}`, `1`, `dialect`},
		{`{"properties":{"a":{"type":"text"}}}`, `1`, `"#/properties/a/type" has a value of the wrong form`},
		{`{"items":[true]}`, `1`, `"#/items" must be a schema`},
		{`{"pattern":"("}`, `1`, `not a regular expression`},
		{`{"multipleOf":0}`, `1`, `wrong form`},
		{`{"multipleOf":1e-9999}`, `1`, `wrong form`},
	} {
		err := check(c.schema, c.value)
		if got := fmt.Sprint(err); (err == nil) != (c.want == "") || !strings.Contains(got, c.want) || strings.Contains(got, "private") {
			t.Errorf("%s against %s: got %v, want %q", c.value, c.schema, err, c.want)
		}
	}
}

func TestWorkIsBounded(t *testing.T) {
	doubling := `"d0":true`
	for i := 1; i <= 60; i++ {
		doubling += fmt.Sprintf(`,"d%d":{"allOf":[{"$ref":"#/$defs/d%d"},{"$ref":"#/$defs/d%[2]d"}]}`, i, i-1)
	}
	for name, c := range map[string]struct{ schema, want string }{
		"loop":         {`{"not":{"$ref":"#"}}`, "too much work"},
		"doubling":     {`{"$ref":"#/$defs/d60","$defs":{` + doubling + `}}`, "too much work"},
		"backtracking": {`{"not":{"pattern":"^(a|aa)+\\1$"}}`, "too much work"},
		"deep":         {strings.Repeat(`{"not":`, 100) + "true" + strings.Repeat("}", 100), "levels"},
		"wide":         {`{"allOf":[true` + strings.Repeat(",true", maxSchemas) + `]}`, "subschemas"},
		"large":        {`{"title":"` + strings.Repeat("a", maxSize) + `"}`, "larger than"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if err := check(c.schema, `"`+strings.Repeat("a", 80)+`!"`); !strings.Contains(fmt.Sprint(err), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}

// TestAgreesWithAnotherValidator compares verdicts with the official SDK's validator.
func TestAgreesWithAnotherValidator(t *testing.T) {
	random, valid := rand.New(rand.NewPCG(1, 2)), 0
	const schemas, values = 1500, 8
	for range schemas {
		text := randomSchema(random, 3)
		var theirs jsonschema.Schema
		if err := json.Unmarshal([]byte(text), &theirs); err != nil {
			t.Fatal(err)
		}
		resolved, err := theirs.Resolve(nil)
		if err != nil {
			t.Fatal(err)
		}
		for range values {
			value := randomValue(random, 2)
			var decoded any
			_ = json.Unmarshal([]byte(value), &decoded)
			got, want := check(text, value), resolved.Validate(decoded)
			if (got == nil) != (want == nil) {
				t.Fatalf("%s against %s: got %v, want %v", value, text, got, want)
			}
			if got == nil {
				valid++
			}
		}
	}
	if share := float64(valid) / (schemas * values); share < 0.2 || share > 0.8 {
		t.Errorf("%.0f%% of the values are valid, so the comparison says little", share*100)
	}
}

// In these templates, @ stands for a nested schema or value.
var (
	plainKeywords = []string{
		`"type":"object"`, `"type":["array","integer"]`, `"type":"string"`, `"enum":[1,"a",[],{"a":1}]`, `"const":1.0`,
		`"minimum":1`, `"exclusiveMaximum":2`, `"multipleOf":2`, `"minLength":2`, `"pattern":"^a"`, `"maxItems":1`,
		`"uniqueItems":true`, `"required":["a"]`, `"minProperties":2`, `"dependentRequired":{"a":["b"]}`,
	}
	nestedKeywords = []string{
		`"allOf":[@,@]`, `"anyOf":[@,@]`, `"oneOf":[@,@]`, `"not":@`, `"if":@,"then":@,"else":@`, `"properties":{"a":@}`,
		`"patternProperties":{"b":@}`, `"additionalProperties":@`, `"propertyNames":@`, `"dependentSchemas":{"b":@}`,
		`"unevaluatedProperties":@`, `"prefixItems":[@]`, `"items":@`, `"contains":@,"maxContains":1`, `"unevaluatedItems":@`,
	}
	plainValues  = []string{`null`, `true`, `0`, `1`, `1.0`, `2`, `2.5`, `"a"`, `"éb"`, `[]`, `{}`}
	nestedValues = []string{`[@]`, `[@,@]`, `{"a":@}`, `{"b":@,"a":@}`, `{"c":@,"b":@}`}
)

func randomSchema(random *rand.Rand, depth int) string {
	object := framing.JSON("{}")
	for range 1 + random.IntN(3) {
		member := fill(random, depth, plainKeywords, nestedKeywords, randomSchema)
		for key, value := range framing.JSON("{" + member + "}").Members() {
			object = object.With(key, value)
		}
	}
	return string(object)
}

func randomValue(random *rand.Rand, depth int) string {
	return fill(random, depth, plainValues, nestedValues, randomValue)
}

func fill(random *rand.Rand, depth int, plain, nested []string, inner func(*rand.Rand, int) string) string {
	if depth == 0 || random.IntN(3) == 0 {
		return plain[random.IntN(len(plain))]
	}
	text := nested[random.IntN(len(nested))]
	for strings.Contains(text, "@") {
		text = strings.Replace(text, "@", inner(random, depth-1), 1)
	}
	return text
}
