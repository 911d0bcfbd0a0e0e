// Package status is the report of "mcp-bridge status". Each field of [Report] is a section, whose
// items have a JSON form and their own lines of text.
package status

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"runtime"
	"strings"
	"time"

	"mcp-bridge/internal/terminal"
)

// Version goes up when a field of the JSON changes its meaning.
const Version = 1

// A Report says what runs and what is stored. It must hold no secret.
type Report struct {
	Version int      `json:"version"`
	Serves  []Serve  `json:"serves"`
	Shared  []Shared `json:"shared"`
	Lazy    []Lazy   `json:"lazy"`
	SignIns []SignIn `json:"sign_ins"`
}

// WriteText writes the report for a person.
func (r Report) WriteText(out io.Writer) error {
	sections := []string{
		section("Serving", r.Serves),
		section("Shared", r.Shared),
		section("Recorded for --lazy", r.Lazy),
		section("Signed in", r.SignIns),
	}
	_, err := io.WriteString(out, strings.Join(sections, "\n"))
	return err
}

// WriteJSON writes the report for a program.
func (r Report) WriteJSON(out io.Writer) error {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(r); err != nil {
		return err
	}
	_, err := io.WriteString(out, terminal.EscapeJSON(text.String()))
	return err
}

// An item has a heading, and details below it.
type item interface {
	lines() (heading string, details []string)
}

func section[T item](title string, items []T) string {
	if len(items) == 0 {
		return title + ": none\n"
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%s:\n", title)
	for _, item := range items {
		heading, details := item.lines()
		fmt.Fprintf(&text, "  %s\n", terminal.Escape(heading))
		for _, detail := range details {
			fmt.Fprintf(&text, "    %s\n", terminal.Escape(detail))
		}
	}
	return text.String()
}

// A Serve is a running serve.
type Serve struct {
	Addresses []string `json:"addresses"`
	PID       int      `json:"pid"`
	Command   []string `json:"command,omitempty"`
	Config    string   `json:"config,omitempty"` // in place of Command
	Dir       string   `json:"dir"`
}

func (s Serve) lines() (string, []string) {
	command := commandLine(s.Command)
	if s.Config != "" {
		command = commandLine([]string{"--config", s.Config})
	}
	return strings.Join(s.Addresses, " "), []string{command, fmt.Sprintf("process %d, in %s", s.PID, s.Dir)}
}

// A Shared is the background of connect --shared.
type Shared struct {
	Command []string `json:"command"`
	Dir     string   `json:"dir"`
	PID     int      `json:"pid"`
	Answers bool     `json:"answers"`
	Windows *int     `json:"windows,omitempty"` // unknown unless it answers
}

func (s Shared) lines() (string, []string) {
	state := "does not answer"
	switch {
	case !s.Answers:
	case *s.Windows == 1:
		state = "1 window"
	default:
		state = fmt.Sprint(*s.Windows, " windows")
	}
	return commandLine(s.Command), []string{state + ", in " + s.Dir, "to restart it: " + s.killCommand()}
}

// killCommand returns the command that ends the background. One that answers gets SIGTERM, so that it
// stops its server first. One that is stuck would not act on that, and gets SIGKILL.
func (s Shared) killCommand() string {
	switch {
	case runtime.GOOS == "windows":
		return fmt.Sprint("taskkill /F /PID ", s.PID)
	case s.Answers:
		return fmt.Sprint("kill ", s.PID)
	}
	return fmt.Sprint("kill -9 ", s.PID)
}

// A Lazy is a server of which --lazy has a record. It has a Command, a Name or a URL.
type Lazy struct {
	Command []string  `json:"command,omitempty"`
	Name    string    `json:"name,omitempty"` // in the file of serve --config
	URL     string    `json:"url,omitempty"`
	Dir     string    `json:"dir,omitempty"`
	Saved   time.Time `json:"saved"`
}

func (l Lazy) lines() (string, []string) {
	detail := "recorded " + age(time.Since(l.Saved)) + " ago"
	if l.Dir != "" {
		detail += ", in " + l.Dir
	}
	return cmp.Or(l.URL, l.Name, commandLine(l.Command)), []string{detail}
}

func age(d time.Duration) string {
	switch {
	case d < 2*time.Hour:
		return fmt.Sprintf("%.0f min", max(d, 0).Minutes())
	case d < 48*time.Hour:
		return fmt.Sprintf("%.0f hours", d.Hours())
	}
	return fmt.Sprintf("%.0f days", d.Hours()/24)
}

// A SignIn is a stored sign-in.
type SignIn struct {
	Server      string    `json:"server"`
	Flags       string    `json:"flags"`
	Expires     time.Time `json:"expires,omitzero"`
	Refreshable bool      `json:"refreshable"`
}

func (s SignIn) lines() (string, []string) {
	expiry := "expires " + s.Expires.Local().Format("2006-01-02 15:04")
	if s.Expires.IsZero() {
		expiry = "has no stated expiry"
	} else if time.Now().After(s.Expires) {
		expiry = strings.Replace(expiry, "expires", "expired", 1)
	}
	renewal := "cannot be refreshed"
	if s.Refreshable {
		renewal = "can be refreshed"
	}
	return strings.TrimSpace(s.Server + " " + s.Flags), []string{expiry + "; " + renewal}
}

func commandLine(args []string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = arg
		if arg == "" || strings.Contains(arg, " ") {
			words[i] = terminal.Quote(arg)
		}
	}
	return strings.Join(words, " ")
}
