package check

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"mcp-bridge/bridge/child"
	"mcp-bridge/internal/clientconfig"
)

// path expands a path of the entry, and reports whether it could.
func (e entry) path(written string) (string, bool) {
	path, gaps := e.file.Expand(written)
	return path, written != "" && len(gaps) == 0
}

func (e entry) checkCommand() {
	if e.Type != "" && e.Type != "stdio" {
		e.add(Error, "entry", fmt.Sprintf(`the type %q does not go with a "command"`, e.Type), `write "type": "stdio"`, "type")
	}
	dir, ok := e.path(e.Dir)
	if info, err := os.Stat(e.file.Abs(dir)); err != nil || !info.IsDir() {
		if ok {
			e.add(Error, "missing-path", fmt.Sprintf("there is no folder %q", e.file.Abs(dir)), `create it, or correct "cwd"`, "cwd")
		}
		dir = ""
	}
	if envFile, ok := e.path(e.EnvFile); ok {
		if _, err := os.Stat(e.file.Abs(envFile)); err != nil {
			e.add(Warning, "missing-path", fmt.Sprintf("there is no file %q", e.file.Abs(envFile)), `create it, or correct "envFile"`, "envFile")
		}
	}
	command, ok := e.path(e.Command)
	if !ok {
		return
	}
	found := e.find(command, dir)
	program, _, hasArgs := strings.Cut(command, " ")
	switch bare := filepath.Base(program) == program; {
	case found != "":
		if bare && e.file.Client == clientconfig.ClaudeDesktop && !slices.Contains([]string{"/bin", "/usr/bin", "/usr/local/bin"}, filepath.Dir(found)) {
			e.add(Note, "short-path", fmt.Sprintf("a desktop application may have a shorter PATH than this shell, and miss %q", command), fmt.Sprintf("write %q", found), "command")
		}
	case strings.TrimSpace(command) != command:
		e.add(Error, "command-not-found", `"command" begins or ends with white space`, "remove it", "command")
	case hasArgs && (bare || e.find(program, dir) != ""):
		e.add(Error, "unsplit-arguments", `"command" holds arguments too`, fmt.Sprintf(`write %q, and give each argument its own string in "args"`, Redact(program)), "command")
	case bare:
		e.add(Error, "command-not-found", fmt.Sprintf("%q is not on the PATH", Redact(command)), "install it, or give its full path", "command")
	default:
		if hasArgs {
			program += " …" // the rest of a path, or arguments that may be secret
		}
		e.add(Error, "command-not-found", fmt.Sprintf("there is no program at %q", Redact(program)), "give the full path of an executable file, with no ~ or $HOME", "command")
	}
}

// find returns the program that the client would start, or "".
func (e entry) find(command, dir string) string {
	search := child.Command{Args: []string{command}, Dir: e.file.Abs(dir)}
	if path, ok := e.path(e.Env["PATH"]); ok {
		search.Env = []string{"PATH=" + path}
	}
	found, _ := search.Find() // its hints are for the command line
	return found
}

var (
	flagWithValue = lazy(`^--?[A-Za-z][\w-]*\p{Zs}+\S`)
	wordWithMore  = lazy(`^@?[\w-][\w@/.-]*\p{Zs}+\S`)
)

// checkArgs finds words that were meant as several arguments. No shell will split them.
func (e entry) checkArgs() {
	launcher := slices.Contains([]string{"npx", "bunx", "pnpm", "uvx", "uv", "docker", "mcp-bridge"}, programName(e.Command))
	previous := ""
	for i, arg := range e.Args {
		if flagWithValue().MatchString(arg) || launcher && wordWithMore().MatchString(arg) {
			severity := Error
			if strings.HasPrefix(previous, "-") && previous != "-y" {
				severity = Warning // it may be that flag's value
			}
			e.add(severity, "unsplit-arguments", fmt.Sprintf("argument %d seems to be several, joined by spaces", i+1),
				`give each its own string: ["--port", "3000"]`, "args", strconv.Itoa(i))
		}
		// Only the first word after a launcher is known to hold no space.
		launcher = launcher && arg == "-y"
		previous = arg
	}
}

// programName strips the folder, version and extension from a command, package or image.
func programName(s string) string {
	s = s[strings.LastIndexAny(s, `/\`)+1:]
	if i := strings.IndexAny(s, "@:."); i >= 0 {
		s = s[:i]
	}
	return s
}
