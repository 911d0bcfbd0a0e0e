package watch

import (
	"hash/maphash"
	"io"
	"io/fs"
	"os"
	"time"
)

// One walk reads at most readBudget bytes, and counts each file as at least leastReadCost. A file
// beyond that is judged by its size, time and identity alone.
const (
	readBudget    = 64 << 20
	leastReadCost = 32 << 10
)

var digestSeed = maphash.MakeSeed()

// A role says how the command line names a file. If a file has two roles, the greater counts.
type role int8

const (
	unnamedFile role = iota
	outputFile       // it is an argument that git ignores, so its folder is taken for a build's output
	programFile      // it is the server's command, and so is code, whatever its name
	watchedFile      // it has a --watch of its own, so each change counts
)

// A file is the state of one file at a walk. It is immutable, and nil if there was no such file.
type file struct {
	info        fs.FileInfo
	digest      uint64 // of its content; 0 if that was not read
	role        role
	handWritten bool // as far as its name and its first lines tell
	racy        bool // it was read so soon after a write that the next write may get the same time
}

func readFile(path string, info fs.FileInfo) *file {
	f := &file{info: info, racy: time.Since(info.ModTime()).Abs() < clockStep(info.ModTime())}
	content, err := os.Open(path)
	if err != nil {
		return f
	}
	defer content.Close()
	var hash maphash.Hash
	hash.SetSeed(digestSeed)
	head, _ := io.ReadAll(io.TeeReader(io.LimitReader(content, 256), &hash))
	if _, err := io.Copy(&hash, content); err == nil {
		f.digest, f.handWritten = hash.Sum64(), isHandWritten(path, head)
	}
	return f
}

// clockStep returns how long the file system may go on giving this same modification time to new
// writes. FAT counts in steps of 2 s, and others follow the kernel's tick.
func clockStep(modified time.Time) time.Duration {
	if modified.Nanosecond() == 0 {
		return 3 * time.Second
	}
	return 50 * time.Millisecond
}

// looksLike reports whether info has the size, time, mode and identity that f had.
func (f *file) looksLike(info fs.FileInfo) bool {
	return f != nil && f.info.Size() == info.Size() && f.info.ModTime().Equal(info.ModTime()) && f.info.Mode() == info.Mode() && os.SameFile(f.info, info)
}

func (f *file) isEmpty() bool { return f == nil || f.info.Size() == 0 }

// differ reports whether a file has changed. Writing what it holds already is no change, but touching
// an empty file that has its own --watch is.
func differ(was, is *file) bool {
	switch {
	case was == is:
		return false
	case was == nil || is == nil:
		return true
	case was.digest == 0 || is.digest == 0 || is.role == watchedFile && is.isEmpty():
		return !was.looksLike(is.info)
	}
	return was.digest != is.digest
}
