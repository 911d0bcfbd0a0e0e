// Package records stores what --lazy keeps of each server, as files in one folder.
//
// Start with [Store]. key.go says which file belongs to a server and a client, format.go what is in a
// file, and folder.go how files are written, listed and deleted.
package records

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"mcp-bridge/bridge/keep"
	"mcp-bridge/internal/bounded"
)

// Answers that were loaded stay in memory for sharing, within these bounds.
const (
	sharedFor      = time.Hour
	maxSharedBytes = 64 << 20
)

// A Store is the [keep.Records] of one server. Any number of processes may use its folder at once.
type Store struct {
	folder    string
	server    Server
	log       *slog.Logger
	explained sync.Once // logs the reason for a miss
	warned    sync.Once // warns that the folder cannot be written

	mu     sync.Mutex
	stamps map[string]string            // as of the last Load; nil before that, and after Drop
	bodies *bounded.Map[uint32, string] // by checksum; mu makes sure that the first of equal bodies stays
}

// Open returns a Store, and touches no file. folder is a full path, and is made at the first Save.
func Open(folder string, server Server, log *slog.Logger) *Store {
	return &Store{folder: folder, server: server, log: log, bodies: bounded.New[uint32, string](sharedFor, maxSharedBytes)}
}

// Load implements [keep.Records].
func (s *Store) Load(client string) (keep.Record, bool) {
	stamps := s.server.stamps()
	s.mu.Lock()
	s.stamps = stamps
	s.mu.Unlock()

	path := s.path(client)
	h, body, err := readRecord(path)
	if err != nil {
		s.explainVariables(client)
		return keep.Record{}, false
	}
	if changed := differences(stamps, h.Stamps); changed != "" {
		s.explain("--lazy starts the server, because a file has changed since its record was made", "changed", changed)
		return keep.Record{}, false
	}
	markUsed(path)
	return h.record(s.share(h.Checksum, body)), true
}

// share returns one string for equal bodies, so that a serve's sessions do not each hold a copy.
func (s *Store) share(checksum uint32, body []byte) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	known, _ := s.bodies.Get(checksum)
	if known != string(body) {
		known = string(body)
		s.bodies.Put(checksum, known, len(known))
	}
	return known
}

// Save implements [keep.Records]. The record gets the stamps of the last Load, which came before the server
// started. Fresh stamps could pair a file that was edited since then with the old code's answers.
func (s *Store) Save(client string, record keep.Record) {
	s.mu.Lock()
	stamps := s.stamps
	s.mu.Unlock()
	if stamps == nil {
		stamps = s.server.stamps()
	}
	h := header{Label: s.server.Label, Stamps: stamps, Variables: s.server.fingerprints()}
	if err := writeWhole(s.path(client), encode(h, record)); err != nil {
		s.warn(err)
		return
	}
	sweep(s.folder)
}

// Drop implements [keep.Records]. It also deletes the server's records for other variables and settings.
func (s *Store) Drop() {
	s.mu.Lock()
	s.stamps = nil
	s.mu.Unlock()
	for _, path := range s.siblings() {
		if err := os.Remove(path); err != nil && !os.IsNotExist(err) {
			s.warn(err)
		}
	}
}

func (s *Store) path(client string) string {
	return filepath.Join(s.folder, s.server.prefix()+s.server.variant()+clientSuffix(client))
}

// siblings returns the paths of the server's records, whatever their variables, settings and client.
func (s *Store) siblings() (paths []string) {
	prefix := s.server.prefix()
	for _, name := range names(s.folder) {
		if strings.HasPrefix(name, prefix) && strings.HasSuffix(name, extension) {
			paths = append(paths, filepath.Join(s.folder, name))
		}
	}
	return paths
}

// explainVariables compares our variables with those of the newest record for this server and client.
func (s *Store) explainVariables(client string) {
	var newest header
	suffix := clientSuffix(client)
	for _, path := range s.siblings() {
		if !strings.HasSuffix(path, suffix) {
			continue
		}
		if h, err := readHeader(path); err == nil && h.Saved.After(newest.Saved) {
			newest = h
		}
	}
	changed := differences(s.server.fingerprints(), newest.Variables)
	if !newest.Saved.IsZero() && changed != "" {
		s.explain("--lazy starts the server, because its record was made with other variables", "variables", changed,
			"hint", "if that happens in each window, use --clean-env, with --env NAME for each variable that the server needs")
	}
}

func (s *Store) explain(message string, details ...any) {
	s.explained.Do(func() { s.log.Info(message, details...) })
}

func (s *Store) warn(cause error) {
	s.warned.Do(func() {
		s.log.Warn("--lazy cannot update its record of the server", "cause", cause, "hint", "set MCP_BRIDGE_HOME to a folder that you can write to")
	})
}
