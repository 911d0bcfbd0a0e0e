package era

import (
	"encoding/json"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"mcp-bridge/framing"
)

// validate checks a value as a client would.
func validate(t *testing.T, schemaText, valueText framing.JSON) error {
	t.Helper()
	var schema jsonschema.Schema
	if err := json.Unmarshal([]byte(schemaText), &schema); err != nil {
		t.Fatal(err)
	}
	resolved, err := schema.Resolve(nil)
	if err != nil {
		t.Fatalf("%s: %v", schemaText, err)
	}
	var value any
	if err := json.Unmarshal([]byte(valueText), &value); err != nil {
		t.Fatal(err)
	}
	return resolved.Validate(value)
}

func TestWrappedSchemaTakesWhatTheServersTakes(t *testing.T) {
	const (
		number = `"$defs":{"n":{"type":"number"}}`
		draft7 = `"$schema":"http://json-schema.org/draft-07/schema#"`
	)
	for name, c := range map[string]struct{ schema, good, bad framing.JSON }{
		"a definition":      {`{"type":"array","items":{"$ref":"#/$defs/n"},` + number + `}`, `[1]`, `["a"]`},
		"escaped slashes":   {`{"type":"array","items":{"$ref":"#\/$defs\/n"},` + number + `}`, `[1]`, `["a"]`},
		"at the root":       {`{"$ref":"#/$defs/n",` + number + `}`, `1`, `"a"`},
		"the root itself":   {`{"type":"array","items":{"$ref":"#"}}`, `[[],[[]]]`, `[{"result":[]}]`},
		"in a union":        {`{"anyOf":[{"$ref":"#/$defs/n"},{"type":"null"}],` + number + `}`, `1`, `"a"`},
		"in a definition":   {`{"$ref":"#/$defs/default","$defs":{"default":{"$ref":"#/$defs/n"},"n":{"type":"number"}}}`, `1`, `"a"`},
		"an anchor":         {`{"items":{"$ref":"#n"},"$defs":{"n":{"$anchor":"n","type":"number"}}}`, `[1]`, `["a"]`},
		"its own $id":       {`{"$id":"https://example.com/a","items":{"$ref":"#/$defs/n"},` + number + `}`, `[1]`, `["a"]`},
		"an inner $id":      {`{"items":{"$id":"https://example.com/a","$ref":"#/$defs/n",` + number + `}}`, `[1]`, `["a"]`},
		"a dynamic one":     {`{"items":{"$dynamicRef":"#/$defs/n"},` + number + `}`, `[1]`, `["a"]`},
		"data in const":     {`{"items":{"const":{"$ref":"#/a"}}}`, `[{"$ref":"#/a"}]`, `[{"$ref":"#/properties/result/a"}]`},
		"data in enum":      {`{"enum":[{"$ref":"#"}]}`, `{"$ref":"#"}`, `1`},
		"a keyword as name": {`{"properties":{"enum":{"$ref":"#/$defs/n"},"$ref":{"$ref":"#/$defs/n"}},` + number + `}`, `{"enum":1,"$ref":1}`, `{"enum":"a"}`},
		"$id as an anchor": {
			`{` + draft7 + `,"items":{"$id":"#row","items":{"$ref":"#/definitions/n"}},"definitions":{"n":{"type":"number"}}}`, `[[1]]`, `[["a"]]`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			if validate(t, c.schema, c.good) != nil || validate(t, c.schema, c.bad) == nil {
				t.Fatal("the server's own schema does not tell the two values apart")
			}
			wrapped := LegacyTool(framing.Object("outputSchema", c.schema)).Get("outputSchema")
			if err := validate(t, wrapped, framing.Object("result", c.good)); err != nil {
				t.Errorf("%s refuses %s: %v", wrapped, c.good, err)
			}
			if validate(t, wrapped, framing.Object("result", c.bad)) == nil {
				t.Errorf("%s takes %s", wrapped, c.bad)
			}
		})
	}
}
