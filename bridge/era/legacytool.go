package era

import (
	"strings"

	"mcp-bridge/framing"
)

// wrapsOutput reports whether LegacyTool puts the tool's output under "result".
func wrapsOutput(tool framing.JSON) bool {
	if !strings.Contains(string(tool), "outputSchema") { // skip the scan for most tools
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
func moved(schema framing.JSON, depth int) framing.JSON {
	mayRefer := strings.Contains(string(schema), `"$ref"`) || strings.Contains(string(schema), `"$dynamicRef"`)
	if depth > 64 || !mayRefer || isOwnRoot(schema) {
		return schema
	}
	return schema.MapMembers(func(keyword string, value framing.JSON) framing.JSON {
		if keyword == "$ref" || keyword == "$dynamicRef" {
			return movedReference(value)
		}
		return framing.MapSubschemas(keyword, value, func(_ string, sub framing.JSON) framing.JSON { return moved(sub, depth+1) })
	})
}

// isOwnRoot reports whether the references in a schema start from that schema, wherever it is.
// In draft-07, an $id such as "#row" is only an anchor.
func isOwnRoot(schema framing.JSON) bool {
	base, _, _ := strings.Cut(schema.Get("$id").Text(), "#")
	return base != ""
}

// movedReference adjusts a reference for its schema's move under "result". Only a pointer into the
// same document changes: an anchor moves with its schema.
func movedReference(reference framing.JSON) framing.JSON {
	target := reference.Text()
	if target != "#" && !strings.HasPrefix(target, "#/") {
		return reference
	}
	return framing.Quote("#/properties/result" + target[1:])
}
