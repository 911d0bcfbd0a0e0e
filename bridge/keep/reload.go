package keep

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

// A Watcher follows the files of a server's code.
type Watcher interface {
	// Look compares the files with how they were. If they changed, the current version has ended
	// by the time Look returns.
	Look()

	// Version waits until a save is complete and any build is over. It returns a context that ends
	// at the next change, and the error of a build that failed. If the Watcher had put that change
	// off, because the server may have made it, the context's cause is not context.Canceled.
	Version(ctx context.Context) (context.Context, error)
}

// Code is the server's code under --watch. When it changes, each process is replaced. A nil *Code
// never changes.
type Code struct {
	watcher   Watcher
	toolCalls atomic.Int64 // the tool calls that are open, on any process

	mu       sync.Mutex
	latest   *version
	onChange []func()
}

// A version is the server's code between two changes. It is also a context, which ends at the next change.
type version struct {
	context.Context
	watched  context.Context // the Watcher's context, which ends a little earlier
	end      func()          // runs onChange first; may be called again
	byServer atomic.Bool     // the server may have made the change, as when a tool call was open
}

var unwatched = &version{Context: context.Background()}

func (v *version) wasEditedByUser() bool { return v.Err() != nil && !v.byServer.Load() }

// NewCode returns the Code that watcher follows.
func NewCode(watcher Watcher) *Code { return &Code{watcher: watcher} }

// OnChange registers forget to be called at each change, before any request can reach the new code.
func (c *Code) OnChange(forget func()) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.onChange = append(c.onChange, forget)
}

// awaitVersion returns the code that a new process would run, and its build's error. The version is never nil.
func (c *Code) awaitVersion(ctx context.Context) (*version, error) {
	if c == nil {
		return unwatched, nil
	}
	watched, err := c.watcher.Version(ctx)
	if ctx.Err() != nil {
		return unwatched, context.Cause(ctx)
	}
	c.noticeChange()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.latest != nil && c.latest.watched == watched {
		return c.latest, err
	}
	v := c.newVersion(watched)
	if watched.Err() == nil { // otherwise a later version may be known already
		c.latest = v
	}
	return v, err
}

func (c *Code) newVersion(watched context.Context) *version {
	ctx, cancel := context.WithCancel(context.Background())
	v := &version{Context: ctx, watched: watched}
	v.end = sync.OnceFunc(func() {
		v.byServer.Store(c.toolCalls.Load() > 0 || !errors.Is(context.Cause(watched), context.Canceled))
		c.mu.Lock()
		onChange := c.onChange
		c.mu.Unlock()
		for _, forget := range onChange {
			forget()
		}
		cancel()
	})
	context.AfterFunc(watched, v.end)
	return v
}

// noticeChange ends the latest version now, if the Watcher has seen a change.
func (c *Code) noticeChange() {
	c.mu.Lock()
	v := c.latest
	c.mu.Unlock()
	if v != nil && v.watched.Err() != nil {
		v.end()
	}
}

func (c *Code) look() {
	c.watcher.Look()
	c.noticeChange()
}

// Wrap returns server with a check for changed code before each request, so that none reaches old code, and
// after each tool call, to catch the files that the tool wrote. It must stand in front of the guards.
func (c *Code) Wrap(server bridge.Server) bridge.Server {
	if c == nil {
		return server
	}
	return server.Behind(func(unsolicited bridge.Caller) (bridge.Caller, func(bridge.Peer) bridge.Peer) {
		return unsolicited, func(next bridge.Peer) bridge.Peer { return looking{next, c} }
	})
}

type looking struct {
	bridge.Peer
	code *Code
}

func (l looking) Call(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	l.code.look()
	if req.Method() == framing.CallTool {
		l.code.toolCalls.Add(1)
		defer l.code.toolCalls.Add(-1)
		defer l.code.look()
	}
	return l.Peer.Call(ctx, req, caller)
}

// atChange calls do when the code of that version changes, unless the conversation is closed first.
func (c *Conversation) atChange(of *version, do func()) {
	if of == unwatched {
		return
	}
	ctx, release := wait.Either(c.life, of)
	context.AfterFunc(ctx, func() {
		release()
		if c.life.Err() == nil {
			do()
		}
	})
}

// A child is a process that may hold a port or a lock for a while after its end.
type child interface {
	bridge.Conn
	MakeWay(context.Context) error
}

// startedProcesses are the children of watched code that may not have gone yet, with their versions.
type startedProcesses struct{ versions sync.Map }

func (s *startedProcesses) add(conn bridge.Conn, of *version) {
	if p, ok := conn.(child); ok && of != unwatched {
		s.versions.Store(p, of)
	}
}

// awaitOutdated returns when the processes that have ended, or have old code, are gone.
func (s *startedProcesses) awaitOutdated(ctx context.Context) error {
	for key, value := range s.versions.Range {
		p := key.(child)
		if value.(*version).Err() == nil && !wait.IsClosed(p.Done()) {
			continue
		}
		if err := wait.For(ctx, p.Done()); err != nil {
			return err
		}
		if err := p.MakeWay(ctx); err != nil {
			return err
		}
		s.versions.Delete(p)
	}
	return nil
}
