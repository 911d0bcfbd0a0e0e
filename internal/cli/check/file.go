package check

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"mcp-bridge/bridge/guard"
	"mcp-bridge/internal/cli/clientconfig"
)

// Files checks clients' config files, and runs nothing.
type Files struct {
	Report  *Report
	Options clientconfig.Options // as serve --config has them
	Self    string               // this program's path, for the entries that are suggested

	// Parse reads a command line of this program, as if it were started with env in dir, and does
	// no work. It fails unless a client could talk to the result.
	Parse func(args, env []string, dir string) error
}

// Check checks the config file or the audit log at path, which may be a pipe.
func (c Files) Check(path string) {
	file, err := os.Open(path)
	if err != nil {
		c.readable(clientconfig.Parse(path, nil, err))
		return
	}
	defer file.Close()
	in := bufio.NewReader(file)
	if start, _ := in.Peek(64); guard.IsAuditLog(start) {
		checkAudit(c.Report, path, in)
		return
	}
	text, err := io.ReadAll(in)
	f := c.readable(clientconfig.Parse(path, text, err))
	if f == nil {
		return
	}
	c.Report.Fact("client", clientName(f))
	c.Report.Fact("servers", serverNames(f))
	if listsNothing(f) {
		cause, fix := "the file lists no servers", fmt.Sprintf("add them under %q", f.Client.Section())
		if f.Guessed {
			cause, fix = "the file lists no servers in a form that mcp-bridge knows", "for serve --config, "+fix
		}
		c.Report.Add(Warning, "no-servers", path, cause, fix)
	}
	c.checkFile(f)
}

// CheckAll checks the files of the project at dir, and this user's.
func (c Files) CheckAll(dir string) {
	found := false
	for _, path := range clientconfig.Find(dir) {
		f := c.readable(clientconfig.Read(path))
		if f != nil && listsNothing(f) {
			continue // many clients keep their other settings in the same file
		}
		found = true
		if f != nil {
			c.Report.Fact(path, clientName(f)+": "+serverNames(f))
			c.checkFile(f)
		}
	}
	if !found {
		c.Report.Add(Warning, "no-servers", dir, "no file of this project or this user lists a server", "name a file, as in mcp-bridge check servers.json")
	}
}

// readable returns f. If the file could not be read, it reports why, and returns nil.
func (c Files) readable(f *clientconfig.File, err error) *clientconfig.File {
	if fault, ok := errors.AsType[*clientconfig.Fault](err); ok {
		fix := fault.Fix
		if fault.Code == "unreadable" {
			fix += `; a URL begins with http:// or https://, and a command follows "--"`
		}
		c.Report.Add(Error, fault.Code, redactText(fault.Place.String()), fault.Cause, fix)
	}
	return f
}

// listsNothing reports whether the file has no servers, not even in the wrong place.
func listsNothing(f *clientconfig.File) bool {
	return len(f.Entries) == 0 && !slices.ContainsFunc(f.Faults, func(fault *clientconfig.Fault) bool { return fault.Code == "structure" })
}

func clientName(f *clientconfig.File) string {
	if f.Guessed && f.Client.Source != "" {
		return "perhaps " + f.Client.Name
	}
	return f.Client.Name
}

func serverNames(f *clientconfig.File) string {
	var names []string
	for _, e := range f.Entries {
		names = append(names, e.Name)
	}
	return strings.Join(names, ", ")
}

func (c Files) checkFile(f *clientconfig.File) {
	for _, fault := range f.Faults {
		c.Report.Add(severityOf(fault), fault.Code, fault.Place.String(), fault.Cause, fault.Fix)
	}
	for _, e := range f.Entries {
		entry{c, e, f, e.Resolve(c.Options)}.check()
	}
}

func severityOf(fault *clientconfig.Fault) Severity {
	switch fault.Weight {
	case clientconfig.Fatal:
		return Error
	case clientconfig.ClientOnly:
		return Note
	}
	return Warning
}

// errorIf returns Error if the client is confirmed to have the rule that a finding rests on, and
// otherwise Warning.
func errorIf(confirmed bool) Severity {
	if confirmed {
		return Error
	}
	return Warning
}

// An entry is one server of a file, while it is checked.
type entry struct {
	Files
	*clientconfig.Entry
	file   *clientconfig.File
	launch clientconfig.Launch
}

func (e entry) add(severity Severity, code string, at clientconfig.Value, cause, fix string) *Finding {
	return e.Report.Add(severity, code, e.Place(at).String(), fmt.Sprintf("server %q: %s", e.Name, cause), fix)
}

func (e entry) check() {
	e.checkSecrets()
	if e.Disabled {
		return
	}
	malformed := false
	for _, fault := range e.launch.Faults {
		malformed = malformed || fault.Code == "entry"
		if fault.Weight != clientconfig.ClientOnly || e.IsLocal() { // serve offers no remote entry anyway
			e.Report.Add(severityOf(fault), fault.Code, fault.Place.String(), fmt.Sprintf("server %q: %s", e.Name, Redact(fault.Cause)), fault.Fix)
		}
	}
	switch {
	case malformed:
	case e.IsLocal():
		e.checkType(e.file.Client.LocalTypes, "entry", "command")
		if explained := e.checkWindowsPitfalls(); explained {
			return
		}
		e.checkCommand()
		e.checkArgs()
		e.checkPaths(e.serverCommand())
		e.checkContainer(e.serverCommand())
		e.checkOwnEntry()
		e.checkOtherBridge()
	case e.URL.Text != "" && !e.file.Guessed:
		e.checkRemote()
	}
}

func (e entry) checkSecrets() {
	for _, v := range e.Strings() {
		if redact(v.Name, v.Text) != v.Text {
			e.add(Warning, "secret", v, e.Setting(v)+" seems to hold a secret", e.secretFix(v))
		}
	}
}

// secretFix says where else a written-out secret can go.
func (e entry) secretFix(v clientconfig.Value) string {
	client := e.file.Client
	switch {
	case e.IsArgument(v):
		return "the list of processes shows arguments, so give it in a variable that the program reads itself; " + keyInVariable
	case client.Source == "" || e.file.Guessed:
		return "keep it in the environment, if the client can name a variable here; mcp-bridge connect --env-file works with any client"
	case client.Reference() != "":
		return "keep it in the environment, and write " + client.Reference() + " here"
	case client.KeyFor(clientconfig.Forwarded) != "":
		return fmt.Sprintf("keep it in the environment, and name the variable in %s, %s or %s",
			client.KeyFor(clientconfig.Forwarded), client.KeyFor(clientconfig.HeaderVariables), client.KeyFor(clientconfig.TokenVariable))
	}
	return client.Name + " has no variables, so keep this file private, or run the server through mcp-bridge connect --env-file FILE"
}

// checkType reports whether the client accepts the entry's type, as far as is known, and adds a
// finding if it does not.
func (e entry) checkType(types []string, code, key string) bool {
	if types == nil || e.file.Guessed || slices.Contains(types, e.Type.Text) {
		return true
	}
	cause := fmt.Sprintf(`%s takes no type %q with a %q`, e.file.Client.Name, e.Type.Text, key)
	if e.Type.Text == "" {
		cause = fmt.Sprintf(`it has a %q but no "type", which %s needs`, key, e.file.Client.Name)
	}
	e.add(Error, code, e.Type, cause, fmt.Sprintf(`write "type": %q`, types[0]))
	return false
}

func (e entry) checkRemote() {
	client := e.file.Client
	hasGap := clientconfig.HoldsVariable(e.launch.URL) || strings.HasPrefix(e.launch.URL, "$")
	switch {
	case !hasGap && !strings.Contains(e.launch.URL, "://"):
		e.add(Error, "bad-url", e.URL, "the url has no scheme", "begin it with https://")
	case client.StdioOnly:
		e.remote().offer(e.add(Error, "needs-bridge", e.URL, client.Name+" takes only local commands in this file", ""))
	case !e.checkType(client.RemoteTypes, "remote-type", "url"):
	case e.Type.Text == "sse" && client.NoSSE:
		e.remote().offer(e.add(Error, "needs-bridge", e.Type, client.Name+" does not speak HTTP+SSE", ""))
	case e.Type.Text == "sse":
		e.remote().offer(e.add(Warning, "deprecated-sse", e.Type, `the type "sse" (HTTP+SSE) is deprecated`,
			"use the server's Streamable HTTP address; if it has none, "))
	}
}
