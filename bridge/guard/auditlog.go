package guard

import (
	"bufio"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/gofrs/flock"

	"mcp-bridge/framing"
)

// A record is one line: recordStart, its members, hashStart, the hash in hex, and `"}`.
const (
	auditMagic   = `{"mcpBridgeAudit":`
	auditVersion = "1"
	recordStart  = auditMagic + auditVersion + ","
	hashStart    = `,"hash":"`
)

// An auditLog is a file of records in a hash chain: each record's hash covers the hash of the one
// before. Several processes may append to it.
type auditLog struct {
	path    string
	batcher batcher // of the records' bodies

	mu     sync.Mutex   // held across the write, since the chain needs an order
	lock   *flock.Flock // on a separate file, because on Windows a lock on the log would block its readers
	file   *os.File
	opened fs.FileInfo // identifies the open file, since after a rotation the path names another
	size   int64       // of the file when we last saw it
	head   string      // the hash of its last record
	torn   bool        // its last line has no end
}

func openAudit(path string) (*auditLog, error) {
	// The lock's file is opened for each record. O_NONBLOCK has no effect on a regular file, but saves
	// the system calls with which package os would set that mode and clear it again.
	a := &auditLog{path: path, lock: flock.New(path+".lock", flock.SetFlag(os.O_CREATE|os.O_RDONLY|syscall.O_NONBLOCK))}
	a.batcher.write = func(bodies []string) error {
		return a.locked(func() error { return a.write(bodies) })
	}
	err := a.catchUp() // first without the lock, so that a wrong path leaves no lock file behind
	if err == nil {
		err = a.locked(a.catchUp)
	}
	if err != nil {
		a.close()
		return nil, framing.Failf("open the audit log: %w", err).
			WithHint("give --audit a new file, or an earlier audit log, in a folder that you can write to")
	}
	return a, nil
}

func (a *auditLog) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.file.Close()
	a.file = nil
}

func (a *auditLog) locked(work func() error) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := a.lock.Lock(); err != nil {
		return err
	}
	return errors.Join(work(), a.lock.Unlock())
}

// append returns once a record with these keys and values is in the file. Records that arrive together
// share one lock and one write, since those cost far more than building a record.
func (a *auditLog) append(pairs []framing.JSON) error {
	members := string(framing.Object(pairs...))
	body := recordStart + showHidden(members[1:len(members)-1])
	return a.batcher.submit(body)
}

// write chains records to the end of the file, in one write.
func (a *auditLog) write(bodies []string) error {
	if err := a.catchUp(); err != nil {
		return err
	}
	var lines []string
	if a.torn {
		lines = append(lines, "\n")
	}
	head := a.head
	for _, body := range bodies {
		head = digest(head + body)
		lines = append(lines, body, hashStart, head, "\"}\n")
	}
	written, err := a.file.WriteString(strings.Join(lines, ""))
	if err != nil {
		return err
	}
	a.size += int64(written)
	a.head, a.torn = head, false
	return nil
}

// catchUp brings a up to date with the file. Other processes may have appended to it, died in the
// middle of a line, or rotated it.
func (a *auditLog) catchUp() error {
	now, err := os.Stat(a.path)
	if err != nil || a.file == nil || !os.SameFile(now, a.opened) {
		a.file.Close()
		a.file, err = openRotatable(a.path)
		if err != nil {
			return err
		}
		now, err = a.file.Stat()
		if err != nil {
			return err
		}
		a.opened, a.size = now, -1
	}
	if now.Size() == a.size {
		return nil
	}
	if !now.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", a.path)
	}
	if err := a.findHead(now.Size()); err != nil {
		return err
	}
	a.size = now.Size()
	return nil
}

// findHead reads backwards to the last whole record.
func (a *auditLog) findHead(size int64) error {
	for window := min(size, 8192); ; window = min(size, window*8) {
		tail := make([]byte, window)
		if _, err := a.file.ReadAt(tail, size-window); err != nil {
			return err
		}
		lines := strings.Split(string(tail), "\n")
		a.head, a.torn = "", lines[len(lines)-1] != ""
		if window < size {
			lines = lines[1:] // its start is cut off
		}
		for _, line := range slices.Backward(lines) {
			if isTorn(line) {
				continue
			}
			_, a.head = splitRecord(line)
			if a.head == "" {
				return fmt.Errorf("%s ends in something other than an audit record of version %s", a.path, auditVersion)
			}
			return nil
		}
		if window == size {
			return nil
		}
	}
}

// isTorn reports whether line is the beginning of a record, as a killed writer leaves it.
func isTorn(line string) bool {
	return strings.HasPrefix(recordStart, line) || strings.HasPrefix(line, recordStart) && !json.Valid([]byte(line))
}

// splitRecord returns the part of line that its hash covers, and the hash; or "" twice.
func splitRecord(line string) (body, hash string) {
	line, ended := strings.CutSuffix(line, `"}`)
	at := strings.LastIndex(line, hashStart)
	if !strings.HasPrefix(line, recordStart) || at < 0 || !ended {
		return "", ""
	}
	return line[:at], line[at+len(hashStart):]
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

// IsAuditLog reports whether a file that begins with start is an audit log, of any version.
// It needs no more than the first 64 bytes.
func IsAuditLog(start []byte) bool { return strings.HasPrefix(string(start), auditMagic) }

// An AuditSummary describes the part of an audit log whose chain holds.
type AuditSummary struct {
	Records int
	Head    string // the last hash; only a copy of it kept elsewhere can reveal a truncated or rewritten log
	Torn    []int  // lines that a killed writer left unfinished; the chain skips them
}

// VerifyAudit follows the chain of an audit log. Its error names the first line that breaks it.
func VerifyAudit(log io.Reader) (summary AuditSummary, err error) {
	lines := bufio.NewReader(log)
	for number := 1; ; number++ {
		line, err := lines.ReadString('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return summary, err
		}
		if line == "" {
			return summary, nil
		}
		line = strings.TrimRight(line, "\r\n")
		switch body, hash := splitRecord(line); {
		case hash == digest(summary.Head+body):
			summary.Records++
			summary.Head = hash
		case isTorn(line):
			summary.Torn = append(summary.Torn, number)
		case hash == "":
			return summary, fmt.Errorf("line %d is not an audit record of version %s", number, auditVersion)
		default:
			return summary, fmt.Errorf("line %d breaks the hash chain: it was edited, or lines before it were removed or moved", number)
		}
	}
}
