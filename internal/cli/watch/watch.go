// Package watch tells when a person has changed a server's files.
//
// Start with [Watcher.Run]. noise.go knows the files that nobody edits, and loops.go those that
// the server writes.
package watch

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"

	"mcp-bridge/framing"
)

const (
	settling    = 60 * time.Millisecond // of quiet after which a save is complete
	maxSettling = time.Second           // for files that never come to rest, and between looks at what sends no event
)

// A Watcher follows files, and folders with all that is in them.
type Watcher struct {
	events *fsnotify.Watcher
	log    *slog.Logger
	roots  []string
	own    []string // the bridge's files
	lost   []string // the roots that have gone, perhaps with the folder that would tell of their return
	files  map[string]version
	loops  loops
}

// A version is what a file was like when it was last looked at.
type version struct {
	modified time.Time
	size     int64
	digest   [sha256.Size]byte // zero until its first change: most files never change
}

// New begins to watch paths, but for the bridge's own files among them. Run must follow.
func New(paths, own []string, log *slog.Logger) (*Watcher, error) {
	events, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, cannotWatch(err)
	}
	w := &Watcher{events: events, log: log, files: map[string]version{}, loops: loops{log: log, restarted: time.Now(), streaks: map[change]*streak{}}}
	for _, path := range own {
		w.own = append(w.own, resolve(path))
	}
	for _, path := range paths {
		w.roots = append(w.roots, resolve(path))
	}
	for _, root := range w.roots {
		if err := w.walk(root, func(path string, info fs.FileInfo) { w.files[path] = versionOf(info) }); err != nil {
			_ = events.Close()
			return nil, cannotWatch(err)
		}
	}
	return w, nil
}

func cannotWatch(err error) error {
	return framing.Failf("--watch: %w", err).WithHint("name a file or a folder that exists; if the system has too few watches left, name a smaller one")
}

// resolve spells a path as events will, also one whose file is yet to be made.
func resolve(path string) string {
	path, _ = filepath.Abs(path) // which fails only with no working directory
	if real, err := filepath.EvalSymlinks(path); err == nil {
		return real
	}
	if folder, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
		return filepath.Join(folder, filepath.Base(path))
	}
	return path
}

// walk watches the folders at root, and visits the files.
func (w *Watcher) walk(root string, visit func(string, fs.FileInfo)) error {
	if slices.Contains(w.roots, root) {
		// An editor saves by renaming, and a build may replace a folder. Only the parent sees that.
		_ = w.events.Add(filepath.Dir(root)) // which may have gone, or not be ours to read
	}
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil && path == root:
			return err
		case err != nil: // it has gone again, or is not ours to read
		case entry.IsDir() && !slices.Contains(w.roots, path) && isIgnoredFolder(entry.Name()):
			return fs.SkipDir
		case entry.IsDir():
			return w.events.Add(path)
		case w.matters(path):
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
				visit(path, info)
			}
		}
		return nil
	})
}

func (w *Watcher) matters(path string) bool {
	if slices.Contains(w.roots, path) {
		return true
	}
	isOwn := slices.ContainsFunc(w.own, func(own string) bool { return belongsTo(path, own) })
	inRoot := slices.ContainsFunc(w.roots, func(root string) bool { return isInside(path, root) })
	return inRoot && !isOwn && !isIgnoredFile(filepath.Base(path))
}

func isInside(path, folder string) bool {
	return strings.HasPrefix(path, folder+string(filepath.Separator))
}

// Run calls changed after each change has settled, until ctx ends.
func (w *Watcher) Run(ctx context.Context, changed func(path string)) {
	defer w.events.Close()
	for {
		pending := w.gather(ctx)
		if ctx.Err() != nil {
			return
		}
		edited := slices.Concat(w.forgetMissing(pending), w.compare(pending), w.loops.rested())
		if len(edited) > 0 {
			w.loops.noteRestart()
			changed(slices.Min(edited))
		}
	}
}

// gather returns the paths of events once they have settled, or after a while with none.
func (w *Watcher) gather(ctx context.Context) map[string]fsnotify.Op {
	pending := map[string]fsnotify.Op{}
	settled := time.After(maxSettling)
	var overdue <-chan time.Time
	for {
		select {
		case event := <-w.events.Events:
			if !w.note(pending, filepath.Clean(event.Name), event.Op) {
				continue
			}
		case err := <-w.events.Errors:
			w.log.Debug("events were lost, so all files are looked at", "cause", err)
			for _, root := range w.roots {
				pending[root] = fsnotify.Remove
			}
		case <-settled:
			if w.isHalfSaved(pending) {
				continue // until the next event, or until it is overdue
			}
			return pending
		case <-overdue:
			return pending
		case <-ctx.Done():
			return nil
		}
		settled = time.After(settling)
		if overdue == nil {
			overdue = time.After(maxSettling)
		}
	}
}

// note adds an event to pending, and reports whether it may be part of a save.
func (w *Watcher) note(pending map[string]fsnotify.Op, path string, op fsnotify.Op) (isSave bool) {
	for _, root := range w.roots {
		if isInside(root, path) && op.Has(fsnotify.Remove|fsnotify.Rename) {
			pending[root] |= op
			isSave = true
		}
	}
	if !w.matters(path) {
		return isSave
	}
	pending[path] |= op
	return !w.loops.suspects(path)
}

// isHalfSaved reports whether a file has just been made or emptied, and holds nothing yet.
// A busy disk or a shell's ">" leaves it so for longer than a save takes to settle.
func (w *Watcher) isHalfSaved(pending map[string]fsnotify.Op) bool {
	for path := range pending {
		was, known := w.files[path]
		if known && was.size == 0 || w.loops.suspects(path) {
			continue
		}
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Size() == 0 {
			return true
		}
	}
	return false
}

// forgetMissing returns the files whose removal is an edit. It also drops the watches under
// a folder that has moved, which would go on under their old names.
func (w *Watcher) forgetMissing(pending map[string]fsnotify.Op) (edited []string) {
	moved := maps.Clone(pending)
	maps.DeleteFunc(moved, func(_ string, op fsnotify.Op) bool { return !op.Has(fsnotify.Remove | fsnotify.Rename) })
	if len(moved) == 0 {
		return nil
	}
	for _, folder := range w.events.WatchList() {
		if isAtOrUnder(folder, moved) {
			_ = w.events.Remove(folder) // it may have gone with the folder
		}
	}
	for path := range w.files {
		if !isAtOrUnder(path, moved) {
			continue
		}
		if _, err := os.Stat(path); err == nil {
			continue
		}
		delete(w.files, path)
		if w.counts(change{path: path, cameOrWent: true}) {
			edited = append(edited, path)
		}
	}
	return edited
}

func isAtOrUnder(path string, paths map[string]fsnotify.Op) bool {
	for paths[path] == 0 && path != filepath.Dir(path) {
		path = filepath.Dir(path)
	}
	return paths[path] != 0
}

// compare returns the files at the pending paths that someone has edited.
func (w *Watcher) compare(pending map[string]fsnotify.Op) (edited []string) {
	for _, root := range w.lost {
		pending[root] |= fsnotify.Create
	}
	w.lost = nil
	for path, op := range pending {
		err := w.walk(path, func(path string, info fs.FileInfo) {
			c, differs := w.update(path, info, op == fsnotify.Chmod)
			if differs && w.counts(c) {
				edited = append(edited, path)
			}
		})
		switch gone := errors.Is(err, fs.ErrNotExist); {
		case gone && slices.Contains(w.roots, path):
			w.lost = append(w.lost, path)
		case err != nil && !gone:
			w.log.Warn("changes here will be missed", "cause", cannotWatch(err))
		}
	}
	return edited
}

func (w *Watcher) counts(c change) bool {
	return slices.Contains(w.roots, c.path) || w.loops.counts(c)
}

// update reports whether a file has new content, or was touched on purpose. A build that writes
// what was there already, as on each start, is no change.
func (w *Watcher) update(path string, info fs.FileInfo, touched bool) (c change, differs bool) {
	was, known := w.files[path]
	is := versionOf(info)
	sameTime := is.modified.Equal(was.modified)
	if sameTime && is.size == was.size && was.digest == is.digest {
		return c, false // and never read
	}
	var head []byte
	is.digest, head = read(path)
	w.files[path] = is
	// A shell's ">" empties a file long before the generator fills it.
	byHand := was.size > 0 && is.size > 0 && isHandWritten(path, head)
	return change{path: path, cameOrWent: !known, byHand: byHand}, is.digest != was.digest || touched && !sameTime
}

func versionOf(info fs.FileInfo) version { return version{modified: info.ModTime(), size: info.Size()} }

// read returns a file's digest and its first lines. What cannot be read will change again.
func read(path string) (digest [sha256.Size]byte, head []byte) {
	hash := sha256.New()
	if file, err := os.Open(path); err == nil {
		defer file.Close()
		head, _ = io.ReadAll(io.TeeReader(io.LimitReader(file, 256), hash))
		_, _ = io.Copy(hash, file)
	}
	return [sha256.Size]byte(hash.Sum(nil)), head
}
