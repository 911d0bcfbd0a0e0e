package watch

import (
	"log/slog"
	"maps"
	"slices"
	"time"

	"mcp-bridge/internal/bounded"
)

const (
	settleTime    = 60 * time.Millisecond // a save is complete once the files have been unchanged for this long
	maxSettleTime = time.Second           // the longest wait, for files that stay empty or keep changing

	// longestBuild is how long removed code is remembered. A build may remove its output long before
	// it writes that anew.
	longestBuild    = 10 * time.Minute
	maxRemovedBytes = 4 << 20
)

// A history compares the files with how they were at the last look.
type history struct {
	files   snapshot
	removed *bounded.Map[string, *file] // the code that was in files which are now gone or empty
	loops   loops
}

func newHistory(log *slog.Logger) history {
	return history{removed: bounded.New[string, *file](longestBuild, maxRemovedBytes), loops: newLoops(log)}
}

// update walks until the files have come to rest, and returns the paths whose changes call for a restart.
func (h *history) update(walk func(before snapshot) snapshot) []string {
	last, files := h.files, walk(h.files)
	if maps.Equal(last, files) { // as at nearly every look
		return h.loops.rested()
	}
	deadline := time.Now().Add(maxSettleTime)
	for h.isBeingSaved(last, files) && time.Now().Before(deadline) {
		time.Sleep(settleTime)
		last, files = files, walk(files)
	}
	return h.edits(files)
}

// isBeingSaved reports whether a save may still be under way: a file has changed between two walks, or
// has been made or emptied since the last look and is still empty. A busy disk or a shell's ">" leaves
// a file empty for a while.
func (h *history) isBeingSaved(last, files snapshot) bool {
	for _, path := range slices.Concat(changedPaths(last, files), h.unfilledPaths(files)) {
		if !h.loops.suspects(h.describe(path, files[path])) {
			return true
		}
	}
	return false
}

func (h *history) unfilledPaths(files snapshot) (paths []string) {
	for path, is := range files {
		if is.isEmpty() && (h.files[path] == nil || !h.files[path].isEmpty()) {
			paths = append(paths, path)
		}
	}
	return paths
}

func changedPaths(before, after snapshot) (paths []string) {
	for path, is := range after {
		if differ(before[path], is) {
			paths = append(paths, path)
		}
	}
	for path := range before {
		if after[path] == nil {
			paths = append(paths, path)
		}
	}
	return paths
}

// edits makes files the current snapshot, and returns the paths whose changes call for a restart.
func (h *history) edits(files snapshot) []string {
	var changes []change
	for _, path := range changedPaths(h.files, files) {
		was, is := h.files[path], files[path]
		changes = append(changes, h.describe(path, is))
		if is.isEmpty() && isCode(was) {
			h.removed.Put(path, was, len(path)+bounded.EntrySize)
		}
	}
	h.files = files
	return h.loops.edits(changes)
}

// describe returns the change from the last look to is.
func (h *history) describe(path string, is *file) change {
	was := h.files[path]
	c := change{path: path, cameOrWent: was == nil || is == nil}
	c.named = was != nil && was.role == watchedFile || is != nil && is.role == watchedFile
	if was.isEmpty() {
		was, _ = h.removed.Get(path)
	}
	c.byHand = was != nil && isCode(is) && differ(was, is)
	return c
}

func isCode(f *file) bool { return !f.isEmpty() && (f.handWritten || f.role == programFile) }
