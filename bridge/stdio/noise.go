package stdio

import (
	"errors"
	"strings"
	"time"
	"unicode/utf8"

	"mcp-bridge/framing"
	"mcp-bridge/internal/bounded"
)

// This file handles a server whose stdout holds more than lines of JSON-RPC.

const (
	// newlineWithin is how long to wait for the newline after a message.
	newlineWithin = 2 * time.Second

	// firstMessageWithin is how long a server may be silent before the log warns of it. Silence is not
	// an error, since npx may download for a minute.
	firstMessageWithin = 10 * time.Second
)

var errContentLength = framing.Errorf(framing.CodeUnavailable, "the server frames its messages with Content-Length, as a language server does").
	WithHint("an MCP stdio server writes each message on one line, ends it with a newline, and sends no headers")

// salvage handles a line that does not parse as a message.
func (p *Pipe) salvage(line string, bad *framing.BadMessage, stray func(line string)) {
	// If the server printed text with no newline, such as "Loading...", its next message is on the
	// same line.
	if text, object := framing.CutLastObject(line); text != "" && p.isAwaited(object) {
		stray(text)
		p.receive(object, stray)
		return
	}
	if !utf8.ValidString(line) {
		bad.Err = framing.Wrap(bad.Err).WithHint("the server has to write UTF-8; for one in Python, add --env PYTHONUTF8=1")
	}
	if !p.Reject(bad) {
		stray(line)
	}
}

// isAwaited reports whether text is the response to an open call, even a malformed one. Only such a
// message is salvaged from the end of a line: any other is more likely quoted in a debug line.
func (p *Pipe) isAwaited(text string) bool {
	m, err := framing.Parse(text)
	if bad, isBad := errors.AsType[*framing.BadMessage](err); isBad {
		return bad.Response && strings.Contains(text, `"jsonrpc"`) && p.Awaits(bad.ID)
	}
	_, isOurs := p.answers.Get(keyOf(m))
	return m.Method() == "" && p.Awaits(m.ID()) && !isOurs
}

// keptAnswers is how many of our answers to the server's questions are remembered. Their ids are the
// server's, so a debug line that quotes one can look like the response to a call.
const keptAnswers = 64

func keyOf(m framing.Message) bounded.Key {
	return bounded.KeyOf(string(framing.JSON(m.String()).Canonical()))
}

// endsInContentLength reports whether line ends in a Content-Length header. The header need not begin
// the line, since it may follow a body that had no newline.
func endsInContentLength(line string) bool {
	const header = "content-length:"
	name := strings.TrimRight(line, "0123456789 ")
	return strings.EqualFold(name[max(0, len(name)-len(header)):], header)
}

// readBody reads the line after headers that hold a Content-Length. Such headers may be only a dump of
// HTTP, or come before a proper line. So readBody ends the conversation only if a message follows that
// has no newline.
func (p *Pipe) readBody(lines *framing.LineReader) (string, error) {
	start := lines.Peek()
	if !strings.HasPrefix(start, "{") || !strings.Contains(start, `"jsonrpc"`) {
		return lines.Next()
	}
	refuse := func() {
		p.log.Warn(errContentLength.Error(), "hint", errContentLength.Hint)
		p.End(errContentLength)
	}
	unended := time.AfterFunc(newlineWithin, refuse)
	line, err := lines.Next()
	if unended.Stop() && endsInContentLength(line) {
		refuse()
		return "", errContentLength
	}
	return line, err
}

// warnIfSilent logs a warning if the server has not answered yet. It names the faults that look just
// like a slow start.
func (p *Pipe) warnIfSilent() {
	if !p.HasSpoken() && p.Life().Err() == nil {
		p.log.Warn("the server has not answered yet", "hint", "it may still be starting; "+
			"or it waits for a Content-Length header, which MCP does not have, or does not end its messages with a newline and flush them")
	}
}
