package era

import (
	"strings"

	"mcp-bridge/framing"
)

// toLegacy takes out of a modern response what a client of the given revision would reject.
func (c *legacyClient) toLegacy(version string, req, resp framing.Message) framing.Message {
	if resp.IsError() {
		if resp.Code() == framing.CodeInvalidParams && req.Method() == framing.ReadResource && req.Get("uri").IsString() {
			return resp.With("code", framing.Int(framing.CodeResourceNotFound))
		}
		return resp
	}
	resp = withoutMeta(resp.With("resultType", ""), framing.MetaServer)
	if isCacheable(req.Method()) {
		resp = resp.With("ttlMs", "").With("cacheScope", "")
	}
	switch req.Method() {
	case framing.ListTools:
		return editMember(resp, "tools", func(tools framing.JSON) framing.JSON { return tools.MapItems(c.legacyTool) })
	case framing.GetPrompt:
		return editMember(resp, "messages", func(messages framing.JSON) framing.JSON { return olderMessages(version, messages) })
	case framing.CallTool:
		if output := resp.Get("structuredContent"); output != "" {
			if _, wrapped := c.wrapped.Load(req.Get("name").Text()); wrapped || !output.IsObject() {
				resp = resp.With("structuredContent", framing.Object("result", output))
			}
		}
		if version < linksSince {
			return editMember(resp, "content", func(content framing.JSON) framing.JSON { return olderContent(version, content) })
		}
	}
	return resp
}

func withoutMeta(m framing.Message, key string) framing.Message {
	if m.Meta(key) == "" {
		return m
	}
	if m = m.WithMeta(key, ""); m.Get("_meta") == "{}" {
		return m.With("_meta", "")
	}
	return m
}

func editMember(m framing.Message, key string, edit func(framing.JSON) framing.JSON) framing.Message {
	return m.With(key, edit(m.Get(key)))
}

// legacyTool fits a tool's schemas to the legacy era, where one schema that is not an
// object makes a client reject the whole list.
func (c *legacyClient) legacyTool(tool framing.JSON) framing.JSON {
	name, output := tool.Get("name").Text(), tool.Get("outputSchema")
	if output.IsSet() && output.Get("type") != `"object"` {
		c.wrapped.Store(strings.Clone(name), true)
		tool = tool.With("outputSchema", framing.Object("$schema", output.Get("$schema"), "type", `"object"`,
			"properties", framing.Object("result", moved(output.With("$schema", ""), 0)), "required", `["result"]`))
	} else {
		c.wrapped.Delete(name)
	}
	for _, key := range []string{"inputSchema", "outputSchema"} {
		for property, schema := range tool.Get(key, "properties").Members() {
			if spelled := booleanSchemas[schema]; spelled != "" {
				tool = tool.With(key, tool.Get(key).With("properties", tool.Get(key, "properties").With(property, spelled)))
			}
		}
	}
	return tool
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
	var pairs []framing.JSON
	for key, value := range schema.Members() {
		if pointer, local := strings.CutPrefix(value.Text(), "#"); key == "$ref" && local && (pointer == "" || pointer[0] == '/') {
			value = framing.Quote("#/properties/result" + pointer)
		}
		pairs = append(pairs, framing.JSON(key), moved(value, depth+1))
	}
	if pairs == nil {
		return schema
	}
	return framing.Object(pairs...)
}

// The revisions that brought new kinds of content.
const audioSince, linksSince = "2025-03-26", "2025-06-18"

func olderMessages(version string, messages framing.JSON) framing.JSON {
	if version >= linksSince {
		return messages
	}
	return messages.MapItems(func(message framing.JSON) framing.JSON {
		return message.With("content", olderContent(version, message.Get("content")))
	})
}

// olderContent spells a block, or each of an array, in a kind that the revision has.
func olderContent(version string, block framing.JSON) framing.JSON {
	if block.IsArray() {
		return block.MapItems(func(item framing.JSON) framing.JSON { return olderContent(version, item) })
	}
	switch kind := block.Get("type").Text(); {
	case kind == "resource_link":
		return framing.Object("type", `"text"`, "text", framing.Quote(string(block)))
	case kind == "audio" && version < audioSince:
		return framing.Object("type", `"resource"`, "resource",
			framing.Object("uri", `"mcp-bridge:audio"`, "mimeType", block.Get("mimeType"), "blob", block.Get("data")))
	}
	return block
}
