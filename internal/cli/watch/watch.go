// Package watch tells when a person has changed a server's files, and builds them.
//
// It uses no file system events. It compares the files with how they were whenever someone needs to
// know, so a call that follows a save always sees that save.
//
// Start with [Watcher.Look] and [Watcher.Version]. walk.go takes a snapshot of the files, ignore.go says
// which of them count, changes.go compares two snapshots, and loops.go finds those that the server writes.
package watch

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"mcp-bridge/bridge/child"
	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

const (
	// Between two background looks, a Watcher rests for restPerWalk times as long as a walk takes, and
	// at least for shortestRest.
	restPerWalk  = 120
	shortestRest = 200 * time.Millisecond
)

// errPutOff is the cause that ends a version for a change that was seen earlier, and may be the server's own.
var errPutOff = errors.New("a file that kept changing has come to rest")

// A Config says what to watch.
type Config struct {
	Paths []string // files, and folders with all that is in them
	Own   []string // the bridge's own files, which never count
	Log   *slog.Logger
}

// A Build makes a server's code ready to run. Its error ends with the last lines that it printed.
type Build func(context.Context) error

// A Watcher divides time into versions of a server's files. It is safe for concurrent use.
type Watcher struct {
	Config
	build   Build // nil without --build
	current atomic.Pointer[version]
	looks   atomic.Int64 // how many have begun

	mu      sync.Mutex // is held for a whole look
	tree    tree
	history history
}

// A version is the server's code between two changes. Changes during its build belong to it.
type version struct {
	context.Context
	end   context.CancelCauseFunc
	ready chan struct{} // closed when a server may start, or err is set
	err   error         // of the build
}

func newVersion() *version {
	v := &version{ready: make(chan struct{})}
	v.Context, v.end = context.WithCancelCause(context.Background())
	return v
}

// New returns a Watcher, or says which path cannot be watched. Run must follow.
func New(config Config) (*Watcher, error) {
	for _, path := range config.Paths {
		if err := checkReadable(path); err != nil {
			return nil, framing.Failf("--watch: %w", err).WithHint("name a file or a folder that exists, and that you can read")
		}
	}
	w := &Watcher{Config: config, tree: newTree(config), history: newHistory(config.Log)}
	w.current.Store(newVersion())
	return w, nil
}

func checkReadable(path string) error {
	info, err := os.Stat(path)
	if err == nil && info.IsDir() {
		_, err = os.ReadDir(path)
	}
	return err
}

// Look compares the server's files with how they were. If they changed, the current version has ended
// by the time Look returns. It waits for a save to be complete, but not for a build.
func (w *Watcher) Look() {
	before := w.looks.Load()
	w.mu.Lock()
	defer w.mu.Unlock()
	old := w.current.Load()
	if w.looks.Load() > before {
		return // a look that began after this call has done the work
	}
	if !wait.IsClosed(old.ready) {
		return // no server runs this version yet, and prepare looks before one does
	}
	path, edited := w.look()
	if !edited {
		return
	}
	w.current.Store(newVersion())
	var cause error
	if slices.Contains(w.history.loops.rested(), path) {
		cause = errPutOff
	}
	old.end(cause)
	w.Log.Info("restarting the server", "changed", path)
}

// Version waits until any build is over. It returns a context that ends at the next change, and the
// build's error if it failed. The context is valid even with an error.
func (w *Watcher) Version(ctx context.Context) (context.Context, error) {
	v := w.current.Load()
	if err := wait.For(ctx, v.ready); err != nil {
		return v.Context, framing.NotSent(err)
	}
	return v.Context, v.err
}

// Run builds each version, and looks for changes between calls, until ctx ends. build may be nil.
// servers are the commands that run the code.
func (w *Watcher) Run(ctx context.Context, build Build, servers []child.Command) {
	w.mu.Lock()
	w.build = build
	if w.build == nil { // with a build, the files that a server runs are its output
		w.tree.serve(servers)
	}
	w.history.files = w.tree.walk(nil)
	w.mu.Unlock()

	for ctx.Err() == nil {
		v := w.current.Load()
		w.prepare(ctx, v)
		w.lookUntilEnded(ctx, v)
	}
}

// prepare builds v, again and again until no file has changed meanwhile.
func (w *Watcher) prepare(ctx context.Context, v *version) {
	for {
		v.err = w.runBuild(ctx)
		if w.release(ctx, v) {
			return
		}
	}
}

func (w *Watcher) runBuild(ctx context.Context) error {
	if w.build == nil {
		return nil
	}
	start := time.Now()
	err := w.build(ctx)
	switch {
	case err == nil:
		w.Log.Info("the build is done", "took", time.Since(start).Round(time.Millisecond))
		return nil
	case ctx.Err() == nil:
		w.Log.Warn("the build failed, so calls get its error until the next save")
	}
	return framing.Errorf(framing.CodeUnavailable, "the build failed, so the call was not run: %w", err).WithOutcome(framing.NotRun)
}

// release lets servers start on v, unless a file changed during its build.
func (w *Watcher) release(ctx context.Context, v *version) (released bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.history.loops.noteRestart()
	if w.build != nil && ctx.Err() == nil {
		if path, edited := w.look(); edited {
			w.Log.Info("building again, since a file changed during the build", "changed", path, "hint", "if the build writes it, add it to .gitignore")
			return false
		}
	}
	close(v.ready)
	return true
}

// lookUntilEnded looks for changes in the background until v ends. A save then starts a build without
// waiting for a call, so that the build's error shows at once.
func (w *Watcher) lookUntilEnded(ctx context.Context, v *version) {
	ctx, release := wait.Either(ctx, v)
	defer release()
	start := time.Now()
	for {
		// Look more often just after a start, even in a large tree: a change counts as the server's
		// own write only if it is seen soon.
		rest := min(restPerWalk*w.walkTime(), time.Since(start))
		if wait.Sleep(ctx, max(rest, shortestRest)) != nil {
			return
		}
		w.Look()
	}
}

func (w *Watcher) walkTime() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.tree.walkTime()
}

// look returns one of the files that someone has edited since the last look. It needs the lock.
func (w *Watcher) look() (path string, edited bool) {
	w.looks.Add(1)
	paths := w.history.update(w.tree.walk)
	if len(paths) == 0 {
		return "", false
	}
	for _, path := range paths {
		dropBytecode(path)
	}
	return slices.Min(paths), true
}
