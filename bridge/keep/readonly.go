package keep

import (
	"strings"
	"sync"

	"mcp-bridge/framing"
)

// readOnlyTools are those that the server's lists have marked read-only. They outlast a
// conversation, since a client does not list again when one is replaced unseen.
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
	if len(t.names) == 0 && !strings.Contains(string(tools), "readOnlyHint") { // which spares a long list the scan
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
