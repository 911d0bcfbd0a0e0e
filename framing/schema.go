package framing

import (
	"iter"
	"strconv"
)

// A Shape says what the value of a JSON Schema keyword holds, in draft 2020-12 or draft-07.
type Shape int

const (
	// OtherShape is the shape of a plain keyword such as "type", and of an unknown keyword. An unknown
	// keyword may hold schemas, since a $ref can point into it, as into OpenAPI's "components".
	OtherShape   Shape = iota
	Data               // no schema, even where it looks like one
	OneSchema          // in draft-07, "items" may also be a list
	SchemaList         // an array of schemas
	NamedSchemas       // an object whose keys are names, not keywords
)

// ShapeOf returns the shape of a keyword's value.
func ShapeOf(keyword string) Shape {
	switch keyword {
	case "const", "default", "enum", "examples", "dependentRequired":
		return Data
	case "not", "if", "then", "else", "items", "additionalItems", "contains", "unevaluatedItems",
		"additionalProperties", "propertyNames", "unevaluatedProperties":
		return OneSchema
	case "allOf", "anyOf", "oneOf", "prefixItems":
		return SchemaList
	case "properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions":
		return NamedSchemas
	}
	return OtherShape
}

// MapSubschemas returns a keyword's value with edit applied to each part that may be a schema.
// key is the part's name or index, or "" if the part is the whole value. It goes one level deep,
// so that the caller can limit the depth.
func MapSubschemas(keyword string, value JSON, edit func(key string, schema JSON) JSON) JSON {
	switch shape := ShapeOf(keyword); {
	case shape == Data:
		return value
	case shape == NamedSchemas:
		return value.MapMembers(edit)
	case value.IsArray():
		index := -1
		return value.MapItems(func(item JSON) JSON {
			index++
			return edit(strconv.Itoa(index), item)
		})
	}
	return edit("", value)
}

// Subschemas yields the parts that MapSubschemas would edit.
func Subschemas(keyword string, value JSON) iter.Seq2[string, JSON] {
	return func(yield func(string, JSON) bool) {
		more := true
		MapSubschemas(keyword, value, func(key string, schema JSON) JSON {
			more = more && yield(key, schema)
			return schema
		})
	}
}
