package watch

import (
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"mcp-bridge/bridge/child"
)

const (
	slowWalk      = 50 * time.Millisecond // a walk this slow is worth a warning, since it delays each call
	maxBadEntries = 100                   // after this many bad entries, the rest of a folder is skipped

	separator = string(filepath.Separator)
)

// A snapshot has the files that count, by their full paths.
type snapshot map[string]*file

// A tree is the files at the watched paths.
type tree struct {
	log   *slog.Logger
	paths []string // as given
	own   []string // the bridge's own files

	// These are the files that the servers' command lines name, or may name once they are built.
	programs, arguments []string

	readBudget int64 // the bytes that one walk may read

	times  [2]time.Duration // of the last two walks
	warned bool
}

func newTree(config Config) tree {
	t := tree{log: config.Log, paths: config.Paths, readBudget: readBudget}
	for _, path := range config.Own {
		t.own = append(t.own, resolve(path))
	}
	return t
}

// serve notes the files that the servers' command lines name. Those are watched even if git ignores
// them, as it does a build's output.
func (t *tree) serve(servers []child.Command) {
	for _, server := range servers {
		for i, word := range server.Args {
			if !filepath.IsAbs(word) {
				word = filepath.Join(server.Dir, word)
			}
			if i == 0 {
				t.programs = append(t.programs, word, word+".exe")
			} else {
				t.arguments = append(t.arguments, word)
			}
		}
	}
}

// walk returns the files as they are now. It reads again only those that may differ from before.
func (t *tree) walk(before snapshot) snapshot {
	start := time.Now()
	w := walk{own: t.own, before: before, files: make(snapshot, len(before)), budget: t.readBudget}
	var roots []string
	for _, path := range t.paths {
		root := resolve(path)
		roots = append(roots, root)
		w.root(root, rulesAbove(root))
	}
	for _, program := range filesInside(roots, t.programs) {
		w.namedFile(program, programFile)
	}
	for _, argument := range filesInside(roots, t.arguments) {
		isOutput := w.files[argument] == nil || before[argument] != nil && before[argument].role == outputFile
		if isOutput && w.mayCount(argument) {
			w.folder(filepath.Dir(argument), rules{})
			w.namedFile(argument, outputFile)
		}
	}
	t.times = [2]time.Duration{time.Since(start), t.times[0]}
	t.warnIfSlow(roots, w.files)
	return w.files
}

// walkTime returns the shorter time of the last two walks, so that one stall of the machine does not count.
func (t *tree) walkTime() time.Duration { return min(t.times[0], t.times[1]) }

func (t *tree) warnIfSlow(roots []string, files snapshot) {
	if t.warned || t.walkTime() < slowWalk || len(files) == 0 {
		return
	}
	t.warned = true
	t.log.Warn("looking for changes delays each call", "by", t.walkTime().Round(time.Millisecond), "files", len(files),
		"largest", largestFolder(roots, files), "hint", "--watch only the source, or add what is not source to .gitignore")
}

// largestFolder returns the folder with the most files, of the roots and the folders right inside them.
func largestFolder(roots []string, files snapshot) string {
	counts := map[string]int{}
	for path := range files {
		folder := filepath.Dir(path)
		for isInside(roots, filepath.Dir(folder)) {
			folder = filepath.Dir(folder)
		}
		counts[folder]++
	}
	return slices.MaxFunc(slices.Sorted(maps.Keys(counts)), func(a, b string) int { return counts[a] - counts[b] })
}

// resolve returns a full path with no links in it, also for a file that is yet to be made.
func resolve(path string) string {
	path, _ = filepath.Abs(path) // Abs fails only with no working directory
	if real, err := filepath.EvalSymlinks(path); err == nil {
		return real
	}
	if folder, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
		return filepath.Join(folder, filepath.Base(path))
	}
	return path
}

// filesInside returns those of words that name a file inside one of the roots.
func filesInside(roots, words []string) (paths []string) {
	for _, word := range words {
		if info, err := os.Stat(word); err == nil && info.Mode().IsRegular() {
			paths = append(paths, resolve(word))
		}
	}
	return slices.DeleteFunc(paths, func(path string) bool { return !isInside(roots, path) })
}

func isInside(folders []string, path string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(path, folder+separator) })
}

// A walk takes one snapshot. It skips whatever cannot be read, or vanishes under it.
type walk struct {
	own    []string
	before snapshot
	files  snapshot
	budget int64 // the bytes that it may still read
}

func (w *walk) root(path string, ignore rules) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		w.folder(path, ignore)
	} else {
		w.namedFile(path, watchedFile)
	}
}

// namedFile adds a file that the command line names, and that no rule can therefore ignore.
func (w *walk) namedFile(path string, role role) {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return
	}
	named := w.examine(path, info)
	if named.role < role {
		named = new(*named)
		named.role = role
	}
	if listed := w.files[path]; listed == nil || listed.role < role {
		w.files[path] = named
	}
}

func (w *walk) folder(path string, ignore rules) {
	entries := list(path)
	prefix := strings.TrimSuffix(path, separator) + separator
	if i := slices.IndexFunc(entries, func(entry fs.FileInfo) bool { return entry.Name() == gitignoreFile }); i >= 0 {
		ignore.read(path)
		ignore.changed = ignore.changed || !w.before[prefix+gitignoreFile].looksLike(entries[i])
	}
	for _, entry := range entries {
		inner := prefix + entry.Name()
		switch {
		case !entry.IsDir():
			w.file(inner, entry, ignore)
		case !isIgnoredFolder(entry.Name()) && !ignore.matchFolder(inner):
			w.folder(inner, ignore)
		}
	}
}

// list returns what it can of a folder's entries. Readdir asks for each by its name in the open folder,
// which is faster than by its whole path, as os.ReadDir does.
func list(path string) (entries []fs.FileInfo) {
	folder, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // the flag saves Go four system calls
	if err != nil {
		return nil
	}
	defer folder.Close()
	for range maxBadEntries {
		more, err := folder.Readdir(-1) // Readdir stops at a bad entry, such as a dead mount; the next call goes on
		entries = append(entries, more...)
		if err == nil {
			break
		}
	}
	return entries
}

func (w *walk) file(path string, info fs.FileInfo, ignore rules) {
	var err error
	if info.Mode()&fs.ModeSymlink != 0 {
		info, err = os.Stat(path)
	}
	if err != nil || !info.Mode().IsRegular() || w.files[path] != nil {
		return
	}
	// Matching patterns would be most of a walk's work, so it is left until a file or a pattern changes.
	switch known := w.before[path]; {
	case known.looksLike(info) && !known.racy && !ignore.changed:
		w.files[path] = known
	case w.mayCount(path) && !ignore.matchFile(path):
		w.files[path] = w.examine(path, info)
	}
}

// mayCount is false for the files that are no source, whatever git says.
func (w *walk) mayCount(path string) bool {
	isOwn := slices.ContainsFunc(w.own, func(own string) bool { return belongsTo(path, own) })
	return !isOwn && !isIgnoredFile(filepath.Base(path))
}

// examine returns what a file is like. It reads the content if that may be new, and the budget allows.
func (w *walk) examine(path string, info fs.FileInfo) *file {
	known := w.before[path]
	looksSame := known.looksLike(info)
	cost := max(info.Size(), leastReadCost)
	switch {
	case looksSame && (!known.racy || cost > w.budget):
		return known
	case cost > w.budget:
		return &file{info: info}
	}
	w.budget -= cost
	return readFile(path, info)
}
