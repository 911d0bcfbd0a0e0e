package clientconfig

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"mcp-bridge/internal/cli/envfile"
)

// anyVariable matches a variable in the syntax of any client. Client.variables says which forms one
// client expands.
var anyVariable = lazy(`\$\{[^{}]+\}|\{(env|file):[^{}]+\}|\$(env:)?[A-Za-z_]\w*`)

// HoldsVariable reports whether text has a variable in braces, by any client's syntax.
func HoldsVariable(text string) bool {
	return slices.ContainsFunc(anyVariable().FindAllString(text, -1), func(written string) bool { return strings.HasSuffix(written, "}") })
}

// A variable is a match of anyVariable, taken apart.
type variable struct {
	form        string // as a row lists it, such as ${env:NAME} or ${userHome}
	name        string
	fallback    string
	hasFallback bool
}

func (c *Client) parseVariable(written string) variable {
	opening, inner, braced := strings.Cut(strings.TrimSuffix(written, "}"), "{")
	if name, ok := strings.CutPrefix(written, "$env:"); ok {
		return variable{form: "$env:NAME", name: name}
	}
	if !braced {
		return variable{form: "$NAME", name: written[1:]}
	}
	v := variable{form: "${NAME}"}
	v.name, v.fallback, v.hasFallback = strings.Cut(inner, ":-")
	kind, name, hasKind := strings.Cut(strings.Replace(v.name, "user_config.", "user_config:", 1), ":")
	predefined := "${" + v.name + "}"
	switch {
	case hasKind:
		v.form, v.name = opening+"{"+kind+":NAME}", name
	case slices.Contains(c.variables, predefined), slices.Contains(unknownClient().variables, predefined):
		v.form = predefined
	}
	return v
}

// expand replaces the variables in a value as the client would, from this process's environment.
func (r *resolver) expand(v Value) string {
	return anyVariable().ReplaceAllStringFunc(v.Text, func(written string) string {
		variable := r.client.parseVariable(written)
		if !slices.Contains(r.client.variables, variable.form) {
			r.checkForeign(v, variable)
			return written
		}
		value, fault := r.valueOf(v, variable)
		switch {
		case fault == nil:
			return value
		case variable.form == "${NAME}" && r.commandExpands(v, variable):
			return written
		}
		r.fault(fault.Weight, fault.Code, v.Path, fault.Cause, fault.Fix)
		return cmp.Or(r.options.StandIn, written)
	})
}

// expandPath also takes a leading ~ for the home folder, if the client does.
func (r *resolver) expandPath(v Value) string {
	text := r.expand(v)
	if slices.Contains(r.client.variables, "~") {
		return untilde(text)
	}
	return text
}

func untilde(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") || strings.HasPrefix(path, "~"+string(filepath.Separator)) {
		return home() + path[1:]
	}
	return path
}

// valueOf returns the value of a variable. If that has none here, it returns a fault, whose Place is
// not set.
func (r *resolver) valueOf(in Value, v variable) (string, *Fault) {
	switch v.form {
	case "${NAME}", "$NAME", "${env:NAME}", "{env:NAME}", "$env:NAME":
		return r.fromEnvironment(in, v)
	case "${file:NAME}", "{file:NAME}":
		text, err := envfile.ReadSmall(resolvePath(filepath.Dir(r.entry.file.abs), untilde(v.name)))
		if err != nil {
			return "", &Fault{Weight: Unsure, Code: "missing-path", Cause: err.Error(), Fix: "create the file, or correct its path"}
		}
		return strings.TrimSpace(text), nil
	case "${userHome}":
		return home(), nil
	case "${pathSeparator}", "${/}":
		return string(filepath.Separator), nil
	case "${CLAUDE_PLUGIN_ROOT}", "${extensionPath}":
		return filepath.Dir(r.entry.file.abs), nil
	case "${workspaceFolder}", "${workspaceRoot}", "${workspacePath}", "${CLAUDE_PROJECT_DIR}":
		return r.projectFor(v)
	case "${workspaceFolderBasename}":
		project, fault := r.projectFor(v)
		return filepath.Base(project), fault
	}
	if v.form == "${input:NAME}" && !r.entry.file.Guessed && !r.entry.file.lists("inputs", "id", v.name) {
		return "", &Fault{Weight: Unsure, Code: "unset-variable", Cause: fmt.Sprintf("no input has the id %q", v.name), Fix: `add it to "inputs"`}
	}
	return "", &Fault{Weight: ClientOnly, Code: "not-served", Cause: fmt.Sprintf("only the client can fill in %q", v.name),
		Fix: "for serve --config, write " + r.client.Reference() + " instead, and set that variable"}
}

// fromEnvironment returns the value of an environment variable. A missing value is a fault, because a
// server must not get "${TOKEN}" for its token. The fault is never Fatal, since the client's
// environment need not be ours.
func (r *resolver) fromEnvironment(in Value, v variable) (string, *Fault) {
	value, isSet := r.lookupEnv(v.name)
	switch {
	case v.hasFallback && (!isSet || value == "" && r.client.emptyIsUnset):
		return v.fallback, nil
	case isSet:
		return value, nil
	case r.entry.file.lists("settings", "envVar", v.name): // of an extension of Gemini CLI
		return "", &Fault{Weight: ClientOnly, Code: "not-served", Cause: fmt.Sprintf("the client asks the user for %s", v.name),
			Fix: "for serve --config, set that variable, or give it with --env-file"}
	}
	fault := unsetFault(v.name)
	if v.form == "$NAME" && in.Name == "" {
		fault.Weight = Doubtful // in an argument it stays text, as a shell script needs
	}
	return "", fault
}

func unsetFault(name string) *Fault {
	return &Fault{Weight: Unsure, Code: "unset-variable", Cause: fmt.Sprintf("the variable %s is not set", name),
		Fix: "set it where the client, or mcp-bridge, is started"}
}

func (r *resolver) projectFor(v variable) (string, *Fault) {
	if r.project == "" {
		return "", &Fault{Weight: ClientOnly, Code: "not-served", Cause: "the file has no project for ${" + v.name + "} to stand for",
			Fix: "name the project's folder with --dir"}
	}
	return r.project, nil
}

// lists reports whether an item of the list at the top of the file has this value under key.
func (f *File) lists(list, key, value string) bool {
	items, _ := f.doc.get(list).([]any)
	for i := range items {
		if f.doc.get(list, fmt.Sprint(i), key) == value {
			return true
		}
	}
	return false
}

// ClientFillsIn reports whether the client would fill in a variable of text, if that were an argument.
// It leaves ${NAME} to the command if the value comes only from the entry.
func (e *Entry) ClientFillsIn(text string) bool {
	client := e.file.Client
	return slices.ContainsFunc(anyVariable().FindAllString(text, -1), func(written string) bool {
		v := client.parseVariable(written)
		isWrittenInEntry := slices.ContainsFunc(e.Env, func(own Value) bool { return own.Name == v.name && !strings.Contains(own.Text, written) })
		mayBeLeft := v.form == "${NAME}" && (isWrittenInEntry || e.file.Guessed)
		return slices.Contains(client.variables, v.form) && !mayBeLeft
	})
}

// commandExpands reports whether an argument names one of the entry's own variables, or one that may be
// in a file of the entry's. The command may expand that itself, as connect does in --header.
func (r *resolver) commandExpands(in Value, v variable) bool {
	e := r.entry
	namesEnvFile := func(arg Value) bool { return strings.HasPrefix(arg.Text, "--env-file") }
	return e.IsArgument(in) &&
		(slices.ContainsFunc(e.Env, func(own Value) bool { return own.Name == v.name }) ||
			slices.ContainsFunc(e.Forwarded, func(own Value) bool { return own.Text == v.name }) ||
			e.EnvFile.Text != "" || slices.ContainsFunc(e.Args, namesEnvFile))
}

// checkForeign records a variable in another client's syntax, which this client leaves as text. Only
// the forms that begin with "${" are recorded, since the others are too often meant as text.
func (r *resolver) checkForeign(in Value, v variable) {
	unconfirmed := r.entry.file.Guessed || r.client.moreVariables
	if unconfirmed || !strings.HasPrefix(v.form, "${") || v.form == "${NAME}" && r.commandExpands(in, v) {
		return
	}
	setting := r.entry.Setting(in) // what stands in the braces may hold a value
	cause, fix := fmt.Sprintf("%s expands no variables, so the one in %s stays text", r.client.Name, setting), "write the value itself"
	if reference := r.client.Reference(); reference != "" {
		cause, fix = fmt.Sprintf("%s does not know the way that %s writes a variable", r.client.Name, setting), "name a variable as "+reference
	}
	r.fault(Doubtful, "variable-syntax", in.Path, cause, fix)
}
