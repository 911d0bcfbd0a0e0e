package kit

import (
	"encoding/json"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

// A Journal is the file that the fixture's -journal flag names. All its processes append to it.
type Journal struct {
	Path string

	t testing.TB
}

// An Event is one entry of a Journal.
type Event struct {
	Kind    string // start, receive, state, cancelled, withdrawn, eof, term, GET or DELETE
	PID     int
	Time    time.Time
	Message JSON        // as received, up to 256 KiB
	Header  http.Header // over HTTP
}

// NewJournal makes an empty journal.
func NewJournal(t testing.TB) Journal { return Journal{File(t, "journal", ""), t} }

// Events returns the events of one kind so far.
func (j Journal) Events(kind string) (events []Event) {
	j.t.Helper()
	data, err := os.ReadFile(j.Path)
	if err != nil {
		j.t.Fatal(err)
	}
	for line := range strings.Lines(string(data)) {
		var e Event
		if json.Unmarshal([]byte(line), &e) == nil && e.Kind == kind { // The last line may be half written.
			e.Message = JSON(e.Message.Str())
			events = append(events, e)
		}
	}
	return events
}

// Received returns the messages with this method that have reached the server; "" gives responses.
func (j Journal) Received(method string) []Event {
	j.t.Helper()
	return slices.DeleteFunc(j.Events("receive"), func(e Event) bool { return e.Message.Method() != method })
}

// Count returns how many messages holding text have reached the server.
func (j Journal) Count(text string) int {
	j.t.Helper()
	return len(j.Await(0, "receive", text))
}

// Await waits until there are n events of a kind whose message holds text, and returns them.
func (j Journal) Await(n int, kind, text string) (events []Event) {
	j.t.Helper()
	Eventually(j.t, "the server's event "+kind+" "+text, func() bool {
		events = slices.DeleteFunc(j.Events(kind), func(e Event) bool { return !strings.Contains(string(e.Message), text) })
		return len(events) >= n
	})
	return events
}

// Alive returns the processes that write to the journal and still run. It reads /proc.
func (j Journal) Alive() (pids []int) {
	j.t.Helper()
	for _, start := range j.Events("start") {
		if strings.Contains(proc(start.PID, "cmdline"), j.Path) { // The id may be another program's by now.
			pids = append(pids, start.PID)
		}
	}
	return pids
}

// MostAtOnce returns the largest number of processes that had started and not yet seen the end of their input.
func (j Journal) MostAtOnce() (most int) {
	j.t.Helper()
	ends := j.Events("eof")
	for n, start := range j.Events("start") {
		running := n + 1
		for _, end := range ends {
			if !end.Time.After(start.Time) {
				running--
			}
		}
		most = max(most, running)
	}
	return most
}
