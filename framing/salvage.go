package framing

import (
	"bytes"
	"strings"
	"unicode/utf8"
)

// A salvager finds the id and the kind of a message that is too broken or too large to
// parse, so that its call can fail at once. It keeps only a few bytes of what it is fed.
type salvager struct {
	depth    int // of brackets; 1 is the envelope
	inString bool
	escaped  bool   // the last byte was a backslash in a string
	finished bool   // the envelope has ended, or the text is no object
	token    []byte // the top-level key or value being read
	key      string // of the value being read, with its quotes

	afterText                        bool // the object does not begin its line
	id                               JSON
	version, method, result, failure bool // whether the keys "jsonrpc", "method", "result" and "error" were seen
}

const maxSalvagedToken = 256

// skipText drops what stands before the first object of a line, such as "Loading...".
func (s *salvager) skipText(start []byte) []byte {
	at := max(bytes.IndexByte(start, '{'), 0)
	s.afterText = len(bytes.TrimSpace(start[:at])) > 0
	return start[at:]
}

func (s *salvager) feed(text []byte) {
	for _, c := range text {
		switch {
		case s.finished || s.depth > 1 && s.settled():
			return
		case s.inString:
			s.inString = s.escaped || c != '"'
			s.escaped = !s.escaped && c == '\\'
			s.keep(c)
		case isSpace(c):
		case s.depth == 0:
			s.depth, s.finished = 1, c != '{'
		case c == '{' || c == '[':
			s.depth++
		case s.depth > 1:
			s.inString = c == '"'
			if c == '}' || c == ']' {
				s.depth--
			}
		case c == ':':
			s.endKey()
		case c == ',' || c == '}':
			s.endValue()
			s.finished = c == '}'
		default:
			s.inString = c == '"'
			s.keep(c)
		}
	}
}

func (s *salvager) keep(c byte) {
	if s.depth == 1 && len(s.token) <= maxSalvagedToken {
		s.token = append(s.token, c)
	}
}

func (s *salvager) endKey() {
	s.key, s.token = string(s.token), s.token[:0]
	s.version = s.version || s.key == `"jsonrpc"`
	s.method = s.method || s.key == `"method"`
	s.result = s.result || s.key == `"result"`
	s.failure = s.failure || s.key == `"error"`
}

func (s *salvager) endValue() {
	id := JSON(s.token)
	if s.key == `"id"` && s.id == "" && len(id) <= maxSalvagedToken && (id.IsString() || id.IsNumber()) &&
		scanValue(string(id), 0, 0) == len(id) && utf8.Valid(s.token) {
		s.id = id
	}
	s.key, s.token = "", s.token[:0]
}

// settled reports whether the salvager knows all that it can learn, so that no more text need be fed.
func (s *salvager) settled() bool {
	return s.finished || s.id != "" && (s.result || s.version && (s.method || s.failure))
}

func (s *salvager) report(err error) *BadMessage {
	if s.afterText && (s.method || !s.version) { // a debug line that quotes JSON, and that JSON is no response
		return &BadMessage{Err: err}
	}
	// A JSON log line may well have an "id" and an "error"; it must not fail a call.
	return &BadMessage{Err: err, ID: s.id, Request: s.method && s.version, Response: !s.method && (s.version || s.result)}
}

// CutLastObject splits a line before the JSON object that ends it. Both results are empty if there is none.
// It only matches brackets, and works backwards, since the text before the object may have brackets too.
func CutLastObject(line string) (before, object string) {
	line = strings.TrimRight(line, " \t\r")
	if !strings.HasSuffix(line, "}") {
		return "", ""
	}
	depth, inString := 0, false
	for i := len(line) - 1; i >= 0; i-- {
		switch c := line[i]; {
		case c == '"':
			backslashes := i - len(strings.TrimRight(line[:i], `\`))
			if !inString || backslashes%2 == 0 {
				inString = !inString
			}
		case inString:
		case c == '}':
			depth++
		case c == '{' && depth > 1:
			depth--
		case c == '{':
			return line[:i], line[i:]
		}
	}
	return "", ""
}
