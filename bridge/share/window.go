package share

import (
	"context"
	"sync"

	"mcp-bridge/bridge"
	"mcp-bridge/bridge/era"
	"mcp-bridge/framing"
)

// A window is a client of a shared server that can be told from all others: a client of connect
// --shared, or a session of serve --shared. A modern caller over HTTP cannot be, and is no window.
type window struct {
	// Only a window of connect has these two.
	life   context.Context
	caller bridge.Caller // takes a question that belongs to the window, but to no known call

	// The lock of windows guards these.
	openCalls int
	roots     framing.JSON // as last seen; "" if it has not been asked
}

func (w *window) isOfConnect() bool { return w != nil && w.life != nil }

type windowKey struct{}

// WithWindow says that all requests under ctx come from one window, until leave is called.
func WithWindow(ctx context.Context) (_ context.Context, leave func()) {
	life, leave := context.WithCancel(context.Background())
	ctx, caller := era.WithOneClient(ctx)
	return context.WithValue(ctx, windowKey{}, &window{life: life, caller: caller}), leave
}

// windowOf returns nil for a request that comes from no window.
func windowOf(ctx context.Context) *window {
	w, _ := ctx.Value(windowKey{}).(*window)
	return w
}

// windows holds the windows of connect that have made a call, and have not left.
type windows struct {
	mu  sync.Mutex
	all map[*window]bool
}

// beginCall counts a call as open, until end is called.
func (ws *windows) beginCall(w *window) (end func()) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if !ws.all[w] {
		ws.all[w] = true
		context.AfterFunc(w.life, func() { ws.remove(w) })
	}
	w.openCalls++
	return func() {
		ws.mu.Lock()
		defer ws.mu.Unlock()
		w.openCalls--
	}
}

func (ws *windows) remove(w *window) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	delete(ws.all, w)
}

func (ws *windows) isAlone(w *window) bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return len(ws.all) == 1 && ws.all[w]
}

func (ws *windows) rootsOf(w *window) framing.JSON {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return w.roots
}

func (ws *windows) setRoots(w *window, roots framing.JSON) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	w.roots = roots
}

// setRootsOfCaller records roots that were given during a call. They belong to the window that has
// open calls, since only that call's window has any.
func (ws *windows) setRootsOfCaller(roots framing.JSON) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for w := range ws.all {
		if w.openCalls > 0 {
			w.roots = roots
		}
	}
}

func (ws *windows) anyHas(roots framing.JSON) bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for w := range ws.all {
		if w.roots == roots {
			return true
		}
	}
	return false
}
