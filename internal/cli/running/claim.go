// Package running keeps a record of each serve and each shared background, for as long as it runs.
//
// A process claims a path, its stem, by locking STEM.lock, and describes itself in STEM.json. The
// system frees the lock however the process ends, so a record counts only while its lock is held.
// The file STEM itself is the process's own, such as a socket. Start with [Claim] and [List].
package running

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
	"github.com/natefinch/atomic"
)

const lockSuffix, recordSuffix = ".lock", ".json"

// ErrClaimed says that another process holds a stem.
var ErrClaimed = errors.New("another process holds the lock")

// A Claim is this process's hold on a stem. It must be released.
type Claim struct {
	stem string
	lock *flock.Flock
}

// NewClaim takes stem, and removes what killed processes have left in its folder.
func NewClaim(stem string) (*Claim, error) {
	if err := os.MkdirAll(filepath.Dir(stem), 0o700); err != nil {
		return nil, err
	}
	sweep(filepath.Dir(stem))
	c := &Claim{stem, flock.New(stem + lockSuffix)}
	locked, err := c.lock.TryLock()
	if err != nil {
		return nil, err
	}
	if !locked || !c.IsCurrent() {
		return nil, errors.Join(ErrClaimed, c.lock.Close())
	}
	c.removeContents()
	return c, nil
}

// IsCurrent reports whether the Claim still holds. It does not once it was released, or its lock file
// was deleted. Another process may then have the stem.
func (c *Claim) IsCurrent() bool {
	held, _ := c.lock.Stat()
	current, _ := os.Stat(c.lock.Path())
	return (c.lock.Locked() || c.lock.RLocked()) && os.SameFile(held, current)
}

// Publish writes the record whole, with mode 0600.
func (c *Claim) Publish(record Record) error {
	record.Version, record.Machine, record.PID = version, Machine(), os.Getpid()
	text, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return atomic.WriteFile(c.stem+recordSuffix, bytes.NewReader(text))
}

// Release gives up the stem and removes its files, unless another process has claimed it since. A file
// that cannot be removed does no harm.
func (c *Claim) Release() {
	if !c.IsCurrent() {
		_ = c.lock.Close()
		return
	}
	c.removeContents()
	err := os.Remove(c.lock.Path())
	_ = c.lock.Close()
	if err != nil { // Windows cannot remove an open file, so this second try cannot remove a successor's lock
		_ = os.Remove(c.lock.Path())
	}
}

func (c *Claim) removeContents() { _, _ = os.Remove(c.stem+recordSuffix), os.Remove(c.stem) }

// probe takes a shared lock on a stem, and returns it as free, if nobody has claimed the stem. It
// creates no file.
func probe(stem string) (free *Claim, isClaimed bool) {
	lock := flock.New(stem+lockSuffix, flock.SetFlag(os.O_RDONLY))
	locked, err := lock.TryRLock()
	if !locked {
		_ = lock.Close()
		return nil, err == nil
	}
	return &Claim{stem, lock}, false
}

// IsClaimed reports whether a live process holds stem.
func IsClaimed(stem string) bool {
	free, isClaimed := probe(stem)
	if free != nil {
		_ = free.lock.Close()
	}
	return isClaimed
}

func sweep(folder string) {
	for _, stem := range stems(folder, lockSuffix) {
		if free, _ := probe(stem); free != nil {
			free.Release()
		}
	}
}

// stems returns the stems in folder that have a file with this suffix.
func stems(folder, suffix string) []string {
	names, _ := fs.Glob(os.DirFS(folder), "*"+suffix) // the pattern is valid
	for i, name := range names {
		names[i] = filepath.Join(folder, strings.TrimSuffix(name, suffix))
	}
	return names
}
