package check

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"mcp-bridge/internal/cli/clientconfig"
)

// A serverCommand is the command that runs an entry's server. In an entry that runs connect, it is
// what follows the "--".
type serverCommand struct {
	program string // as programName gives it
	args    []argument
	dir     string // where relative paths begin; "" if that is not known
}

type argument struct {
	text    string // with its variables filled in
	written clientconfig.Value
	number  int // its position among the entry's arguments, from 1
}

func (e entry) serverCommand() serverCommand {
	c := serverCommand{program: e.launch.Argv[0]}
	if e.launch.DirKnown {
		c.dir = e.launch.Dir
	}
	for i, written := range e.Args {
		c.args = append(c.args, argument{e.launch.Argv[i+1], written, i + 1})
	}
	if e.isOwn() {
		dashes := slices.Index(e.launch.Argv[1:], "--")
		if dashes < 0 || dashes == len(c.args)-1 {
			return serverCommand{}
		}
		if slices.ContainsFunc(c.args[:dashes], func(arg argument) bool { return strings.HasPrefix(arg.text, "--dir") }) {
			c.dir = ""
		}
		c.program, c.args = c.args[dashes+1].text, c.args[dashes+2:]
	}
	if runtime.GOOS != "windows" && strings.HasSuffix(c.program, ".exe") {
		return serverCommand{} // under WSL, a program of Windows has paths of its own
	}
	c.program = strings.ToLower(programName(c.program))
	return c
}

var (
	// runsElsewhere matches the programs whose arguments are paths on another machine or in a container.
	runsElsewhere = lazy(`^(docker|docker-compose|podman|nerdctl|container|kubectl|ssh|wsl|flatpak|distrobox|toolbox|ddev|lando|vagrant|limactl|orb|devcontainer)$`)
	interpreter   = lazy(`^(node|bun|deno|tsx|ts-node|python\d*|py|ruby|php|dotnet|sh|bash)$`)
	scriptFile    = lazy(`\.([cm]?[jt]s|py|rb|php|sh|ps1|jar|dll|csproj)$`)
	projectFlag   = lazy(`^(--project|--directory|--prefix|--cwd|--manifest-path|-C)$`)
	windowsDrive  = lazy(`^[A-Za-z]:[\\/]`)
	// someonesFolder matches a home folder, or what instructions write in its place.
	someonesFolder = lazy(`(?i)^([a-z]:)?[\\/]((users|home)[\\/][^\\/]+|(absolute[\\/])?path[\\/]to\b)`)
)

// checkPaths finds arguments that name what is not on this machine, as in an entry copied from
// someone else. Most paths are left alone, since a server may be about to create them.
func (e entry) checkPaths(c serverCommand) {
	if runsElsewhere().MatchString(c.program) {
		return
	}
	previous := ""
	for i, arg := range c.args {
		flag, path := previous, arg.text
		if name, value, joined := strings.Cut(arg.text, "="); joined && strings.HasPrefix(name, "-") {
			flag, path = name, value
		}
		previous = arg.text
		isRun := i == 0 && interpreter().MatchString(c.program) && scriptFile().MatchString(path) && !strings.HasPrefix(arg.text, "-")
		if isRun && c.dir != "" && !isFullPath(path) {
			path = filepath.Join(c.dir, path)
		}
		if !isFullPath(path) || clientconfig.HoldsVariable(path) || strings.Contains(path, "://") {
			continue
		}
		mustExist := someonesFolder().FindString(path)
		if scriptFile().MatchString(path) || projectFlag().MatchString(flag) {
			mustExist = path
		}
		if _, err := os.Stat(mustExist); mustExist != "" && os.IsNotExist(err) {
			e.add(errorIf(isRun && !e.file.Guessed), "missing-path", arg.written, fmt.Sprintf("argument %d is a path that does not exist on this machine", arg.number),
				"write the path that it has here; if it is the output of a build, build it")
		}
	}
}

// isFullPath reports whether path is absolute, on this system or on another.
func isFullPath(path string) bool {
	return filepath.IsAbs(path) || strings.HasPrefix(path, "/") || windowsDrive().MatchString(path)
}
