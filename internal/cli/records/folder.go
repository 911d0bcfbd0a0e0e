package records

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	temporaryExtension = ".tmp"

	// A file is deleted once its modification time is this old. Each use of a record renews that time.
	recordLifetime    = 30 * 24 * time.Hour
	temporaryLifetime = time.Minute // a temporary file this old was left by a killed writer
)

// writeWhole replaces a file, so that a reader gets the old one or the new. It does not sync: a file
// that a power cut has torn fails its checksum.
func writeWhole(path string, text []byte) error {
	folder := filepath.Dir(path)
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(folder, "*"+temporaryExtension) // with mode 0600
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	err = cmp.Or(err, file.Close())
	if err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return err
}

func markUsed(path string) {
	_ = os.Chtimes(path, time.Time{}, time.Now()) // at worst the record goes early
}

// sweep deletes the old records of all servers, and what killed writers have left.
func sweep(folder string) {
	lifetimes := map[string]time.Duration{extension: recordLifetime, temporaryExtension: temporaryLifetime}
	for _, name := range names(folder) {
		path := filepath.Join(folder, name)
		lifetime, isOurs := lifetimes[filepath.Ext(name)]
		if info, err := os.Lstat(path); err == nil && isOurs && time.Since(info.ModTime()) > lifetime {
			_ = os.Remove(path) // the next sweep tries again
		}
	}
}

// names returns the names of the files in folder, sorted.
func names(folder string) (all []string) {
	entries, _ := os.ReadDir(folder) // a folder that cannot be read has no records
	for _, entry := range entries {
		all = append(all, entry.Name())
	}
	return all
}

// A Listed is a server that has records.
type Listed struct {
	Label
	Saved time.Time // of the newest
}

// List returns each server once, the newest first.
func List(folder string) []Listed {
	newest := map[string]Listed{}
	for _, name := range names(folder) {
		if filepath.Ext(name) != extension {
			continue
		}
		identity, _, _ := strings.Cut(name, "-")
		if h, err := readHeader(filepath.Join(folder, name)); err == nil && h.Saved.After(newest[identity].Saved) {
			newest[identity] = Listed{h.Label, h.Saved}
		}
	}
	return slices.SortedFunc(maps.Values(newest), func(a, b Listed) int { return b.Saved.Compare(a.Saved) })
}
