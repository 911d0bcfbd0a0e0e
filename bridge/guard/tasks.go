package guard

import (
	"context"
	"strings"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
)

const tasksExtension = "io.modelcontextprotocol/tasks"

// withoutTasks turns tasks off, in both eras, for the guards that read results: a task's
// result comes later and by other methods, so it would pass them by.
func withoutTasks(next bridge.Peer) bridge.Peer { return noTasks{next} }

type noTasks struct{ bridge.Peer }

func (n noTasks) Call(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	method := req.Method()
	if strings.HasPrefix(fold(method), "tasks/") || method == framing.CallTool && req.Get("task").IsSet() {
		return framing.Message{}, refusal("tasks are off under --validate and --mark-untrusted; call the tool directly")
	}
	if declared := req.Meta(framing.MetaCapabilities); declared.Get("extensions", tasksExtension) != "" {
		req = req.WithMeta(framing.MetaCapabilities, dropExtension(declared))
	}
	resp, err := n.Peer.Call(ctx, req, caller)
	if (method == framing.Initialize || method == framing.Discover) && resp.Get("capabilities").IsObject() {
		resp = resp.With("capabilities", dropExtension(resp.Get("capabilities")).With("tasks", ""))
	}
	return resp, err
}

func dropExtension(capabilities framing.JSON) framing.JSON {
	return capabilities.With("extensions", capabilities.Get("extensions").With(tasksExtension, ""))
}
