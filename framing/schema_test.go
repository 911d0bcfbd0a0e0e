package framing

import "testing"

func TestOnlyASchemaCanCarryAnAnnotation(t *testing.T) {
	const annotated = `{"type":"string","x-mcp-header":"A"}`
	for schema, valid := range map[JSON]bool{
		`{"properties":{"default":` + annotated + `}}`:            true,
		`{"default":` + annotated + `}`:                           true,
		`{"dependencies":{"x-mcp-header":["a"]}}`:                 true,
		`{"dependentRequired":{"x-mcp-header":["a"]}}`:            true,
		`{"dependencies":{"default":` + annotated + `}}`:          false,
		`{"anyOf":[{"properties":{"a":` + annotated + `}}]}`:      false,
		`{"items":[` + annotated + `]}`:                           false,
		`{"components":{"schemas":{"a":` + annotated + `}}}`:      false,
		`{"properties":{"a":{"items":` + annotated + `},"b":{}}}`: false,
	} {
		if err := CheckAnnotations(Object("inputSchema", schema)); (err == nil) != valid {
			t.Errorf("%s: got %v, want valid to be %v", schema, err, valid)
		}
	}
}
