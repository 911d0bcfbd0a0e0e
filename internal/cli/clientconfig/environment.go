package clientconfig

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"mcp-bridge/internal/cli/envfile"
)

// lookupEnv finds a variable that an entry names.
func (r *resolver) lookupEnv(name string) (value string, isSet bool) {
	for _, variable := range slices.Backward(r.options.FromFiles) {
		if other, value, _ := strings.Cut(variable, "="); sameVariable(other, name) {
			return value, true
		}
	}
	return os.LookupEnv(name)
}

func (r *resolver) getenv(name string) string {
	value, _ := r.lookupEnv(name)
	return value
}

// checkForwarded records each forwarded variable that is not set. The fault is only Doubtful, since
// the client leaves such a variable out and goes on.
func (r *resolver) checkForwarded() {
	for _, name := range r.entry.Forwarded {
		if _, isSet := r.lookupEnv(name.Text); !isSet {
			fault := unsetFault(name.Text)
			r.fault(Doubtful, fault.Code, name.Path, fault.Cause, fault.Fix)
		}
	}
}

// resolveEnv builds the environment in layers, of which the later win.
func (r *resolver) resolveEnv() {
	e := r.entry
	r.Env = slices.DeleteFunc(append([]string{}, r.options.Inherited...), func(variable string) bool { return !r.inherits(variable) })
	for _, name := range e.Forwarded {
		value := cmp.Or(r.getenv(name.Text), r.options.StandIn)
		if _, isSet := r.lookupEnv(name.Text); isSet || value != "" {
			r.set(name.Text, value)
		}
	}
	r.exportFolders()
	for _, variable := range slices.Concat(r.options.Env, r.readEnvFile()) {
		name, value, _ := strings.Cut(variable, "=")
		r.set(name, value)
	}
	for _, v := range e.Env {
		r.setOwn(v)
	}
}

func (r *resolver) inherits(variable string) bool {
	name, value, _ := strings.Cut(variable, "=")
	listed := func(setting string) bool {
		return slices.ContainsFunc(r.entry.file.doc.list(nil, setting), func(other string) bool { return strings.EqualFold(other, name) })
	}
	switch {
	case r.client.passes == nil:
		return IsBasic(name)
	case r.entry.file.Guessed && !IsBasic(name):
		return false // a guess is no reason to hand over more
	case listed(r.client.alsoPassed):
		return true
	}
	return r.client.passes(name, value) && !listed(r.client.neverPassed)
}

func (r *resolver) exportFolders() {
	if r.client.exportsFolders && r.project != "" {
		r.set("CLAUDE_PROJECT_DIR", r.project)
	}
	if r.client.exportsFolders && slices.Contains(r.client.variables, "${CLAUDE_PLUGIN_ROOT}") {
		r.set("CLAUDE_PLUGIN_ROOT", filepath.Dir(r.entry.file.abs))
	}
}

// setOwn applies one variable of the entry's env.
func (r *resolver) setOwn(v Value) {
	value := r.expand(v)
	switch {
	case slices.Contains(r.client.refusedVariables, strings.ToUpper(v.Name)):
		r.fault(Doubtful, "unknown-key", v.Path, fmt.Sprintf("%s lets no entry set %s, and neither does serve --config", r.client.Name, v.Name),
			"set it in a script that starts the server")
	case v.Null:
		r.remove(v.Name)
	case r.client.appendsPath && sameVariable(v.Name, "PATH"):
		r.set(v.Name, strings.TrimPrefix(r.remove(v.Name)+string(os.PathListSeparator)+value, string(os.PathListSeparator)))
	default:
		r.set(v.Name, value)
	}
}

func (r *resolver) set(name, value string) {
	r.remove(name)
	r.Env = append(r.Env, name+"="+value)
}

// remove takes a variable out of the environment, and returns the value that it had.
func (r *resolver) remove(name string) (value string) {
	i := slices.IndexFunc(r.Env, func(variable string) bool {
		other, _, _ := strings.Cut(variable, "=")
		return sameVariable(other, name)
	})
	if i < 0 {
		return ""
	}
	_, value, _ = strings.Cut(r.Env[i], "=")
	r.Env = slices.Delete(r.Env, i, i+1)
	return value
}

// readEnvFile returns the variables of the entry's envFile.
func (r *resolver) readEnvFile() []string {
	path := r.expand(r.entry.EnvFile)
	if path == "" || HoldsVariable(path) {
		return nil // a variable with no value is a fault already
	}
	text, err := envfile.ReadSmall(resolvePath(r.base, path))
	if err != nil {
		r.fault(Unsure, "missing-path", r.entry.EnvFile.Path, err.Error(), `create the file, or correct "envFile"`)
	}
	parse := envfile.Parse
	if r.client.parseEnvFile != nil {
		parse = r.client.parseEnvFile
	}
	env, err := parse(text)
	if err != nil {
		r.fault(Doubtful, "env-file", r.entry.EnvFile.Path, fmt.Sprintf("in its envFile, %v, and is passed over", err), "write it as NAME=VALUE")
	}
	return env
}
