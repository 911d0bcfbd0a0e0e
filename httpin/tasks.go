package httpin

import (
	"maps"
	"strings"
	"time"

	"mcp-bridge/framing"
)

const maxTasks = 4096

// tasks are the legacy tasks whose results a client has yet to fetch, with when the server
// forgets each. A session with one is not idle, though it has no request open.
type tasks map[string]time.Time

func (t tasks) dropExpired() {
	maps.DeleteFunc(t, func(_ string, expires time.Time) bool { return time.Now().After(expires) })
}

// followTask reads a request with its response, or a notification given twice.
func (s *session) followTask(req, resp framing.Message) {
	created := resp.Get("task")
	if created == "" && !strings.Contains(req.Method(), "tasks/") {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	status := resp.Get("status").Text()
	if id := created.Get("taskId").Clone().Text(); id != "" && len(s.tasks) < maxTasks {
		s.tasks[id] = time.Now().Add(framing.TaskLife(created.Get("ttl")))
	} else if req.Method() == "tasks/result" && resp.IsResponse() || status == "failed" || status == "cancelled" {
		delete(s.tasks, req.Get("taskId").Text())
	}
}
