package era

import (
	"sync"
	"sync/atomic"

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
	if framing.IsCacheable(req.Method()) {
		resp = resp.With("ttlMs", "", "cacheScope", "")
	}
	switch req.Method() {
	case framing.ListTools:
		return resp.With("tools", resp.Get("tools").MapItems(f.legacyTool))
	case framing.GetPrompt:
		return resp.With("messages", olderMessages(version, resp.Get("messages")))
	case framing.CallTool:
		output := resp.Get("structuredContent")
		if output != "" && (!output.IsObject() || f.wrapped.has(req.Get("name").Text())) {
			resp = resp.With("structuredContent", framing.Object("result", output))
		}
		if version < linksSince {
			return resp.With("content", olderContent(version, resp.Get("content")))
		}
	}
	return resp
}

// legacyTool returns LegacyTool(tool), and notes whether the tool's results have to be wrapped as its
// schema is.
func (f *legacyFace) legacyTool(tool framing.JSON) framing.JSON {
	f.wrapped.learn(tool)
	return LegacyTool(tool)
}

// wrappedTools are the tools whose output schema one client has seen wrapped in an object. They are
// kept across conversations, since a client does not list again when its conversation is replaced
// without its knowledge.
type wrappedTools struct {
	names sync.Map
	used  atomic.Bool // a name has been stored; until then, no tool's name has to be read
}

func (w *wrappedTools) has(name string) bool {
	_, found := w.names.Load(name)
	return found
}

func (w *wrappedTools) learn(tool framing.JSON) {
	if wrapsOutput(tool) {
		w.names.Store(tool.Get("name").Clone().Text(), true)
		w.used.Store(true)
	} else if w.used.Load() {
		w.names.Delete(tool.Get("name").Text())
	}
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

// olderContent converts a content block, or each of an array, to a kind that the revision has.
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
