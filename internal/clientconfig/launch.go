package clientconfig

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A Gap is a variable that [File.Expand] left as it was written.
type Gap struct {
	Kind GapKind
	Name string // of the environment variable, the input, or whatever else stood in the braces
}

// A GapKind says why a variable was not expanded.
type GapKind int

// The kinds of gap.
const (
	Unset    GapKind = iota // the environment has no such variable
	Foreign                 // the client does not know this syntax, and passes it on as text
	Input                   // ${input:ID}: the editor asks the user
	Internal                // only the editor knows the value, as for ${config:NAME}
)

// Expand replaces the variables in s as the file's client would, from this process's environment.
func (f *File) Expand(s string) (string, []Gap) {
	var gaps []Gap
	variable := regexp.MustCompile(`\$\{[^{}]+\}`)
	return variable.ReplaceAllStringFunc(s, func(written string) string {
		value, gap := f.lookup(written[2 : len(written)-1])
		if gap != nil {
			gaps = append(gaps, *gap)
			return written
		}
		return value
	}), gaps
}

func (f *File) lookup(inner string) (string, *Gap) {
	home, _ := os.UserHomeDir()
	predefined := map[string]string{
		"userHome": home, "workspaceFolder": f.folder, "workspaceFolderBasename": filepath.Base(f.folder),
		"pathSeparator": string(filepath.Separator), "/": string(filepath.Separator),
	}
	name, fallback, hasFallback := strings.Cut(inner, ":-")
	prefix, rest, hasPrefix := strings.Cut(name, ":")
	value, isPredefined := predefined[name]
	if hasPrefix && prefix == "env" {
		name = rest
	}
	switch editorSyntax := hasPrefix || isPredefined; {
	case editorSyntax && !f.Client.EditorVariables, !editorSyntax && !f.Client.ShellVariables:
		return "", &Gap{Foreign, name}
	case isPredefined:
		return value, nil
	case hasPrefix && prefix == "input":
		return "", &Gap{Input, rest}
	case hasPrefix && prefix != "env":
		return "", &Gap{Internal, name}
	}
	if value, ok := os.LookupEnv(name); ok {
		return value, nil
	}
	if hasFallback {
		return fallback, nil
	}
	return "", &Gap{Unset, name}
}

// Abs resolves a path of an entry against the project's folder.
func (f *File) Abs(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(f.folder, path)
}

// A Launch is a local server's command, ready to run.
type Launch struct {
	Argv []string
	Env  []string // NAME=VALUE; a later one wins
	Dir  string   // empty if the entry names none
}

// Launch expands a local entry's variables and reads its envFile. Its error is a [*Fault].
func (f *File) Launch(e Entry) (Launch, error) {
	e.Faults = slices.Clone(e.Faults)
	l := Launch{Argv: []string{e.expand(e.Command, "command")}}
	for _, arg := range e.Args {
		l.Argv = append(l.Argv, e.expand(arg, "args"))
	}
	if e.Dir != "" {
		l.Dir = f.Abs(e.expand(e.Dir, "cwd"))
	}
	if e.EnvFile != "" {
		text, err := os.ReadFile(f.Abs(e.expand(e.EnvFile, "envFile")))
		if err != nil {
			e.fault(err.Error(), `create the file, or correct "envFile"`, "envFile")
		}
		l.Env = parseEnvFile(string(text))
	}
	for _, name := range slices.Sorted(maps.Keys(e.Env)) {
		l.Env = append(l.Env, name+"="+e.expand(e.Env[name], "env", name))
	}
	for _, key := range []string{"sandboxEnabled", "enabled_tools", "disabled_tools"} {
		if limit := e.Fields[key]; limit != nil && limit != false && (key != "disabled_tools" || fmt.Sprint(limit) != "[]") {
			e.fault(fmt.Sprintf("only the client can enforce %q", key), "remove it to run the server without; --allow-tool and --deny-tool limit tools", key)
		}
	}
	if len(e.Faults) > 0 {
		return Launch{}, e.Faults[0]
	}
	return l, nil
}

// expand counts a missing value as a fault: a server must not get "${TOKEN}" for its token.
func (e *Entry) expand(s string, path ...string) string {
	s, gaps := e.file.Expand(s)
	for _, gap := range gaps {
		switch gap.Kind {
		case Unset:
			e.fault(fmt.Sprintf("the variable %s is not set", gap.Name), "set it in the environment of mcp-bridge", path...)
		case Input, Internal:
			e.fault(fmt.Sprintf("only the editor can fill in %q", gap.Name), "write ${env:NAME} instead, and set that variable", path...)
		}
	}
	return s
}

// parseEnvFile reads lines of NAME=VALUE, with an optional "export", quotes and comments.
// It expands no variables, so that a password keeps its dollar signs.
func parseEnvFile(text string) (env []string) {
	line := regexp.MustCompile(`(?m)^[ \t\x{FEFF}]*(?:export +)?([\w.-]+)[ \t]*=(?:[ \t]*"([^"]*)"|[ \t]*'([^']*)'|(.*?))(?:[ \t]+#.*)?[ \t\r]*$`)
	for _, m := range line.FindAllStringSubmatch(text, -1) {
		env = append(env, m[1]+"="+strings.ReplaceAll(m[2], `\n`, "\n")+m[3]+strings.TrimSpace(m[4]))
	}
	return env
}
