package keep

import (
	"strings"
	"sync"

	"mcp-bridge/framing"
)

// readOnlyTools are the tools that the server's lists have marked read-only. They are kept across
// conversations, since a client does not list again when its conversation is replaced without its knowledge.
type readOnlyTools struct {
	mu    sync.Mutex
	names map[string]bool
}

func (t *readOnlyTools) has(name string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.names[name]
}

func (t *readOnlyTools) learn(tools framing.JSON) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.names) == 0 && !strings.Contains(string(tools), "readOnlyHint") { // skip the scan of a long list that has no hints
		return
	}
	for tool := range tools.Items() {
		name := tool.Get("name").Clone().Text()
		if tool.Get("annotations", "readOnlyHint") == "true" {
			t.names[name] = true
		} else {
			delete(t.names, name)
		}
	}
}
