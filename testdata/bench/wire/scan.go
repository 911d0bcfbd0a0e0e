// Package wire is what the benchmark's client and servers share. They compete with the bridge for
// the processor, so they find fields by searching bytes and answer from prepared ones. That is
// sound only for the benchmark's own messages. Start at Server.Handle.
package wire

import (
	"bytes"
	"errors"
	"io"
	"slices"
)

// Field returns the string or number after the first key, such as `"method":`, or nil.
// A string keeps its quotes.
func Field(message []byte, key string) []byte {
	_, rest, found := bytes.Cut(message, []byte(key))
	rest = bytes.TrimLeft(rest, " ")
	if !found || len(rest) == 0 {
		return nil
	}
	if rest[0] == '"' {
		return rest[:bytes.IndexByte(rest[1:], '"')+2]
	}
	return rest[:max(0, bytes.IndexAny(rest, ",} \n"))]
}

// Envelope is Field for a key of the envelope, which stands near one end of a message.
func Envelope(message []byte, key string) []byte {
	const reach = 160
	if at := bytes.Index(message[:min(reach, len(message))], []byte(key)); at >= 0 {
		return Field(message[at:], key)
	}
	return Field(message[max(0, len(message)-reach):], key)
}

// A Splitter finds the messages of a pipe, a JSON body or an event stream, and reuses its buffer.
type Splitter struct{ buffer []byte }

// Each passes on the messages of r until it ends. A message is valid only during the call.
func (s *Splitter) Each(r io.Reader, each func(message []byte)) error {
	emit := func(line []byte) {
		line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("data:")))
		if len(line) > 0 && line[0] == '{' {
			each(line)
		}
	}
	for s.buffer = s.buffer[:0]; ; {
		held := len(s.buffer)
		s.buffer = slices.Grow(s.buffer, max(4096, held/4))
		n, err := r.Read(s.buffer[held:cap(s.buffer)])
		s.buffer = s.buffer[:held+n]
		start := 0
		for from := held; ; from = start {
			end := bytes.IndexByte(s.buffer[from:], '\n')
			if end < 0 {
				break
			}
			emit(s.buffer[start : from+end])
			start = from + end + 1
		}
		if start > 0 {
			s.buffer = s.buffer[:copy(s.buffer, s.buffer[start:])]
		}
		if errors.Is(err, io.EOF) {
			emit(s.buffer)
			return nil
		} else if err != nil {
			return err
		}
	}
}
