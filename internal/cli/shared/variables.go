package shared

import (
	"path/filepath"
	"slices"
	"strings"
)

// Compared returns the variables that tell this entry from another, in a form that is the same in each window.
func (e Entry) Compared() []string {
	var variables []string
	for _, variable := range e.environment() {
		name, value, _ := strings.Cut(variable, "=")
		switch strings.ToUpper(name) {
		case "FNM_MULTISHELL_PATH", "DIRENV_DIFF": // each holds a shell's link, which PATH has too
		case "PATH":
			variables = append(variables, name+"="+resolveShellLinks(value))
		default:
			variables = append(variables, variable)
		}
	}
	return variables
}

// resolveShellLinks undoes what fnm does to PATH. Each shell, also one inside another, puts a link
// of its own in front, which leads to a version of Node.
func resolveShellLinks(path string) string {
	var folders []string
	for _, folder := range filepath.SplitList(path) {
		if strings.Contains(folder, "fnm_multishells") {
			folder, _ = filepath.EvalSymlinks(folder) // a dead link finds no program
		}
		if folder != "" && !slices.Contains(folders, folder) {
			folders = append(folders, folder)
		}
	}
	return strings.Join(folders, string(filepath.ListSeparator))
}
