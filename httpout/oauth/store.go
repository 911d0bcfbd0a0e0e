package oauth

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"mcp-bridge/framing"

	"github.com/gofrs/flock"
	"github.com/natefinch/atomic"
)

const (
	lockPoll = 20 * time.Millisecond
	// lockTimeout is generous: a holder makes only a few requests.
	lockTimeout = 3 * requestTimeout
)

// A tokenStore reads and writes one entry in its server's file. It has two locks. The file lock is
// held briefly, around each use of the file. The login lock is held throughout the entry's login, and
// is taken first. The system frees both when their holder dies.
type tokenStore struct {
	cfg    *Config
	server string // as the file names it
	stem   string // the files' path, less the extension
}

func newStore(cfg *Config) *tokenStore {
	u := cfg.Server
	server := u.Scheme + "://" + strings.ToLower(u.Host) + u.EscapedPath()
	// The query tells servers apart, but may hold a key, so it is only hashed.
	name := shortHash(server + "?" + u.RawQuery + "\n" + cfg.Profile)
	return &tokenStore{cfg: cfg, server: server, stem: filepath.Join(cfg.Dir, name)}
}

func shortHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:16])
}

func (s *tokenStore) path() string { return s.stem + ".json" }

func (s *tokenStore) exists() bool {
	_, err := os.Stat(s.path())
	return err == nil && s.cfg.Dir != ""
}

// lockLogin takes the login lock.
func (s *tokenStore) lockLogin(ctx context.Context, onWait func()) (*flock.Flock, error) {
	return s.lock(ctx, "."+shortHash(s.cfg.entryKey())+".login", onWait)
}

// lock takes the lock with the given extension. If it has to wait, it first
// calls onWait.
func (s *tokenStore) lock(ctx context.Context, ext string, onWait func()) (*flock.Flock, error) {
	if err := os.MkdirAll(s.cfg.Dir, 0o700); err != nil {
		return nil, framing.Failf("make the token store: %w", err).WithHint("set MCP_BRIDGE_HOME to a folder that you can write")
	}
	l := flock.New(s.stem + ext)
	held, err := l.TryLock()
	if err == nil && !held {
		onWait()
		_, err = l.TryLockContext(ctx, lockPoll)
	}
	if err != nil {
		return nil, fmt.Errorf("wait for another copy of the bridge to release %s: %w", l.Path(), cmp.Or(context.Cause(ctx), err))
	}
	return l, nil
}

// update calls change with the entry's record, under the file lock. It saves the changes even if
// change returns an error.
func (s *tokenStore) update(ctx context.Context, change func(*record) error) error {
	ctx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	l, err := s.lock(ctx, ".lock", func() {})
	if err != nil {
		return err
	}
	defer l.Close()
	file, err := s.read()
	if err != nil {
		return err
	}
	rec := file.get(s.cfg)
	before, _ := json.Marshal(rec) // it has just been decoded
	changeErr := change(&rec)
	after, err := json.Marshal(rec)
	if err == nil && !bytes.Equal(before, after) {
		file.put(s.cfg, rec)
		err = s.write(file)
	}
	if err != nil {
		return fmt.Errorf("save the sign-in: %w", err)
	}
	return changeErr
}

// read returns the file, converted to the current version. It needs no lock, since the file is
// replaced atomically.
func (s *tokenStore) read() (serverFile, error) {
	blank := serverFile{Version: storeVersion, Server: s.server, Profile: s.cfg.Profile, SignIns: map[string]record{}}
	data, err := os.ReadFile(s.path())
	if errors.Is(err, fs.ErrNotExist) {
		return blank, nil
	} else if err != nil {
		return blank, err
	}
	var file serverFile
	err = json.Unmarshal(data, &file)
	if file.Version > storeVersion {
		return blank, framing.Failf("%s has version %d, and this mcp-bridge reads version %d", s.path(), file.Version, storeVersion).
			WithHint("upgrade mcp-bridge, or delete the file and sign in again")
	}
	if err != nil || file.Version < 1 {
		s.cfg.Log.Warn("ignoring a damaged sign-in file", "file", s.path())
		return blank, nil
	}
	file.Version = storeVersion
	if file.SignIns == nil {
		file.SignIns = blank.SignIns
	}
	return file, nil
}

// allFiles returns the file of every server and profile, by its path. It passes over any that cannot be read.
func (s *tokenStore) allFiles() map[string]serverFile {
	files := map[string]serverFile{}
	names, _ := fs.Glob(os.DirFS(s.cfg.Dir), "*.json") // the pattern is valid
	for _, name := range names {
		path := filepath.Join(s.cfg.Dir, name)
		var file serverFile
		data, err := os.ReadFile(path)
		if err == nil && json.Unmarshal(data, &file) == nil {
			files[path] = file
		}
	}
	return files
}

// allRecords returns the records for every server.
func (s *tokenStore) allRecords() (records []record) {
	for _, file := range s.allFiles() {
		records = append(records, record{Grant: file.Version1Grant})
		records = slices.AppendSeq(records, maps.Values(file.SignIns))
	}
	return records
}

// write replaces the file in one step. The temporary name is fixed, which the
// lock makes safe, so that killed writers cannot pile up copies of a token.
func (s *tokenStore) write(file serverFile) error {
	if file.isEmpty() {
		return s.remove()
	}
	data, err := json.Marshal(file)
	if err != nil {
		return err
	}
	f, err := os.OpenFile(s.stem+".tmp", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(append(data, '\n'))
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return atomic.ReplaceFile(f.Name(), s.path())
}

// remove deletes the file. It leaves the empty lock files, since another process may have them open.
func (s *tokenStore) remove() error {
	_ = os.Remove(s.stem + ".tmp") // there is one only after a kill
	return os.Remove(s.path())
}
