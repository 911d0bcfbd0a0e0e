package watch

import (
	"path/filepath"
	"slices"
	"strings"
)

// ignoredFiles are the temporary files of editors and desktops, and the logs and databases of servers.
// A temporary file that is gone when its save has settled needs no pattern.
var ignoredFiles = []string{
	"*~", ".*.sw?", "#*#", ".#*", "*.tmp", "*.kate-swp", "*.crswap", ".DS_Store",
	"*.log", "*.pid", "*.pyc", "*.db", "*.sqlite", "*.sqlite3", "*-wal", "*-shm", "*-journal",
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

// belongsTo reports whether path is own, its lock, or its copy for one server, as in pins.NAME.json.
func belongsTo(path, own string) bool {
	extension := filepath.Ext(own)
	isCopy := filepath.Ext(path) == extension && strings.HasPrefix(path, strings.TrimSuffix(own, extension)+".")
	return path == own || path == own+".lock" || isCopy
}
