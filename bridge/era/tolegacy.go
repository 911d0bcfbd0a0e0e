package era

import (
	"mcp-bridge/framing"
)

// toLegacy takes out of a modern response what a client of the given revision would reject.
func (f *legacyFace) toLegacy(version string, req, resp framing.Message) framing.Message {
	if resp.IsError() {
		if resp.Code() == framing.CodeInvalidParams && req.Method() == framing.ReadResource && req.Get("uri").IsString() {
			return resp.With("code", framing.Int(framing.CodeResourceNotFound))
		}
		return resp
	}
	resp = resp.With("resultType", "").WithoutMeta(framing.MetaServer)
	if isCacheable(req.Method()) {
		resp = resp.With("ttlMs", "", "cacheScope", "")
	}
	switch req.Method() {
	case framing.ListTools:
		return resp.With("tools", resp.Get("tools").MapItems(f.legacyTool))
	case framing.GetPrompt:
		return resp.With("messages", olderMessages(version, resp.Get("messages")))
	case framing.CallTool:
		if output := resp.Get("structuredContent"); output != "" {
			if _, wrapped := f.wrapped.Load(req.Get("name").Text()); wrapped || !output.IsObject() {
				resp = resp.With("structuredContent", framing.Object("result", output))
			}
		}
		if version < linksSince {
			return resp.With("content", olderContent(version, resp.Get("content")))
		}
	}
	return resp
}

// legacyTool also notes whether the tool's results have to be wrapped as its schema is.
func (f *legacyFace) legacyTool(tool framing.JSON) framing.JSON {
	if wrapsOutput(tool) {
		f.wrapped.Store(tool.Get("name").Clone().Text(), true)
		f.wraps.Store(true)
	} else if f.wraps.Load() {
		f.wrapped.Delete(tool.Get("name").Text())
	}
	return LegacyTool(tool)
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
		return framing.TextBlock(string(block))
	case kind == "audio" && version < audioSince:
		return framing.Object("type", `"resource"`, "resource",
			framing.Object("uri", `"mcp-bridge:audio"`, "mimeType", block.Get("mimeType"), "blob", block.Get("data")))
	}
	return block
}
