package keep

import (
	"context"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/bounded"
)

const (
	maxPending = 4096

	// modernTaskStatus is the modern notification of a task's status, which carries a completed task's
	// result. The legacy method ends in "/status", and carries no result.
	modernTaskStatus = "notifications/tasks"
)

// pending is the work of a process that outlasts any request: a question to a person or a model,
// a call that waits for its retry, or a task. A process with such work is in use.
type pending struct {
	questions atomic.Int64

	mu      sync.Mutex
	expires map[bounded.Key]time.Time // by task id or requestState: when the server forgets it
}

func (p *pending) isOpen() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.expires, func(_ bounded.Key, at time.Time) bool { return time.Now().After(at) })
	return len(p.expires) > 0 || p.questions.Load() > 0
}

// follow notes the retries and tasks that a request and its response begin or end. For a notification,
// pass it as both arguments.
func (p *pending) follow(req, resp framing.Message) {
	if state := req.Get("requestState"); state.IsSet() {
		p.end(retryKey(state))
	}
	switch kind, task := resp.Get("resultType"), resp.Get("task"); {
	case kind == `"input_required"` && resp.Get("requestState").IsSet():
		p.begin(retryKey(resp.Get("requestState")), bridge.RetryWithin)
	case kind == `"task"`:
		p.begin(taskKey(resp.Get("taskId")), framing.TaskLife(resp.Get("ttlMs")))
	case task != "" && task.Get("taskId").IsString():
		p.begin(taskKey(task.Get("taskId")), framing.TaskLife(task.Get("ttl")))
	case isAboutTask(req) && isTaskOver(req, resp):
		p.end(taskKey(req.Get("taskId")))
	}
}

func isAboutTask(m framing.Message) bool {
	return strings.HasPrefix(m.Method(), "tasks/") || strings.HasPrefix(m.Method(), modernTaskStatus)
}

// isTaskOver reports whether the client has all that it will get of a task. In the legacy era, the
// result of a completed task still has to be fetched.
func isTaskOver(req, resp framing.Message) bool {
	switch resp.Get("status").Text() {
	case "failed", "cancelled":
		return true
	case "completed":
		return req.IsModern() || req.Method() == modernTaskStatus
	}
	isCancelled := req.Method() == "tasks/cancel" && !resp.IsError()
	return resp.IsResponse() && (req.Method() == "tasks/result" || isCancelled)
}

func retryKey(state framing.JSON) bounded.Key { return bounded.KeyOf("retry", state.Text()) }
func taskKey(id framing.JSON) bounded.Key     { return bounded.KeyOf("task", id.Text()) }

func (p *pending) begin(key bounded.Key, life time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.expires == nil {
		p.expires = map[bounded.Key]time.Time{}
	}
	if len(p.expires) < maxPending {
		p.expires[key] = time.Now().Add(life)
	}
}

func (p *pending) end(key bounded.Key) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.expires, key)
}

// watch wraps unsolicited so that p sees the questions and the notifications about tasks that go to
// it. answered is called when a question has ended.
func (p *pending) watch(unsolicited bridge.Caller, answered func()) bridge.Caller {
	return pendingWatch{p.watchTasks(unsolicited), p, answered}
}

// watchTasks wraps caller so that p sees the notifications of tasks' status that go to it. A modern
// server sends them on a listen.
func (p *pending) watchTasks(caller bridge.Caller) bridge.Caller {
	return bridge.OnTell(caller, func(n framing.Message) {
		if isAboutTask(n) {
			p.follow(n, n)
		}
		caller.Tell(n)
	})
}

type pendingWatch struct {
	bridge.Caller
	pending  *pending
	answered func()
}

func (w pendingWatch) Ask(ctx context.Context, question framing.Message) bridge.Wait {
	await := w.Caller.Ask(ctx, question)
	// A client answers these two at once. If one stays open, its client has gone.
	if question.Method() == framing.Ping || question.Method() == framing.ListRoots {
		return await
	}
	w.pending.questions.Add(1)
	return func() (framing.Message, error) {
		defer w.pending.questions.Add(-1)
		defer w.answered()
		return await()
	}
}
