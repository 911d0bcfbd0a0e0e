// Package check finds what is wrong with a client's config file or with a server.
//
// Start at [Files] and [Server]. Both add to a [Report], which prints itself.
package check

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"mcp-bridge/framing"
	"mcp-bridge/internal/terminal"
)

// A Severity says how much a finding matters.
type Severity string

// Only an Error fails the check.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
	Note    Severity = "note"
)

// A Finding is one thing that is wrong, or worth knowing.
type Finding struct {
	Severity Severity `json:"severity"`
	Code     string   `json:"code"` // a fixed name for this kind of finding
	Place    string   `json:"place"`
	Cause    string   `json:"cause"`
	Fix      string   `json:"fix"`
	Detail   string   `json:"detail,omitempty"` // lines that go with it: an entry to paste, or a difference
}

// A Report is what was learned about one target.
type Report struct {
	facts    [][2]string // name and value, in the order of printing
	findings []Finding
	secrets  []string // what the server was given, and may repeat
}

// Fact records something that is neither right nor wrong.
func (r *Report) Fact(name, value string) { r.facts = append(r.facts, [2]string{name, r.hide(value)}) }

// Add records a finding, and returns it so that the caller can give it a Detail at once.
func (r *Report) Add(severity Severity, code, place, cause, fix string) *Finding {
	r.findings = append(r.findings, Finding{Severity: severity, Code: code, Place: place, Cause: r.hide(cause), Fix: fix})
	return &r.findings[len(r.findings)-1]
}

// Fail records err as an error. The hint in err, if it has one, takes the place of fix.
func (r *Report) Fail(code, place string, err error, fix string) {
	r.Add(Error, code, place, redactText(r.hide(err.Error())), cmp.Or(r.hide(framing.HintOf(err)), fix))
}

// Count returns the number of findings of one severity.
func (r *Report) Count(severity Severity) (n int) {
	for _, f := range r.findings {
		if f.Severity == severity {
			n++
		}
	}
	return n
}

// WriteJSON prints the report for a script.
func (r *Report) WriteJSON(w io.Writer) error {
	facts := map[string]string{}
	for _, fact := range r.facts {
		facts[fact[0]] = fact[1]
	}
	_, err := io.WriteString(w, marshal(struct {
		Version  int               `json:"version"`
		OK       bool              `json:"ok"`
		Facts    map[string]string `json:"facts"`
		Findings []Finding         `json:"findings"`
	}{1, r.Count(Error) == 0, facts, append([]Finding{}, r.findings...)}))
	return err
}

// marshal writes indented JSON that is safe on a terminal, and leaves <, > and & readable.
func marshal(v any) string {
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(v) // only strings, and structs and maps of them, come here
	return terminal.EscapeJSON(b.String())
}

// WriteText prints the report for a person.
func (r *Report) WriteText(w io.Writer) error {
	var b strings.Builder
	for _, fact := range r.facts {
		fmt.Fprintf(&b, "%-11s %s\n", fact[0], terminal.Escape(fact[1]))
	}
	for _, f := range r.findings {
		fmt.Fprintf(&b, "\n%s: %s: %s\n  fix: %s\n", terminal.Escape(f.Place), f.Severity, terminal.Escape(f.Cause), terminal.Escape(f.Fix))
		for line := range strings.Lines(f.Detail) {
			fmt.Fprintf(&b, "    %s\n", terminal.Escape(strings.TrimSuffix(line, "\n")))
		}
	}
	fmt.Fprintf(&b, "\n%s, %s\n", plural(r.Count(Error), "error"), plural(r.Count(Warning), "warning"))
	_, err := io.WriteString(w, strings.TrimPrefix(b.String(), "\n"))
	return err
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
