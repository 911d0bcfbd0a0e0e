package records

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A Server holds everything that may decide what a server says. A record is used only if all of it but
// the Label is the same. Only the Label is stored as plain text.
type Server struct {
	Label     Label
	Identity  []string // its folder and command, or its URL
	Variables []string // as NAME=VALUE, in any order
	Settings  []string // the rest, such as the bridge's version and flags

	// Stamps describes the server's files as they are now, each under a name that is fit for the log. It is optional.
	Stamps func() map[string]string
}

// A Label tells a person which server a record is of. It must hold no secret.
type Label struct {
	Command []string `json:"command,omitempty"`
	Name    string   `json:"name,omitempty"` // in a config file, in place of Command
	URL     string   `json:"url,omitempty"`  // in place of Command
	Dir     string   `json:"dir,omitempty"`
}

// A file's name is prefix, variant and clientSuffix. The stamps are inside the file, so that the
// record of an edited server replaces the old one.
const extension = ".record"

func (s Server) prefix() string { return digest(s.Identity...) + "-" }

func (s Server) variant() string {
	return digest(digest(s.Settings...), digest(slices.Sorted(slices.Values(s.Variables))...))
}

func clientSuffix(client string) string { return "-" + digest(client) + extension }

func (s Server) stamps() map[string]string {
	stamps := map[string]string{}
	if s.Stamps != nil {
		for name, stamp := range s.Stamps() {
			stamps[name] = digest(stamp)
		}
	}
	return stamps
}

// fingerprints returns one byte of a digest for each variable. That nearly always shows which one
// has changed. A longer digest would confirm a guess at a short password.
func (s Server) fingerprints() map[string]string {
	fingerprints := map[string]string{}
	for _, variable := range s.Variables {
		name, _, _ := strings.Cut(variable, "=")
		fingerprints[name] = digest(variable)[:2]
	}
	return fingerprints
}

// differences lists the names whose values are not the same in both, with commas between them.
func differences(ours, theirs map[string]string) string {
	all := maps.Clone(ours)
	maps.Copy(all, theirs)
	maps.DeleteFunc(all, func(name, _ string) bool { return ours[name] == theirs[name] })
	return strings.Join(slices.Sorted(maps.Keys(all)), ",")
}

func digest(texts ...string) string {
	hash := sha256.New()
	for _, text := range texts {
		fmt.Fprintf(hash, "%d:%s", len(text), text)
	}
	return hex.EncodeToString(hash.Sum(nil)[:12])
}
