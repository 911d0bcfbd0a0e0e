package cli

import (
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// An environment is where a command line gets its variables and finds its files. It is this
// process's own, except when check reads the command line of a config entry.
type environment struct {
	variables []string // as NAME=VALUE; the last of a name counts
	dir       string   // "" is this process's folder
}

// get returns "" for a variable that is not set.
func (e environment) get(name string) string {
	for _, variable := range slices.Backward(e.variables) {
		key, value, _ := strings.Cut(variable, "=")
		if key == name || runtime.GOOS == "windows" && strings.EqualFold(key, name) {
			return value
		}
	}
	return ""
}

// path returns the name by which this process can open a file that the command line names.
func (e environment) path(file string) string {
	fromRoot := strings.HasPrefix(filepath.ToSlash(file), "/") // on Windows, IsAbs also wants a drive
	if e.dir == "" || fromRoot || filepath.IsAbs(file) {
		return file
	}
	return filepath.Join(e.dir, file)
}
