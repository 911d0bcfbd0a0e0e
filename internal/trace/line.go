package trace

import (
	"encoding/base64"
	"os"
	"strings"
	"time"
	"unicode/utf8"

	"mcp-bridge/framing"
)

const (
	// version goes up when a field changes its meaning. Users keep traces, and write tools for them.
	version   = 1
	lineStart = `{"trace":`

	// keptOfOversized is how much the trace shows of a message past --max-message.
	keptOfOversized = 1024
)

var (
	pid        = framing.Int(int64(os.Getpid()))
	lineBreaks = strings.NewReplacer("\n", "\t", "\r", "\t")
)

// A line is one event. docs/developing.md describes what it becomes in the file.
type line struct {
	Conversation
	time     time.Time
	outgoing bool     // from the bridge
	text     string   // as it crossed the wire
	size     int      // the full size of the text, if it was cut short
	failure  string   // why an HTTP request has no status
	secrets  []string // the secrets that were known at the time
}

// format runs in the writer's goroutine, so no call waits for it.
func (l *line) format(droppedBefore int64) framing.JSON {
	from, to := l.peer, "bridge"
	if l.outgoing {
		from, to = to, from
	}
	contentKey, content := l.content()
	return framing.Object(
		"trace", framing.Int(version), "time", framing.Quote(l.time.UTC().Format("2006-01-02T15:04:05.000000Z")), "pid", pid,
		"from", framing.Quote(from), "to", framing.Quote(to), "conversation", framing.Int(l.number), "server", framing.QuoteIfAny(l.name),
		"exchange", numberIfAny(l.exchange), "http", framing.QuoteIfAny(l.method), "status", numberIfAny(int64(l.status)),
		"error", framing.QuoteIfAny(l.mask(l.failure)), "dropped", numberIfAny(droppedBefore), "size", numberIfAny(int64(l.size)),
		contentKey, content)
}

func (l *line) content() (key, value framing.JSON) {
	text := l.mask(l.text)
	if l.size > 0 {
		return "text", framing.Quote(text[:min(len(text), keptOfOversized)])
	}
	if !utf8.ValidString(text) {
		return "base64", framing.Quote(base64.StdEncoding.EncodeToString([]byte(text)))
	}
	for _, err := range framing.ParseAll(text) {
		if err != nil {
			return "text", framing.QuoteIfAny(text)
		}
	}
	return "message", framing.JSON(lineBreaks.Replace(strings.TrimSpace(strings.TrimPrefix(text, "\uFEFF"))))
}

func numberIfAny(n int64) framing.JSON {
	if n == 0 {
		return ""
	}
	return framing.Int(n)
}
