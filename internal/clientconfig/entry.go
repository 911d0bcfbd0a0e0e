package clientconfig

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// An Entry is one server as its file describes it, with variables not yet expanded.
type Entry struct {
	Name     string
	Type     string
	Disabled bool

	Command string
	Args    []string
	Env     map[string]string
	EnvFile string
	Dir     string

	URL     string
	Headers map[string]string

	// Fields holds every setting, including those above.
	Fields map[string]any
	// Faults are the reasons why the entry cannot be used.
	Faults []*Fault

	file    *File
	section string
}

// Place finds a setting of the entry, as in Place("env", "HOME"), or with no path the entry itself.
func (e *Entry) Place(path ...string) Place {
	return e.file.doc.placeOf(append([]string{e.section, e.Name}, path...)...)
}

// HeadersKey is the name of the setting that holds an entry's HTTP headers.
func (c Client) HeadersKey() string {
	if c == Codex {
		return "http_headers"
	}
	return "headers"
}

func (f *File) readEntry(section, name string, value any) Entry {
	e := Entry{Name: name, file: f, section: section}
	e.Fields, _ = value.(map[string]any)
	e.Type, e.Command, e.URL = e.text("type"), e.text("command"), e.text("url")
	e.Dir, e.EnvFile = e.text("cwd"), e.text("envFile")
	e.Args, e.Env, e.Headers = e.list("args"), e.table("env"), e.table(f.Client.HeadersKey())
	e.Disabled = e.Fields["enabled"] == false || e.Fields["disabled"] == true
	switch {
	case len(e.Faults) > 0:
	case e.Command == "" && e.URL == "":
		e.fault(`it has neither "command" nor "url"`, `give a local server a "command", or a remote one a "url"`)
	case strings.Contains(strings.Split(e.Command, " ")[0], "://"):
		e.fault(`"command" holds a URL`, `write it as "url", or after the command mcp-bridge connect`, "command")
	case e.Command != "" && e.URL != "":
		e.fault(`it has both "command" and "url"`, `keep "command" for a local server, or "url" for a remote one`, "url")
	}
	return e
}

func (e *Entry) fault(cause, fix string, path ...string) {
	e.Faults = append(e.Faults, &Fault{e.Place(path...), cause, fix})
}

func (e *Entry) text(key string) string {
	if e.Fields[key] == nil {
		return ""
	}
	return e.scalar(e.Fields[key], key)
}

func (e *Entry) scalar(value any, path ...string) string {
	if number, ok := value.(json.Number); ok && !e.file.Client.StrictJSON {
		return number.String()
	}
	text, ok := value.(string)
	if !ok {
		e.fault(fmt.Sprintf("a value of %q is not a string", path[0]), "write it as one string, in double quotes", path...)
	}
	return text
}

func (e *Entry) list(key string) (list []string) {
	values, ok := e.Fields[key].([]any)
	if !ok && e.Fields[key] != nil {
		e.fault(fmt.Sprintf("%q is not a list", key), `give each argument its own string: ["--port", "3000"]`, key)
	}
	for i, value := range values {
		list = append(list, e.scalar(value, key, strconv.Itoa(i)))
	}
	return list
}

func (e *Entry) table(key string) map[string]string {
	values, ok := e.Fields[key].(map[string]any)
	if !ok && e.Fields[key] != nil {
		e.fault(fmt.Sprintf("%q does not map names to values", key), "write it in braces, with a string for each name", key)
	}
	table := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if values[name] != nil || e.file.Client.StrictJSON { // VS Code allows null
			table[name] = e.scalar(values[name], key, name)
		}
	}
	return table
}
