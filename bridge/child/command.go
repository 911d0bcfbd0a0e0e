// Package child runs a stdio server as a process tree, and talks to it.
//
// Start with [Pool], whose Dial hands out processes. tree_*.go hold what differs
// between operating systems: starting a tree, and ending all of it.
package child

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"
	"unicode"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/terminal"
	"mcp-bridge/internal/trace"
)

// A Command says how to run a server.
type Command struct {
	Args       []string      // the program, then its arguments
	Env        []string      // the whole environment; of a repeated name the last counts
	Dir        string        // empty is the bridge's own
	Grace      time.Duration // after stdin is closed, and again after SIGTERM
	MaxMessage int
	Stderr     io.Writer // the server inherits a file directly; any other writer must not block
	Stray      io.Writer // gets each line of stdout that is no message
	Log        *slog.Logger
	Trace      *trace.File     // optional
	Name       string          // the server's name in a config file, or ""; it begins each line of stderr
	Load       *bridge.Load    // paces the reading of large responses
	Abort      context.Context // once it ends, the tree is killed with no grace
	Signals    *Signals        // optional

	QuoteStderr bool // put the end of its stderr and stray lines in the error of a server that does not start
}

// Find returns the program's absolute path, or says why the command cannot start.
func (c Command) Find() (string, error) {
	name := c.Args[0]
	if c.Dir != "" {
		if info, err := os.Stat(c.Dir); err != nil || !info.IsDir() {
			return "", framing.Failf("start %s: the directory %s does not exist", terminal.Quote(c.Program()), terminal.Quote(c.Dir)).
				WithHint("create it, or correct --dir")
		}
	}
	path, _ := c.path()
	bare := filepath.Base(name) == name
	candidates := []string{name}
	if bare {
		candidates = onPath(path, name)
	} else if !filepath.IsAbs(name) && c.Dir != "" {
		candidates = []string{c.Dir + string(filepath.Separator) + name, name}
	}
	var cause error
	for _, candidate := range candidates {
		found, err := exec.LookPath(candidate) // LookPath tries the extensions in PATHEXT
		if err == nil {
			return filepath.Abs(found)
		}
		cause = err
	}
	shown := c.Program()
	hint := `desktop clients start commands with a short PATH; give the full path, as "` + terminal.Which + " " + shown + `" prints it`
	switch {
	case shown != name:
		hint = "if that is a command with its arguments, give them as separate words, without quotes around the whole"
	case !bare:
		hint = "check the path, and that the file is executable; a script may need its interpreter in front"
	}
	if bare {
		return "", framing.Failf("start %s: not found in PATH (%s)", terminal.Quote(shown), path).WithHint("%s", hint)
	}
	return "", framing.Failf("start %s: %w", terminal.Quote(shown), innermost(cause)).WithHint("%s", hint)
}

// Program returns the program's name in a form that is safe to print. People put a whole command line there,
// keys included, so the name is cut at the first blank or "=" that is not part of an existing path.
func (c Command) Program() string {
	name := c.Args[0]
	existing := name
	for existing != "" {
		if _, err := os.Stat(existing); err == nil {
			break
		}
		existing = existing[:max(0, strings.LastIndexAny(existing, `/\`))]
	}
	end := strings.IndexFunc(name[len(existing):], func(r rune) bool { return unicode.IsSpace(r) || r == '=' })
	if end < 0 {
		return name
	}
	return name[:len(existing)+end] + " …"
}

// innermost drops the layers of an error that repeat the name.
func innermost(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

// onPath returns the places to look for name. path is the server's own PATH, which --env may have set.
// Relative entries are left out, as os/exec leaves them out.
func onPath(path, name string) (candidates []string) {
	for _, dir := range filepath.SplitList(path) {
		if filepath.IsAbs(dir) {
			candidates = append(candidates, filepath.Join(dir, name))
		}
	}
	return candidates
}

// path returns where the program is looked for: the PATH in Env if that has one, or else our own.
func (c Command) path() (path string, isSet bool) {
	path = os.Getenv("PATH")
	for _, variable := range c.Env {
		name, value, _ := strings.Cut(variable, "=")
		if name == "PATH" || runtime.GOOS == "windows" && strings.EqualFold(name, "PATH") {
			path, isSet = value, true
		}
	}
	return path, isSet
}

// environment returns Env with the program's folder last on its PATH. A script such as npx needs
// the interpreter that is installed beside it, and a desktop's short PATH has neither.
func (c Command) environment(program string) []string {
	const separator = string(filepath.ListSeparator)
	env := append([]string{}, c.Env...) // a nil one would mean the bridge's own
	path, isSet := c.path()
	folder := filepath.Dir(program)
	if !isSet || strings.Contains(folder, separator) || slices.Contains(filepath.SplitList(path), folder) {
		return env
	}
	if path != "" {
		path += separator
	}
	return append(env, "PATH="+path+folder)
}
