package clientconfig

import (
	"bytes"
	"cmp"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Find returns the config files that exist for the project at dir, and then this user's.
func Find(dir string) (paths []string) {
	var candidates []string
	for _, client := range Clients() {
		for _, name := range client.projectFiles {
			candidates = append(candidates, filepath.Join(dir, name), filepath.Join(repositoryOf(dir), name))
		}
	}
	for _, client := range Clients() {
		candidates = append(candidates, client.filesOfUser()...)
	}
	for _, candidate := range candidates {
		info, err := os.Stat(candidate)
		known := slices.ContainsFunc(paths, func(path string) bool { return resolvePath("", path) == resolvePath("", candidate) })
		if err == nil && !info.IsDir() && !known {
			paths = append(paths, candidate)
		}
	}
	return paths
}

// repositoryOf returns the top of the Git repository that dir is in, or else dir.
func repositoryOf(dir string) string {
	for folder, _ := filepath.Abs(dir); folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if exists(filepath.Join(folder, ".git")) {
			return folder
		}
	}
	return dir
}

func (c *Client) filesOfUser() (paths []string) {
	for _, pattern := range c.userFiles {
		name, rest, _ := strings.Cut(pattern, "/")
		if folder := folderNamed(name); folder != "" {
			paths = append(paths, below(folder, rest)...)
		}
	}
	return paths
}

// below returns the paths in folder that match pattern. Wildcards in the name of folder itself have no
// effect.
func below(folder, pattern string) (paths []string) {
	names, _ := fs.Glob(os.DirFS(folder), pattern) // the patterns are ours, and valid
	for _, name := range names {
		paths = append(paths, filepath.Join(folder, name))
	}
	return paths
}

// folderNamed returns the folder that the first element of a userFiles path stands for, such as "~" or
// "$CONFIG". It returns "" if there is no such folder here.
func folderNamed(name string) string {
	if name == "$CONFIG" {
		folder, _ := os.UserConfigDir()
		return folder
	}
	folder := os.Getenv(strings.TrimPrefix(name, "$"))
	inHome, hasDefault := map[string]string{
		"~": ".", "$CLAUDE_CONFIG_DIR": ".", "$CODEX_HOME": ".codex", "$COPILOT_HOME": ".copilot", "$XDG_CONFIG_HOME": ".config",
	}[name]
	if folder == "" && hasDefault && home() != "" {
		return filepath.Join(home(), inHome)
	}
	return folder
}

func home() string {
	folder, _ := os.UserHomeDir() // without one, there are no files of the user's
	return folder
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func holdsFile(paths []string, path string) bool {
	return slices.ContainsFunc(paths, func(other string) bool { return sameFile(other, path) })
}

// A claim is a client that keeps a file at some path.
type claim struct {
	client  *Client
	project string // "" for a file that serves every project
}

// claimsTo returns the clients that keep a file at the absolute path. A client that the path
// names comes before one whose own file is merely a link to it.
func claimsTo(path string) (claims []claim) {
	var linked []claim
	for _, client := range Clients() {
		project, inProject := cutEnding(path, client.projectFiles)
		_, named := cutEnding(path, client.otherFiles)
		ofUser := slices.Contains(client.filesOfUser(), path)
		switch {
		case ofUser, named && !inProject, inProject && sameFile(project, home()):
			claims = append(claims, claim{client, ""})
		case inProject:
			claims = append(claims, claim{client, project})
		case holdsFile(client.filesOfUser(), path):
			linked = append(linked, claim{client, ""})
		}
	}
	return append(claims, linked...)
}

// cutEnding returns the folder that is left when the first fitting pattern is cut off file.
func cutEnding(file string, patterns []string) (folder string, found bool) {
	for _, pattern := range patterns {
		folder, found = file, true
		for _, part := range slices.Backward(strings.Split(pattern, "/")) {
			fits, _ := path.Match(strings.ToLower(part), strings.ToLower(filepath.Base(folder))) // the patterns are ours, and valid
			folder, found = filepath.Dir(folder), found && fits
		}
		if found {
			return folder, true
		}
	}
	return "", false
}

// identify decides whose file this is: by its path if that says, and else by its shape.
func (f *File) identify() {
	claims := claimsTo(f.abs)
	if len(claims) == 0 {
		f.Client, f.Guessed = cmp.Or(f.clientByShape(), unknownClient()), true
		return
	}
	marked := slices.IndexFunc(claims, func(c claim) bool { return f.hasMarker(c.client) })
	fitting := slices.IndexFunc(claims, func(c claim) bool { return f.hasServersOf(c.client) })
	usual, chosen := claims[0].client, claims[max(fitting, 0)]
	for _, c := range claims {
		if f.hasMarker(c.client) {
			f.marked = append(f.marked, c.client)
		}
	}
	if marked >= 0 {
		chosen = claims[marked]
	} else if chosen.client != usual {
		f.fault(Doubtful, "structure", nil, usual.Name+" finds no servers here, so the file is read as that of "+chosen.client.Name,
			"if it is meant for "+usual.Name+`, put them under "`+usual.Section()+`"`)
	}
	f.Client, f.project = chosen.client, chosen.project
}

func (f *File) hasMarker(c *Client) bool {
	return c.markerFile != "" && exists(filepath.Join(filepath.Dir(f.abs), c.markerFile)) ||
		c.markerText != "" && bytes.Contains(f.doc.text, []byte(c.markerText))
}

// otherReaderTakes reports whether a key that the file's client ignores means something to another
// client whose marker the file has.
func (f *File) otherReaderTakes(key string) bool {
	return slices.ContainsFunc(f.marked, func(c *Client) bool {
		role := c.allKeys()[key]
		return role != Unknown && role != Ignored
	})
}

func (f *File) hasServersOf(c *Client) bool {
	_, found := f.sectionOf(c)
	return found
}

// clientByShape returns the client that keeps its servers under the same key as this file does, or
// nil. "mcpServers" is too common to identify a client. If two clients use the same key, the later row
// is taken, as the more general one.
func (f *File) clientByShape() *Client {
	if f.hasServersOf(unknownClient()) {
		return nil
	}
	for _, client := range slices.Backward(Clients()) {
		section, found := f.sectionOf(client)
		if found && len(section) > 0 {
			return client
		}
	}
	return nil
}
