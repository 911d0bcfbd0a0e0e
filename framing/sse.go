package framing

import (
	"errors"
	"io"
	"strconv"
	"strings"
	"time"
)

// An Event is a server-sent event. Its type is empty or "message" for an MCP message.
type Event struct{ Type, Data string }

// An EventReader reads server-sent events as the HTML standard defines them.
type EventReader struct {
	LastID string        // where a broken stream resumes
	Retry  time.Duration // how long the server wants a client to wait before it resumes

	*LineReader
	id      string // the last id read; it becomes LastID when its event is complete
	damaged bool   // the current event lost a line to the limit
}

// NewEventReader returns a reader of events with at most limit bytes of data.
func NewEventReader(r io.Reader, limit int) *EventReader {
	lines := NewLineReader(r, limit)
	lines.events = true
	return &EventReader{LineReader: lines}
}

// Next returns the next event that has data. After a *BadMessage it can be called again.
func (r *EventReader) Next() (Event, error) {
	var event Event
	var more strings.Builder // the data, once it has a second line
	for {
		line, err := r.LineReader.Next()
		if err != nil {
			_, r.damaged = errors.AsType[*BadMessage](err)
			return Event{}, err
		}
		field, value, _ := strings.Cut(strings.TrimPrefix(line, byteOrderMark), ":")
		value = strings.TrimPrefix(value, " ")
		switch {
		case line == "":
			if r.id != "" {
				r.LastID = r.id
			}
			r.damaged = false
			if event.Data != "" {
				return event, nil
			}
			event = Event{}
		case field == "data" && !r.damaged:
			event.Data = appendLine(&more, event.Data, value)
			if len(event.Data) > r.limit {
				r.damaged = true
				var remains salvager
				remains.feed([]byte(event.Data))
				return Event{}, remains.report(TooLarge(r.limit, "--max-message"))
			}
		case field == "event":
			event.Type = value
		case field == "id" && !strings.Contains(value, "\x00"):
			r.id = value
		case field == "retry":
			if ms, err := strconv.ParseUint(value, 10, 32); err == nil {
				r.Retry = time.Duration(ms) * time.Millisecond
			}
		}
	}
}

// appendLine returns data with line added. It copies nothing for the usual event, which has one line
// of data.
func appendLine(b *strings.Builder, data, line string) string {
	if data == "" {
		return line
	}
	if b.Len() == 0 {
		b.WriteString(data)
	}
	b.WriteByte('\n')
	b.WriteString(line)
	return b.String()
}

// WriteEvent writes m as a server-sent event.
func WriteEvent(w io.Writer, m io.WriterTo) error {
	if _, err := io.WriteString(w, "event: message\ndata: "); err != nil {
		return err
	}
	if _, err := m.WriteTo(w); err != nil {
		return err
	}
	_, err := io.WriteString(w, "\n\n")
	return err
}
