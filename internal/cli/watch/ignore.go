package watch

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/git-pkgs/gitignore"
)

const gitignoreFile = ".gitignore"

// ignoredFiles are the temporary files of editors and desktops, and the logs and databases of servers.
// A temporary file that is gone when its save has settled needs no pattern.
var ignoredFiles = []string{
	"*~", ".*.sw?", "#*#", ".#*", "*.tmp", "*.kate-swp", "*.crswap", ".DS_Store",
	"*.log", "*.pid", "*.pyc", "*.db", "*.sqlite", "*.sqlite3", "*-wal", "*-shm", "*-journal",
	"*.record", // of --lazy, if the state folder is in the watched one
}

var sourceFiles = strings.Fields(".go .js .mjs .cjs .jsx .ts .mts .cts .tsx .py .rb .rs .java .kt .cs .php .swift .c .cc .cpp .h .sh .lua .ex .exs")

func isIgnoredFolder(name string) bool {
	return strings.HasPrefix(name, ".") || name == "node_modules" || name == "__pycache__"
}

func isIgnoredFile(name string) bool {
	return slices.ContainsFunc(ignoredFiles, func(pattern string) bool {
		matched, _ := filepath.Match(pattern, name)
		return matched
	})
}

// isHandWritten reports whether a file is source code whose first lines do not say otherwise.
func isHandWritten(path string, head []byte) bool {
	return slices.Contains(sourceFiles, filepath.Ext(path)) && !strings.Contains(strings.ToLower(string(head)), "generated")
}

// belongsTo reports whether path is the bridge's own file own, that file's lock, or its copy for one
// server, as in pins.NAME.json.
func belongsTo(path, own string) bool {
	extension := filepath.Ext(own)
	isCopy := filepath.Ext(path) == extension && strings.HasPrefix(path, strings.TrimSuffix(own, extension)+".")
	return path == own || path == own+".lock" || isCopy
}

// rules are the patterns of the .gitignore files that a walk has met. The zero value reads none.
type rules struct {
	top      string // the folder that the patterns' paths start from
	patterns *gitignore.Matcher
	changed  bool // since the last walk
}

func newRules(top string) rules { return rules{top: top, patterns: gitignore.New("")} }

// rulesAbove returns the rules that root inherits from the folders above it in its repository. If those
// ignore everything in root, as in "--watch dist", the user has overruled them, and they are dropped.
func rulesAbove(root string) rules {
	var above []string
	for folder := root; !exists(filepath.Join(folder, ".git")); {
		if folder == filepath.Dir(folder) {
			return newRules(root)
		}
		folder = filepath.Dir(folder)
		above = append(above, folder)
	}
	if len(above) == 0 {
		return newRules(root)
	}
	r := newRules(above[len(above)-1])
	for _, folder := range slices.Backward(above) {
		r.read(folder)
	}
	if r.matchFile(filepath.Join(root, "any")) {
		return newRules(root)
	}
	return r
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// read adds the patterns of folder's .gitignore. As in git, that has to be a plain file.
func (r rules) read(folder string) {
	if r.patterns == nil {
		return
	}
	path := filepath.Join(folder, gitignoreFile)
	if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() {
		r.patterns.AddFromFile(path, r.relative(folder))
	}
}

func (r rules) matchFolder(path string) bool {
	return r.patterns != nil && r.patterns.MatchPath(r.relative(path), true)
}

// matchFile reports whether the rules ignore a file. A .env file is never ignored: git ignores it for
// its secrets, but a server reads it at its start.
func (r rules) matchFile(path string) bool {
	return r.patterns != nil && !strings.HasPrefix(filepath.Base(path), ".env") && r.patterns.MatchPath(r.relative(path), false)
}

func (r rules) relative(path string) string {
	return strings.TrimPrefix(filepath.ToSlash(strings.TrimPrefix(path, r.top)), "/")
}
