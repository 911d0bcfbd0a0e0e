// Package clientconfig reads the files in which MCP clients list their servers, and gives each
// entry the meaning that its client gives it.
//
// Each client is a row of [Clients]. Start at [Read], which gives the entries as they are written.
// [Entry.Resolve] turns one into what would be run, for check and serve alike.
package clientconfig

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// A File is one client's list of servers.
type File struct {
	Path    string
	Client  *Client
	Guessed bool     // its path names no client, so no rule is known to apply
	Entries []*Entry // in the file's order; those of single projects come last

	// Faults are those of the file as a whole. Its entries can still be used.
	Faults []*Fault

	abs     string // Path, made absolute
	project string // "" if it belongs to none
	doc     document
	marked  []*Client // the clients whose marker the file has; a plugin may be for several
}

// Read reads the config file at path. Its error is a [*Fault].
func Read(path string) (*File, error) {
	text, err := os.ReadFile(path)
	return Parse(path, text, err)
}

// Parse is Read for a file that has been read already, or has failed with readErr.
func Parse(path string, text []byte, readErr error) (*File, error) {
	if pathErr, ok := errors.AsType[*fs.PathError](readErr); ok {
		return nil, &Fault{Fatal, "unreadable", Place{Path: path}, pathErr.Err.Error(), "give the path of a client's config file, such as .mcp.json"}
	}
	abs, err := filepath.Abs(path)
	if err != nil {
		return nil, &Fault{Fatal, "unreadable", Place{Path: path}, err.Error(), "give the file's full path"}
	}
	text, hasBOM := bytes.CutPrefix(text, []byte("\uFEFF"))
	f := &File{Path: path, abs: abs, doc: document{path: path, text: text, offsets: map[string]int{}}}
	if err := f.doc.parse(); err != nil {
		return nil, err
	}
	f.identify()
	f.checkSyntax(hasBOM)
	f.readEntries()
	return f, nil
}

// IsTOML reports whether the file is TOML, and not JSON.
func (f *File) IsTOML() bool { return f.doc.isTOML() }

// checkSyntax records syntax that we accept, but that the client refuses or ignores.
func (f *File) checkSyntax(hasBOM bool) {
	refused := func(place Place, what, fix string) {
		cause := fmt.Sprintf("%s refuses a file with %s, though serve --config reads it", f.Client.Name, what)
		f.Faults = append(f.Faults, &Fault{Doubtful, "strict-json", place, cause, fix})
	}
	if hasBOM && f.Client.noBOM {
		refused(f.doc.placeAt(0), "a byte order mark", "save it as UTF-8 without BOM")
	}
	if f.doc.comment.Line > 0 && f.Client.noComments {
		refused(f.doc.comment, "a comment", "remove each comment")
	}
	if f.doc.trailingComma.Line > 0 && f.Client.noTrailingCommas {
		refused(f.doc.trailingComma, "a trailing comma", "remove each comma before a closing bracket")
	}
	for _, path := range f.doc.repeated {
		f.fault(Doubtful, "structure", path, fmt.Sprintf("%q appears twice, and only the last one counts", path[len(path)-1]), "merge the two, or rename one")
	}
}

// sectionOf returns where the file has servers for a client.
func (f *File) sectionOf(c *Client) (path []string, found bool) {
	for _, section := range c.sections {
		path = split(section)
		if len(path) > 0 && f.doc.get(path...) != nil || len(path) == 0 && len(f.bareServers()) > 0 {
			return path, true
		}
	}
	return nil, false
}

// bareServers returns the keys at the top of the file that look like servers.
func (f *File) bareServers() []string {
	return slices.DeleteFunc(f.doc.keys(), func(key string) bool {
		_, hasCommand := f.doc.get(key, "command").(string)
		return !hasCommand && (f.doc.get(key, "url") == nil || f.doc.get(key, "type") == nil)
	})
}

func (f *File) readEntries() {
	section, found := f.sectionOf(f.Client)
	if found {
		f.readSection(section, f.project)
	}
	if len(section) > 0 || !found {
		f.checkMisplaced(found)
	}
	if f.Client.perProject == "" {
		return
	}
	for _, project := range f.doc.keys(f.Client.perProject) {
		for _, e := range f.readSection([]string{f.Client.perProject, project, f.Client.Section()}, project) {
			e.oneProject = true
			e.Disabled = e.Disabled || !exists(project) || f.leavesOut(e.Name, f.Client.perProject, project)
		}
	}
}

// readSection adds the entries at path to the file's, and returns them.
func (f *File) readSection(path []string, project string) (entries []*Entry) {
	servers := f.doc.get(path...)
	if _, ok := servers.(map[string]any); !ok && servers != nil {
		f.fault(Fatal, "structure", path, fmt.Sprintf("%q does not map names to servers", path[len(path)-1]),
			"give each server a name, and put its command or url under that name")
	}
	names := f.doc.keys(path...)
	if len(path) == 0 {
		names = f.bareServers()
	}
	for _, name := range names {
		e := f.readEntry(append(slices.Clip(path), name), project)
		e.Disabled = e.Disabled || f.leavesOut(name)
		entries = append(entries, e)
	}
	f.Entries = append(f.Entries, entries...)
	return entries
}

// leavesOut reports whether a list in the object at path keeps a server from running.
func (f *File) leavesOut(name string, path ...string) bool {
	only, not := f.doc.list(path, f.Client.onlyServers), f.doc.list(path, f.Client.notServers)
	return len(only) > 0 && !slices.Contains(only, name) || slices.Contains(not, name)
}

// checkMisplaced records servers that the client would not find: entries are often pasted from the
// instructions for another client. If the file also has this client's own section (hasOwn), the other
// servers may be there on purpose.
func (f *File) checkMisplaced(hasOwn bool) {
	want := f.Client.Section()
	for _, key := range f.doc.keys() {
		namesServers := slices.Contains([]string{"mcpservers", "mcpserver", "servers", "contextservers"}, plainSpelling(key))
		if namesServers && key != want && len(f.doc.keys(key)) > 0 {
			f.fault(fatalIf(!hasOwn), "structure", []string{key},
				fmt.Sprintf("%s looks for servers under %q, not %q", f.readerName(), want, key), fmt.Sprintf("put them under %q", want))
		}
	}
	for _, key := range f.bareServers() {
		f.fault(Fatal, "structure", []string{key}, fmt.Sprintf("the server %q is outside %q", key, want), fmt.Sprintf("move it inside %q", want))
	}
}

// readerName says whose rule a fault breaks.
func (f *File) readerName() string {
	if f.Guessed {
		return "serve --config"
	}
	return f.Client.Name
}

// EntriesAt returns the entries that the client has when it works in the folder dir, and those that it keeps
// for other projects. An entry for this project replaces one of the same name that is for every project.
func (f *File) EntriesAt(dir string) (here, elsewhere []*Entry) {
	var settings []string // of the project at dir
	for _, project := range f.doc.keys(f.Client.perProject) {
		if f.Client.perProject != "" && (sameFile(project, dir) || settings == nil && sameFile(project, repositoryOf(dir))) {
			settings = []string{f.Client.perProject, project}
		}
	}
	for _, shared := range f.Entries {
		e := *shared
		if e.oneProject && (settings == nil || e.Project != settings[1]) {
			elsewhere = append(elsewhere, &e)
			continue
		}
		if e.oneProject {
			e.Project = dir
			here = slices.DeleteFunc(here, func(other *Entry) bool { return other.Name == e.Name })
		}
		e.Disabled = e.Disabled || f.leavesOut(e.Name, settings...)
		here = append(here, &e)
	}
	return here, elsewhere
}
