package clientconfig

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"mcp-bridge/internal/glob"
)

// Options are what a command line adds to a file.
type Options struct {
	Dir       string   // --dir: where a server runs by default, and the project of a file that has none
	Inherited []string // the most that a server may inherit, as NAME=VALUE
	Env       []string // --env and --env-file; an entry's own variables win
	FromFiles []string // --env-file; an entry may refer to these as it does to our own variables

	// StandIn, if set, takes the place of each variable that has no value here.
	StandIn string
}

// A Launch is an entry as its client would run or reach it.
type Launch struct {
	Argv     []string
	Env      []string // the whole environment
	Dir      string   // empty is our own
	DirKnown bool     // the client is known to choose the same Dir
	// NoShell says that the client is known to take the command as one word, whatever is in it.
	NoShell bool

	Allow, Deny []glob.Glob // as --allow-tool and --deny-tool

	URL     string
	Headers map[string]string

	Faults []*Fault
}

// Err returns the first fault that keeps serve from running the entry, or nil.
func (l Launch) Err() error {
	for _, fault := range l.Faults {
		if fault.Weight != Doubtful {
			return fault
		}
	}
	return nil
}

// A resolver works out one Launch.
type resolver struct {
	Launch
	entry   *Entry
	client  *Client
	options Options
	project string // what ${workspaceFolder} stands for; "" if there is none
	base    string // where a relative cwd or envFile begins; "" is our own folder
}

// Resolve works out how the client would run or reach the entry. It reads the files that the entry
// names, and runs nothing.
func (e *Entry) Resolve(options Options) Launch {
	r := &resolver{entry: e, client: e.file.Client, options: options}
	r.Faults = slices.Clone(e.faults)
	r.findProject()
	r.checkForwarded()
	if e.IsLocal() {
		r.resolveDir()
		r.resolveCommand()
		r.resolveEnv()
	} else {
		r.resolveRemote()
	}
	r.resolveTools()
	return r.Launch
}

func (r *resolver) fault(weight Weight, code string, path []string, cause, fix string) {
	r.Faults = append(r.Faults, r.entry.file.newFault(weight, code, path, cause, fix))
}

// resolvePath makes path absolute, from the folder base or else from our own. It leaves "" empty.
func resolvePath(base, path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	abs, err := filepath.Abs(filepath.Join(base, path))
	if err != nil {
		return path // our own folder is gone, and whoever uses the path will say so
	}
	return abs
}

// findProject sets r.project and r.base. For a file of no known client, the project is the file's
// folder, unless that is the home folder.
func (r *resolver) findProject() {
	r.project = resolvePath("", cmp.Or(r.entry.Project, r.options.Dir))
	r.base = r.project
	if r.entry.file.Guessed {
		r.base = filepath.Dir(r.entry.file.abs)
	}
	if !sameFile(r.base, home()) {
		r.project = r.base
	}
	if r.client.cwdFromFile {
		r.base = filepath.Dir(r.entry.file.abs)
	}
}

func (r *resolver) resolveDir() {
	e := r.entry
	written := r.expandPath(e.Dir)
	if r.client.cwdFromFile {
		written = resolvePath(r.base, cmp.Or(untilde(written), r.client.defaultCwd))
	}
	r.Dir = cmp.Or(resolvePath(r.base, written), resolvePath("", cmp.Or(r.options.Dir, e.Project)))
	r.DirKnown = filepath.IsAbs(written) || r.options.Dir != "" || e.Project != "" && r.client.runsInProject
}

// resolveCommand sets Argv. A relative command is resolved from the server's folder, so that a program
// in our own folder is never run in its place.
func (r *resolver) resolveCommand() {
	program := r.expandPath(r.entry.Command)
	if r.Dir != "" && filepath.Base(program) != program && isOnePath(program) {
		program = resolvePath(r.Dir, program)
	}
	r.Argv, r.NoShell = []string{program}, r.client.checksShape && !r.entry.file.Guessed
	for _, arg := range r.entry.Args {
		r.Argv = append(r.Argv, r.expandPath(arg))
	}
}

// isOnePath tells "bin/my server" from "npx @scope/server", which is a mistake to be reported as written.
func isOnePath(command string) bool {
	first, _, _ := strings.Cut(command, " ")
	return filepath.Base(first) != first && !strings.HasPrefix(first, "~") && !strings.HasPrefix(first, "$")
}

func (r *resolver) resolveRemote() {
	r.URL, r.Headers = r.expand(r.entry.URL), map[string]string{}
	for _, header := range r.entry.Headers {
		r.Headers[header.Name] = r.expand(header)
	}
	for _, header := range r.entry.NamedHeaders {
		r.Headers[header.Name] = os.Expand(header.Text, r.getenv)
	}
}
