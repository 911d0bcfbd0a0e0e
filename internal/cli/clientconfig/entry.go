package clientconfig

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// A Value is one string of a file.
type Value struct {
	Path []string // the keys that lead to it
	Name string   // the name of the variable or the header, if the value is in a table
	Text string
	Null bool // in env: the variable is removed
}

// An Entry is one server as its file describes it, with variables not yet expanded.
type Entry struct {
	Name     string
	Project  string // the folder of the project that it is for; "" if it has none
	Disabled bool
	Type     Value

	Command   Value
	Args      []Value
	Dir       Value
	Env       []Value
	EnvFile   Value
	Forwarded []Value // names of variables to pass on

	URL     Value
	Headers []Value
	// NamedHeaders are the headers whose value is in a variable, written as "Bearer ${NAME}".
	NamedHeaders []Value

	AllowTools, DenyTools []Value
	AllowsOnly            bool // there is a list of allowed tools, though it may be empty

	Others []string // the keys that none of the above stands for

	file       *File
	path       []string // the keys that lead to it
	oneProject bool     // the file has entries for several projects, and this one is for one of them
	faults     []*Fault // of its shape
}

// Place returns where a value of the entry stands in the file. For an absent value, it returns where
// the entry stands.
func (e *Entry) Place(v Value) Place {
	if v.Path == nil {
		return e.file.doc.placeOf(e.path...)
	}
	return e.file.doc.placeOf(v.Path...)
}

// Setting names a value within its entry, as in env.HOME.
func (e *Entry) Setting(v Value) string { return strings.Join(v.Path[len(e.path):], ".") }

// IsArgument reports whether v is one of the command's arguments.
func (e *Entry) IsArgument(v Value) bool {
	return slices.ContainsFunc(e.Args, func(arg Value) bool { return slices.Equal(arg.Path, v.Path) })
}

// IsLocal reports whether the entry is meant to start a process, also if it is too broken to.
func (e *Entry) IsLocal() bool {
	return e.Command.Path != nil || e.URL.Path == nil && !e.file.Client.partial
}

func (f *File) readEntry(path []string, project string) *Entry {
	e := &Entry{Name: path[len(path)-1], Project: project, file: f, path: path}
	var unread [][]string
	roles := f.Client.allKeys()
	for _, keyPath := range e.keys() {
		key := keyPath[len(keyPath)-1]
		role := roles[strings.Join(keyPath[len(path):], "/")]
		if role == Unknown {
			role = roles[key]
		}
		if !e.readKey(keyPath, role) {
			e.Others = append(e.Others, key)
		}
		if role == Unknown || role == Ignored || role == HarmlessIfOff && f.doc.get(keyPath...) != false {
			unread = append(unread, keyPath)
		}
	}
	if f.Client.splitsCommand && len(e.Args) == 0 {
		e.splitCommand()
	}
	if len(e.faults) == 0 {
		e.checkKind()
	}
	for _, keyPath := range unread {
		e.checkUnread(keyPath, roles[keyPath[len(keyPath)-1]])
	}
	return e
}

// keys returns the path of each key that has a value.
func (e *Entry) keys() (paths [][]string) {
	doc := &e.file.doc
	for _, key := range doc.keys(e.path...) {
		path := append(slices.Clip(e.path), key)
		inner := doc.keys(path...)
		if key != e.file.Client.nested || len(inner) == 0 {
			paths = append(paths, path)
			continue
		}
		for _, key := range inner {
			paths = append(paths, append(slices.Clip(path), key))
		}
	}
	return slices.DeleteFunc(paths, func(path []string) bool { return doc.get(path...) == nil })
}

// readKey reads the key at path into its field of the entry. It reports false if there is no field for
// that role.
func (e *Entry) readKey(path []string, role Role) bool {
	if _, isList := e.file.doc.get(path...).([]any); isList && role == Command && e.file.Client.splitsCommand {
		role = CommandLine
	}
	switch role {
	case Enabled, Disabled:
		value, isBool := e.file.doc.get(path...).(bool)
		if !isBool {
			e.shapeFault(Unsure, path, "true or false", "write one of them, without quotes")
		}
		e.Disabled = e.Disabled || isBool && value == (role == Disabled)
	case Type:
		e.Type = e.text(path)
	case Command:
		e.Command = e.text(path)
	case CommandLine:
		words := e.list(path)
		e.Command.Path = path
		if len(words) > 0 {
			e.Command, e.Args = words[0], words[1:]
		}
	case Args:
		e.Args = e.list(path)
	case Dir:
		e.Dir = e.text(path)
	case Env:
		e.Env = e.table(path)
	case EnvFile:
		e.EnvFile = e.text(path)
	case Forwarded:
		e.readForwarded(path)
	case URL:
		e.URL = e.text(path)
	case Headers:
		e.Headers = e.table(path)
	case HeaderVariables:
		for _, v := range e.table(path) {
			e.addNamedHeader(v.Name, "", v)
		}
	case TokenVariable:
		e.addNamedHeader("Authorization", "Bearer ", e.text(path))
	case AllowTools, AllowToolsOrAll:
		e.AllowTools = e.list(path)
		all := role == AllowToolsOrAll && slices.ContainsFunc(e.AllowTools, func(v Value) bool { return v.Text == "*" })
		e.AllowsOnly = !all
	case DenyTools:
		e.DenyTools = append(e.DenyTools, e.list(path)...)
	default:
		return false
	}
	return true
}

// splitCommand splits a command that also holds its arguments, unless the whole is the path of a file.
func (e *Entry) splitCommand() {
	words := strings.Fields(e.Command.Text)
	if len(words) < 2 || exists(resolvePath(filepath.Dir(e.file.abs), e.Command.Text)) {
		return
	}
	if strings.ContainsAny(e.Command.Text, `"'\`) {
		e.fault(ClientOnly, "not-served", e.Command.Path, `only the client can split a "command" with quotes or backslashes`,
			`for serve --config, give each argument its own string in "args"`)
	}
	e.Command.Text = words[0]
	for _, word := range words[1:] {
		e.Args = append(e.Args, Value{Path: e.Command.Path, Text: word})
	}
}

// readForwarded reads the list of variables to pass on. Each item is a name, or a table with a "name".
func (e *Entry) readForwarded(path []string) {
	for _, item := range e.items(path) {
		if len(e.file.doc.keys(item...)) > 0 {
			item = append(item, "name")
		}
		e.forward(e.text(item))
	}
}

func (e *Entry) addNamedHeader(header, scheme string, variable Value) {
	if e.forward(variable) {
		e.NamedHeaders = append(e.NamedHeaders, Value{Path: variable.Path, Name: header, Text: scheme + "${" + variable.Text + "}"})
	}
}

var variableName = lazy(`^[\w()]+$`)

func (e *Entry) forward(variable Value) (isName bool) {
	if !variableName().MatchString(variable.Text) {
		e.fault(Doubtful, "secret", variable.Path, e.Setting(variable)+" takes the name of a variable, not its value", "keep the value in the environment")
		return false
	}
	e.Forwarded = append(e.Forwarded, variable)
	return true
}

// checkKind records a fault unless the entry has either a command or a url.
func (e *Entry) checkKind() {
	client := e.file.Client
	program, _, _ := strings.Cut(e.Command.Text, " ")
	switch {
	case e.Command.Text == "" && e.URL.Text == "" && e.IsLocal():
		e.fault(Fatal, "entry", e.path, `it has neither "command" nor "url"`, `give a local server a "command", or a remote one a "url"`)
	case strings.Contains(program, "://"):
		e.fault(Fatal, "entry", e.Command.Path, `"command" holds a URL`, `write it as "url", or after the command mcp-bridge connect`)
	case e.Command.Text != "" && e.URL.Text != "":
		e.fault(fatalIf(client.oneKind), "entry", e.URL.Path, `it has both "command" and "url"`, `keep "command" for a local server, or "url" for a remote one`)
	case e.Command.Text == "":
		e.Command = Value{} // some tools write an empty one beside a url
	}
}

// checkUnread records a key that would be passed over if the entry were run.
func (e *Entry) checkUnread(path []string, role Role) {
	client, key := e.file.Client, path[len(path)-1]
	meant := client.KeyFor(meantRole(key))
	switch {
	case role == Ignored && e.file.otherReaderTakes(key):
	case role == Ignored && e.file.Guessed:
		e.fault(Doubtful, "unknown-key", path, fmt.Sprintf("serve --config passes over %q in a file of this shape", key), "do without it")
	case role == Ignored:
		e.fault(Doubtful, "unknown-key", path, fmt.Sprintf("%s passes over %q, and so does serve --config", client.Name, key),
			"remove it, unless another client reads this file too")
	case meantRole(key) != Unknown && meant != "" && !e.file.Guessed:
		e.fault(Unsure, "unknown-key", path, fmt.Sprintf("%q is not a setting of %s", key, client.Name), fmt.Sprintf("write %q", meant))
	case e.IsLocal():
		e.fault(ClientOnly, "not-served", path, fmt.Sprintf("%q may be a restriction, and mcp-bridge cannot enforce it", key),
			"serve --config runs the server only without that key; --allow-tool and --deny-tool limit tools")
	}
}

func (e *Entry) fault(weight Weight, code string, path []string, cause, fix string) {
	e.faults = append(e.faults, e.file.newFault(weight, code, path, cause, fix))
}

func (e *Entry) shapeFault(weight Weight, path []string, should, fix string) {
	e.fault(weight, "entry", path, fmt.Sprintf("%q is not %s", e.Setting(Value{Path: path}), should), fix)
}

// text reads the string at path. It accepts a number or a boolean too, unless the client is known to
// refuse those.
func (e *Entry) text(path []string) Value {
	value := e.file.doc.get(path...)
	text, isString := value.(string)
	switch value.(type) {
	case json.Number, bool:
		text, isString = fmt.Sprint(value), !e.file.Client.checksShape
	}
	if !isString {
		e.shapeFault(Fatal, path, "a string", "write it as one string, in double quotes")
	}
	return Value{Path: path, Text: text}
}

// items returns the path of each item of a list.
func (e *Entry) items(path []string) (paths [][]string) {
	items, ok := e.file.doc.get(path...).([]any)
	if !ok {
		e.shapeFault(Fatal, path, "a list", `give each item its own string: ["one", "two"]`)
	}
	for i := range items {
		paths = append(paths, append(slices.Clip(path), strconv.Itoa(i)))
	}
	return paths
}

func (e *Entry) list(path []string) (values []Value) {
	for _, item := range e.items(path) {
		values = append(values, e.text(item))
	}
	return values
}

func (e *Entry) table(path []string) (values []Value) {
	doc := &e.file.doc
	if _, ok := doc.get(path...).(map[string]any); !ok {
		e.shapeFault(fatalIf(e.file.Client.checksShape), path, "a table of names and values", "write it in braces, with a string for each name")
	}
	for _, name := range doc.keys(path...) {
		v := Value{Path: append(slices.Clip(path), name), Null: true}
		if doc.get(v.Path...) != nil || e.file.Client.checksShape {
			v = e.text(v.Path)
		}
		v.Name = name
		values = append(values, v)
	}
	return values
}

var endsInSecret = lazy(`(?i)(token|secret)$`)

// Strings returns every string of the entry that could hold a secret. The Name of an argument is the
// flag before it.
func (e *Entry) Strings() []Value {
	values := slices.Concat([]Value{e.Command, e.URL, e.Dir, e.EnvFile}, e.Env, e.Headers)
	previous := ""
	for _, arg := range e.Args {
		if !strings.HasPrefix(arg.Text, "-") && (strings.HasPrefix(previous, "-") || previous == "Bearer") {
			arg.Name = previous
		}
		values, previous = append(values, arg), arg.Text
	}
	for _, key := range e.Others { // such as an OAuth client, or an extension's settings
		if text, ok := e.file.doc.get(append(slices.Clip(e.path), key)...).(string); ok && endsInSecret().MatchString(key) {
			values = append(values, Value{Path: append(slices.Clip(e.path), key), Name: key, Text: text})
		}
		for _, name := range e.file.doc.keys(append(slices.Clip(e.path), key)...) {
			path := append(slices.Clip(e.path), key, name)
			text, _ := e.file.doc.get(path...).(string)
			values = append(values, Value{Path: path, Name: name, Text: text})
		}
	}
	return values
}
