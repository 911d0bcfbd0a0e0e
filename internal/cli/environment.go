package cli

import (
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"mcp-bridge/framing"
	"mcp-bridge/internal/cli/envfile"
	"mcp-bridge/internal/terminal"
)

const variablesHeading = "Variables and keys"

// An environment is where a command line gets its variables and finds its files. It is this
// process's own, except when check reads the command line of a config entry.
type environment struct {
	variables []string // as NAME=VALUE; the last of a name counts
	fromFiles []string // those of --env-file, which win
	dir       string   // "" is this process's folder
}

func envFileFlag(files *[]string) cli.Flag {
	return repeatable(appendTo(files), cli.GenericFlag{Name: "env-file", Category: variablesHeading,
		Usage: "take variables from the .env `FILE`, for a local server or for ${VAR}"})
}

// readFiles adds the variables of each --env-file.
func (e *environment) readFiles(files []string) error {
	for _, file := range files {
		text, err := envfile.ReadSmall(e.path(file))
		if err != nil {
			return framing.Failf("--env-file: %w", err).
				WithHint("give the full path, with no %s, since clients start commands in any folder and with no shell", terminal.HomeShorthand)
		}
		variables, err := envfile.Parse(text)
		if err != nil {
			return framing.Failf("--env-file %s: %w", terminal.Escape(file), err).
				WithHint("write each variable as NAME=VALUE, or as NAME='VALUE' if it holds quotes or line breaks; a comment begins with #")
		}
		e.fromFiles = append(e.fromFiles, variables...)
	}
	return nil
}

// get returns "" for a variable that is not set.
func (e environment) get(name string) string {
	value, _ := e.lookup(name)
	return value
}

func (e environment) lookup(name string) (value string, isSet bool) {
	for _, variable := range slices.Backward(slices.Concat(e.variables, e.fromFiles)) {
		key, value, _ := strings.Cut(variable, "=")
		if variableKey(key) == variableKey(name) {
			return value, true
		}
	}
	return "", false
}

// isFromFile reports whether an --env-file sets the variable.
func (e environment) isFromFile(name string) bool {
	_, isSet := environment{variables: e.fromFiles}.lookup(name)
	return isSet
}

func nameOf(variable string) string {
	name, _, _ := strings.Cut(variable, "=")
	return name
}

// variableKey is the same for two names that the system takes for one.
func variableKey(name string) string {
	if runtime.GOOS == "windows" {
		return strings.ToUpper(name)
	}
	return name
}

// lastOfEachName leaves out the variables that a later one replaces.
func lastOfEachName(variables []string) (kept []string) {
	seen := map[string]bool{}
	for _, variable := range slices.Backward(variables) {
		key := variableKey(nameOf(variable))
		if key == "" || !seen[key] { // Windows keeps each drive's folder as "=C:"
			kept = append(kept, variable)
		}
		seen[key] = true
	}
	slices.Reverse(kept)
	return kept
}

// path returns the name by which this process can open a file that the command line names.
func (e environment) path(file string) string {
	fromRoot := strings.HasPrefix(filepath.ToSlash(file), "/") // on Windows, IsAbs also wants a drive
	if e.dir == "" || fromRoot || filepath.IsAbs(file) {
		return file
	}
	return filepath.Join(e.dir, file)
}
