package check

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"unicode"

	"mcp-bridge/bridge/child"
	"mcp-bridge/internal/cli/clientconfig"
	"mcp-bridge/internal/terminal"
)

// checkCommand looks for the folder and the program just as serve would.
func (e entry) checkCommand() {
	dir, command := e.launch.Dir, e.launch.Argv[0]
	if clientconfig.HoldsVariable(dir) || clientconfig.HoldsVariable(command) {
		return // the unexpanded variable has been reported already
	}
	if info, err := os.Stat(dir); dir != "" && (err != nil || !info.IsDir()) {
		e.add(errorIf(e.launch.DirKnown), "missing-path", e.Dir, fmt.Sprintf("there is no folder %q", dir), `create it, or correct "cwd"`)
		return
	}
	found := e.find(command)
	program := command
	if end := strings.IndexFunc(command, unicode.IsSpace); end >= 0 {
		program = command[:end]
	}
	hasArgs := program != command
	bare := filepath.Base(program) == program
	switch {
	case found != "":
		e.checkShortPath(command, found)
	case strings.TrimSpace(command) != command:
		e.add(Error, "command-not-found", e.Command, `"command" begins or ends with white space`, "remove it")
	case bare && strings.Contains(program, "="):
		e.add(errorIf(e.launch.NoShell), "unsplit-arguments", e.Command, `"command" begins with a variable, and no shell is there to set it`,
			fmt.Sprintf("move the variable to %q, and give each argument its own string", e.file.Client.KeyFor(clientconfig.Env)))
	case hasArgs && (bare || e.find(program) != ""):
		e.add(errorIf(e.launch.NoShell), "unsplit-arguments", e.Command, `"command" holds arguments too`,
			fmt.Sprintf("write %q, and give each argument its own string", Redact(program)))
	case bare:
		e.add(Error, "command-not-found", e.Command, fmt.Sprintf("%q is not on the PATH", Redact(command)), "install it, or give its full path")
	default:
		if hasArgs {
			program += " …" // the rest of a path, or arguments that may be secret
		}
		e.add(errorIf(e.isPlaceKnown()), "command-not-found", e.Command, fmt.Sprintf("there is no program at %q", Redact(program)),
			"give the full path of an executable file, with no "+terminal.HomeShorthand)
	}
}

// isPlaceKnown reports whether the client would look for the program at the path where we did.
func (e entry) isPlaceKnown() bool {
	written := e.Command.Text
	if strings.HasPrefix(written, "~") || strings.HasPrefix(written, "$HOME") {
		return e.launch.NoShell
	}
	return e.launch.DirKnown || filepath.IsAbs(written) || clientconfig.HoldsVariable(written)
}

// find returns the program that the client would start, or "".
func (e entry) find(command string) string {
	found, _ := child.Command{Args: []string{command}, Env: e.launch.Env, Dir: e.launch.Dir}.Find() // the error's hints suit a command line, not a config file
	return found
}

func (e entry) checkShortPath(command, found string) {
	usual := slices.Contains([]string{"/bin", "/usr/bin", "/usr/local/bin"}, filepath.Dir(found))
	hasOwnPath := slices.ContainsFunc(e.Env, func(v clientconfig.Value) bool { return v.Name == "PATH" })
	if e.file.Client.ShortPath && runtime.GOOS != "windows" && filepath.Base(command) == command && !usual && !hasOwnPath {
		e.add(Note, "short-path", e.Command, fmt.Sprintf("a desktop application may have a shorter PATH than this shell, and miss %q", command),
			fmt.Sprintf("write %q", found))
	}
}

var (
	flagWithValue = lazy(`^--?[A-Za-z][\w-]*\p{Zs}+\S`)
	wordWithMore  = lazy(`^@?[\w-][\w@/.-]*\p{Zs}+\S`)
)

// checkArgs finds words that were meant as several arguments.
func (e entry) checkArgs() {
	if e.isOwn() {
		return // checkOwnEntry runs our real parser on them
	}
	launcher := slices.Contains([]string{"npx", "bunx", "pnpm", "uvx", "uv", "docker"}, programName(e.Command.Text))
	previous := ""
	for i, arg := range e.Args {
		if flagWithValue().MatchString(arg.Text) || launcher && wordWithMore().MatchString(arg.Text) {
			mayBeValue := strings.HasPrefix(previous, "-") && previous != "-y"
			e.add(errorIf(e.launch.NoShell && !mayBeValue), "unsplit-arguments", arg, fmt.Sprintf("argument %d seems to be several, joined by spaces", i+1),
				`give each its own string: ["--port", "3000"]`)
		}
		// Only the first word after a launcher is known to hold no space.
		launcher = launcher && arg.Text == "-y"
		previous = arg.Text
	}
}

// programName strips the folder, version and extension from a command, package or image.
func programName(s string) string {
	s = s[strings.LastIndexAny(s, `/\`)+1:]
	if i := strings.IndexAny(s, "@:.=<>["); i >= 0 {
		s = s[:i]
	}
	return s
}
