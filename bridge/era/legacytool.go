package era

import (
	"strings"

	"mcp-bridge/framing"
)

// wrapsOutput reports whether LegacyTool puts the tool's output under "result".
func wrapsOutput(tool framing.JSON) bool {
	if !strings.Contains(string(tool), "outputSchema") { // which spares most tools a scan
		return false
	}
	output := tool.Get("outputSchema")
	return output.IsSet() && output.Get("type") != `"object"`
}

// LegacyTool fits a tool's schemas to the legacy era, where one schema that is not an
// object makes a client reject the whole list. A tool that fits stays as it is.
func LegacyTool(tool framing.JSON) framing.JSON {
	if wrapsOutput(tool) {
		output := tool.Get("outputSchema")
		tool = tool.With("outputSchema", framing.Object("$schema", output.Get("$schema"), "type", `"object"`,
			"properties", framing.Object("result", moved(output.With("$schema", ""), 0)), "required", `["result"]`))
	}
	return tool.MapMembers(func(key string, schema framing.JSON) framing.JSON {
		mayHaveBoolean := strings.Contains(string(schema), "true") || strings.Contains(string(schema), "false")
		if key != "inputSchema" && key != "outputSchema" || !mayHaveBoolean {
			return schema
		}
		return schema.With("properties", schema.Get("properties").MapMembers(func(_ string, property framing.JSON) framing.JSON {
			return booleanSchemas[property].Or(property)
		}))
	})
}

var booleanSchemas = map[framing.JSON]framing.JSON{"true": "{}", "false": `{"not":{}}`}

// moved returns a schema with its references pointing to its new place under "result".
// One with an $id is its own root, so it stays as it is.
func moved(schema framing.JSON, depth int) framing.JSON {
	if depth > 64 || !strings.Contains(string(schema), `"$ref"`) || schema.Get("$id").IsString() {
		return schema
	}
	if schema.IsArray() {
		return schema.MapItems(func(item framing.JSON) framing.JSON { return moved(item, depth+1) })
	}
	return schema.MapMembers(func(key string, value framing.JSON) framing.JSON {
		if pointer, local := strings.CutPrefix(value.Text(), "#"); key == "$ref" && local && (pointer == "" || pointer[0] == '/') {
			return framing.Quote("#/properties/result" + pointer)
		}
		return moved(value, depth+1)
	})
}
