package guard

import (
	"context"
	"strings"

	"mcp-bridge/framing"
)

// refuseTasks and hideTasks turn tasks off, in both eras, when a guard reads results. A task's result
// comes later and by other methods, so it would bypass that guard.
func refuseTasks(_ context.Context, c *call) error {
	method := c.req.Method()
	if strings.HasPrefix(fold(method), "tasks/") || method == framing.CallTool && c.req.Get("task").IsSet() {
		return refusal("tasks are off under --validate and --mark-untrusted; call the tool directly")
	}
	if declared := c.req.Meta(framing.MetaCapabilities); declared.Get("extensions").IsSet() {
		c.req = c.req.WithMeta(framing.MetaCapabilities, framing.WithoutTasks(declared))
	}
	return nil
}

func hideTasks(_ context.Context, c *call) {
	opens := c.req.Method() == framing.Initialize || c.req.Method() == framing.Discover
	if opens && c.resp.Get("capabilities").IsObject() {
		c.resp = c.resp.With("capabilities", framing.WithoutTasks(c.resp.Get("capabilities")))
	}
}
