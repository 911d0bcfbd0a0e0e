package check

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"mcp-bridge/internal/clientconfig"
)

// File checks a client's config file, and runs nothing. The entries that it suggests start
// the program at the path self.
func File(r *Report, path, self string) {
	f, err := clientconfig.Read(path)
	if fault, ok := errors.AsType[*clientconfig.Fault](err); ok {
		code, fix := "syntax", fault.Fix
		if fault.Place.Line == 0 {
			code, fix = "unreadable", fix+`; a URL begins with http:// or https://, and a command follows "--"`
		}
		r.Add(Error, code, redactText(fault.Place.String()), fault.Cause, fix)
		return
	}
	r.Fact("client", f.Client.Name)
	var names []string
	for _, e := range f.Entries {
		names = append(names, e.Name)
	}
	r.Fact("servers", strings.Join(names, ", "))
	checkWholeFile(r, f)
	for _, e := range f.Entries {
		entry{e, f, r, self}.check()
	}
}

func checkWholeFile(r *Report, f *clientconfig.File) {
	for _, fault := range f.Faults {
		r.Add(Error, "structure", fault.Place.String(), fault.Cause, fault.Fix)
	}
	if f.Client.StrictJSON && f.Relaxed.Line > 0 {
		r.Add(Warning, "strict-json", f.Relaxed.String(),
			f.Client.Name+" refuses a file with a comment or a trailing comma, though serve --config reads it", "remove each of them")
	}
	if f.BOM && f.Client == clientconfig.ClaudeDesktop {
		r.Add(Warning, "strict-json", f.Path+":1:1", "Claude Desktop may refuse a file that begins with a byte order mark", "save it as UTF-8 without BOM")
	}
	if len(f.Entries) == 0 && len(f.Faults) == 0 {
		r.Add(Warning, "no-servers", f.Path, "the file lists no servers", fmt.Sprintf("add them under %q", f.Client.Section))
	}
}

// An entry is one server of a file, while it is checked.
type entry struct {
	clientconfig.Entry
	file   *clientconfig.File
	report *Report
	self   string
}

func (e entry) add(severity Severity, code, cause, fix string, path ...string) *Finding {
	return e.report.Add(severity, code, e.Place(path...).String(), fmt.Sprintf("server %q: %s", e.Name, cause), fix)
}

func (e entry) check() {
	e.checkSecrets()
	if e.Disabled {
		return
	}
	for _, fault := range e.Faults {
		e.report.Add(Error, "entry", fault.Place.String(), fmt.Sprintf("server %q: %s", e.Name, fault.Cause), fault.Fix)
	}
	e.checkKeys()
	if len(e.Faults) > 0 {
		return
	}
	e.checkVariables()
	if e.URL != "" {
		e.checkRemote()
		return
	}
	e.checkCommand()
	e.checkArgs()
	e.checkOtherBridge()
}

// checkKeys finds settings that the client passes over because it spells them another way.
func (e entry) checkKeys() {
	headers := e.file.Client.HeadersKey()
	spellings := map[string]string{
		"cmd": "command", "command": "command", "arg": "args", "args": "args", "arguments": "args",
		"env": "env", "envs": "env", "environment": "env", "url": "url", "serverurl": "url", "httpurl": "url",
		"header": headers, "headers": headers, "http_headers": headers,
	}
	for _, key := range slices.Sorted(maps.Keys(e.Fields)) {
		if want, ok := spellings[strings.ToLower(key)]; ok && want != key {
			e.add(Warning, "unknown-key", fmt.Sprintf("%q is not a setting", key), fmt.Sprintf("write %q", want), key)
		}
	}
}

// A value is one string of an entry.
type value struct {
	path []string
	name string // of the variable, header or flag that it is the value of
	text string
}

func (e entry) values() []value {
	values := []value{{[]string{"command"}, "", e.Command}, {[]string{"url"}, "", e.URL}, {[]string{"cwd"}, "", e.Dir}, {[]string{"envFile"}, "", e.EnvFile}}
	for i, arg := range e.Args {
		flag := ""
		if i > 0 && !strings.HasPrefix(arg, "-") && (strings.HasPrefix(e.Args[i-1], "-") || e.Args[i-1] == "Bearer") {
			flag = e.Args[i-1]
		}
		values = append(values, value{[]string{"args", strconv.Itoa(i)}, flag, arg})
	}
	for i, table := range []map[string]string{e.Env, e.Headers} {
		key := []string{"env", e.file.Client.HeadersKey()}[i]
		for _, name := range slices.Sorted(maps.Keys(table)) {
			values = append(values, value{[]string{key, name}, name, table[name]})
		}
	}
	auth, _ := e.Fields["auth"].(map[string]any) // Cursor's OAuth client
	if secret, ok := auth["CLIENT_SECRET"].(string); ok {
		values = append(values, value{[]string{"auth", "CLIENT_SECRET"}, "CLIENT_SECRET", secret})
	}
	return values
}

func (e entry) checkSecrets() {
	fix := "keep it in the environment, and write " + e.reference("NAME") + " here"
	switch e.file.Client {
	case clientconfig.ClaudeDesktop:
		fix = "Claude Desktop has no variables, so keep this file private; for a remote server, prefer mcp-bridge login"
	case clientconfig.Codex:
		fix = "keep it in the environment, and name the variable in env_vars, env_http_headers or bearer_token_env_var"
	}
	for _, v := range e.values() {
		if redact(v.name, v.text) != v.text {
			e.add(Warning, "secret", strings.Join(v.path, ".")+" seems to hold a secret", fix, v.path...)
		}
	}
}

// reference is the client's way to name an environment variable.
func (e entry) reference(name string) string {
	if e.file.Client.ShellVariables {
		return "${" + name + "}"
	}
	return "${env:" + name + "}"
}

func (e entry) checkVariables() {
	for _, v := range e.values() {
		_, gaps := e.file.Expand(v.text)
		for _, gap := range gaps {
			e.checkGap(gap, v.path)
		}
	}
	// Codex names its variables in settings of their own.
	for _, key := range []string{"bearer_token_env_var", "env_vars", "env_http_headers"} {
		for _, name := range stringsIn(e.Fields[key]) {
			if !variableName().MatchString(name) {
				e.add(Warning, "secret", key+" takes the name of a variable, not its value", "keep the value in the environment", key)
			} else if _, set := os.LookupEnv(name); !set {
				e.checkGap(clientconfig.Gap{Kind: clientconfig.Unset, Name: name}, []string{key})
			}
		}
	}
}

var variableName = lazy(`^\w+$`)

func stringsIn(setting any) (list []string) {
	values := []any{setting}
	switch setting := setting.(type) {
	case []any:
		values = setting
	case map[string]any:
		values = slices.Collect(maps.Values(setting))
	}
	for _, v := range values {
		if s, ok := v.(string); ok {
			list = append(list, s)
		}
	}
	slices.Sort(list)
	return list
}

func (e entry) checkGap(gap clientconfig.Gap, path []string) {
	client, name := e.file.Client, Redact(gap.Name)
	_, own := e.Env[gap.Name]
	own = own || slices.Contains(stringsIn(e.Fields["env_vars"]), gap.Name)
	switch {
	case own && path[0] == "args" && gap.Kind != clientconfig.Input:
		// The command may expand it from the entry's env, as connect does in --header.
	case gap.Kind == clientconfig.Unset:
		// Only a warning, since the client's environment need not be ours.
		e.add(Warning, "unset-variable", fmt.Sprintf("the variable %s is not set", name), "set it where the client is started", path...)
	case gap.Kind == clientconfig.Foreign && (client.ShellVariables || client.EditorVariables):
		e.add(Warning, "variable-syntax", fmt.Sprintf("%s does not know this way to write %s", client.Name, name), "name a variable as "+e.reference("NAME"), path...)
	case gap.Kind == clientconfig.Foreign:
		e.add(Warning, "variable-syntax", fmt.Sprintf("%s expands no variables, so %s stays text", client.Name, name), "write the value itself", path...)
	case gap.Kind == clientconfig.Input && client == clientconfig.VSCode && !slices.Contains(e.file.Inputs, gap.Name):
		e.add(Warning, "unset-variable", fmt.Sprintf("no input has the id %q", name), `add it to "inputs"`, path...)
	}
}

func (e entry) checkRemote() {
	client := e.file.Client
	address, gaps := e.file.Expand(e.URL)
	switch {
	case len(gaps) == 0 && !strings.Contains(address, "://"):
		e.add(Error, "bad-url", "the url has no scheme", "begin it with https://", "url")
	case client.StdioOnly:
		e.remote().offer(e.add(Error, "needs-bridge", client.Name+" takes only local commands in this file", "", "url"))
	case e.Type == "sse" && client == clientconfig.Codex:
		e.remote().offer(e.add(Error, "needs-bridge", "Codex does not speak HTTP+SSE", "", "type"))
	case e.Type == "sse":
		e.remote().offer(e.add(Warning, "deprecated-sse", `the type "sse" (HTTP+SSE) is deprecated`,
			`use "type": "http" with the server's Streamable HTTP address; if it has none, `, "type"))
	case client == clientconfig.Codex, client == clientconfig.Cursor && e.Type == "":
		// These two go by the url.
	case !slices.Contains([]string{"http", "streamable-http", "ws"}, e.Type):
		severity, cause := Warning, `it has a "url" but no "type"`
		if client == clientconfig.ClaudeCode {
			severity = Error // it skips the entry
		}
		if e.Type != "" {
			cause = fmt.Sprintf(`the type %q does not go with a "url"`, e.Type)
		}
		e.add(severity, "remote-type", cause, `write "type": "http"`, "type")
	}
}
