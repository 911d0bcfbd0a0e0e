package records

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"hash/crc32"
	"maps"
	"os"
	"slices"
	"time"

	"mcp-bridge/bridge/keep"
)

const version = 1

var errUnusable = errors.New("the record is damaged, or of another version")

// A header is a file's first line. The body follows it: each answer as the server sent it, and a line
// break. Loading therefore parses no answer, however long the lists are.
type header struct {
	Version int `json:"version"`
	Label
	Saved        time.Time         `json:"saved"`
	IgnoresRoots bool              `json:"ignores_roots"`
	Stamps       map[string]string `json:"stamps"`
	Variables    map[string]string `json:"variables"`
	Answers      []answer          `json:"answers"` // in the body's order
	Checksum     uint32            `json:"crc32"`   // of the body
}

type answer struct {
	Method string `json:"method"`
	Bytes  int    `json:"bytes"` // without the line break
}

// encode completes h, and returns the whole file.
func encode(h header, record keep.Record) []byte {
	h.Version, h.Saved, h.IgnoresRoots = version, record.Saved, record.IgnoresRoots
	var body []byte
	for _, method := range slices.Sorted(maps.Keys(record.Answers)) {
		for _, text := range record.Answers[method] {
			h.Answers = append(h.Answers, answer{method, len(text)})
			body = append(append(body, text...), '\n')
		}
	}
	h.Checksum = crc32.ChecksumIEEE(body)
	line, _ := json.Marshal(h) // it fails only for a year past 9999, and an empty header is a miss
	return slices.Concat(line, []byte{'\n'}, body)
}

// readRecord returns the header and the body of a file. It fails unless the body's sizes and checksum
// match the header.
func readRecord(path string) (header, []byte, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return header{}, nil, err
	}
	line, body, _ := bytes.Cut(text, []byte{'\n'})
	h, err := parseHeader(line)
	if err != nil || !h.describes(body) {
		return header{}, nil, errUnusable
	}
	return h, body, nil
}

func readHeader(path string) (header, error) {
	file, err := os.Open(path)
	if err != nil {
		return header{}, err
	}
	defer file.Close()
	line, err := bufio.NewReader(file).ReadBytes('\n')
	if err != nil {
		return header{}, err
	}
	return parseHeader(line)
}

func parseHeader(line []byte) (h header, _ error) {
	if json.Unmarshal(line, &h) != nil || h.Version != version {
		return header{}, errUnusable
	}
	return h, nil
}

func (h header) describes(body []byte) bool {
	rest := body
	for _, a := range h.Answers {
		if a.Bytes < 0 || a.Bytes >= len(rest) || rest[a.Bytes] != '\n' {
			return false
		}
		rest = rest[a.Bytes+1:]
	}
	return len(rest) == 0 && crc32.ChecksumIEEE(body) == h.Checksum
}

// record returns the Record in a file. Its answers are substrings of body, and so share its memory.
func (h header) record(body string) keep.Record {
	answers := map[string][]string{}
	for _, a := range h.Answers {
		answers[a.Method] = append(answers[a.Method], body[:a.Bytes])
		body = body[a.Bytes+1:]
	}
	return keep.Record{Saved: h.Saved, IgnoresRoots: h.IgnoresRoots, Answers: answers}
}
