package check

import (
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"mcp-bridge/internal/cli/clientconfig"
)

// A replacement is an entry that uses connect to do what another entry did. It never copies a literal
// value from a header or from env, whether or not that looks like a secret.
type replacement struct {
	entry entry
	url   string
	flags []string
	env   map[string]string
	left  []string // the settings and flags that it does not carry over
}

func (e entry) newReplacement() *replacement {
	r := &replacement{entry: e, env: map[string]string{}, left: slices.Clone(e.Others)}
	if e.Dir.Text != "" {
		r.left = append(r.left, e.Setting(e.Dir))
	}
	for _, v := range e.Env {
		if !v.Null {
			r.env[v.Name] = maskWritten(v.Text)
		}
	}
	allow, deny := e.ToolPatterns(func(v clientconfig.Value) string { return v.Text })
	for _, pattern := range allow {
		r.flags = append(r.flags, "--allow-tool", pattern)
	}
	for _, pattern := range deny {
		r.flags = append(r.flags, "--deny-tool", pattern)
	}
	return r
}

// remote is the replacement for a remote entry.
func (e entry) remote() *replacement {
	r := e.newReplacement()
	r.setURL(e.URL.Text)
	for _, header := range slices.Concat(e.Headers, e.NamedHeaders) {
		r.header(header.Name, header.Text)
	}
	return r
}

// viaEnv adds a variable with this value to the entry's env, and returns an argument that names it.
// The client does not expand that argument, since the variable is not in its own environment, so the
// list of processes shows no key.
func (r *replacement) viaEnv(variable, value string) string {
	r.env[variable] = value
	return "${" + variable + "}"
}

// secretArgument returns the argument for a value that may be a key, or may name one.
func (r *replacement) secretArgument(variable, value string) string {
	isWritten := maskWritten(value) != value || Redact(value) != value
	switch {
	case isWritten && strings.HasPrefix(value, "Bearer "):
		return r.viaEnv(variable, "Bearer "+mask)
	case isWritten:
		return r.viaEnv(variable, mask)
	case r.entry.ClientFillsIn(value):
		return r.viaEnv(variable, value)
	}
	return value
}

func (r *replacement) header(name, value string) {
	variable := strings.ToUpper(strings.ReplaceAll(name, "-", "_")) + "_HEADER"
	r.flags = append(r.flags, "--header", name+":"+r.secretArgument(variable, strings.TrimSpace(value)))
}

func (r *replacement) clientSecret(value string) {
	r.flags = append(r.flags, "--client-secret", r.secretArgument("MCP_BRIDGE_SECRET", value))
}

func (r *replacement) setURL(address string) {
	r.url = redactURL(address)
	clientFillsIn := r.entry.ClientFillsIn(address)
	leftToUs := clientconfig.HoldsVariable(r.url) && !clientFillsIn // connect does not expand a variable inside another's value
	if clientFillsIn || strings.Contains(r.url, mask) && !leftToUs {
		r.url = r.viaEnv("MCP_BRIDGE_URL", r.url)
	}
}

// offer suggests the replacement as the fix of a finding.
func (r *replacement) offer(f *Finding) {
	f.Fix, f.Detail = f.Fix+"use this entry", r.String()
	if strings.Contains(f.Detail, mask) {
		f.Fix += ", with your own value for " + mask
	}
	if len(r.left) > 0 {
		f.Fix += "; it leaves out " + strings.Join(r.left, ", ")
	}
}

// A writtenEntry has the keys of every client. Those that a client does not use stay empty.
type writtenEntry struct {
	Type        string            `json:"type,omitempty" toml:"-"`
	Command     any               `json:"command" toml:"command"` // a string, or a list with the arguments
	Args        []string          `json:"args,omitempty" toml:"args"`
	Env         map[string]string `json:"env,omitempty" toml:"env,inline,omitempty"`
	Environment map[string]string `json:"environment,omitempty" toml:"-"`
	EnvFile     string            `json:"envFile,omitempty" toml:"-"`
	EnvVars     []string          `json:"-" toml:"env_vars,omitempty"`
}

// String writes the entry as its client wants it.
func (r *replacement) String() string {
	e, client := r.entry, r.entry.file.Client
	w := writtenEntry{Command: e.Self, Args: append([]string{"connect", r.url}, r.flags...), Env: r.env, EnvFile: e.EnvFile.Text}
	if len(client.LocalTypes) > 0 && !slices.Contains(client.LocalTypes, "") {
		w.Type = client.LocalTypes[0]
	}
	if client.KeyFor(clientconfig.CommandLine) != "" {
		w.Command, w.Args = append([]string{e.Self}, w.Args...), nil
	}
	if client.KeyFor(clientconfig.Env) == "environment" {
		w.Environment, w.Env = w.Env, nil
	}
	for _, name := range e.Forwarded {
		w.EnvVars = append(w.EnvVars, Redact(name.Text))
	}
	if e.file.IsTOML() {
		section := client.Section()
		text, _ := toml.Marshal(map[string]map[string]writtenEntry{section: {e.Name: w}}) // it holds only strings
		return strings.TrimPrefix(string(text), "["+section+"]\n")
	}
	return strings.TrimSpace(marshal(e.Name)) + ": " + marshal(w)
}
