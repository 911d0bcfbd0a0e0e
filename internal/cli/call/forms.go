package call

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"mcp-bridge/framing"
	"mcp-bridge/internal/terminal"
)

// maxForms stops a server that asks again and again, because it does not like a value of --answer.
const maxForms = 64

// Replies to a form, beside accepted.
const (
	declined  framing.JSON = `{"action":"decline"}`
	cancelled framing.JSON = `{"action":"cancel"}`
)

func accepted(content framing.JSON) framing.JSON {
	return framing.Object("action", `"accept"`, "content", content)
}

// A Filler fills in the forms that a server asks for, one at a time.
type Filler interface {
	// fill returns the reply to a form. An error cancels the form, and fails the command.
	fill(ctx context.Context, f form) (framing.JSON, error)
}

// A form is the requestedSchema of an elicitation.
type form struct{ schema }

// Answers fills in forms with the values of --answer. Each form takes those that it has a field for.
type Answers struct {
	values map[string]string

	mu     sync.Mutex
	unused map[string]string
	forms  int
}

// NewAnswers takes pairs, each NAME=VALUE.
func NewAnswers(pairs []string) *Answers {
	values := map[string]string{}
	for _, pair := range pairs {
		name, text, _ := strings.Cut(pair, "=")
		values[name] = text
	}
	return &Answers{values: values, unused: maps.Clone(values)}
}

// fill fills in a form from the values of --answer. A field with no value gets its default.
func (a *Answers) fill(_ context.Context, f form) (framing.JSON, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.forms++
	if a.forms > maxForms {
		return "", fmt.Errorf("the server still asked after %d forms", maxForms)
	}
	if len(f.names) == 0 { // a form with no fields only asks for consent, which any --answer gives
		clear(a.unused)
	} else if !slices.ContainsFunc(f.names, a.has) {
		return "", f.explain(errors.New("no --answer is for the server's form"))
	}
	content := framing.JSON("{}")
	for _, name := range f.names {
		value, err := a.valueOf(f, name)
		if err != nil {
			return "", err
		}
		content = content.With(name, value)
		delete(a.unused, name)
	}
	return accepted(content), nil
}

func (a *Answers) has(name string) bool {
	_, given := a.values[name]
	return given
}

func (a *Answers) valueOf(f form, name string) (framing.JSON, error) {
	if a.has(name) {
		return f.value(name, a.values[name])
	}
	value := f.defaultOf(name)
	if value == "" && f.required[name] {
		return "", f.explain(fmt.Errorf("the server's form needs an --answer for %s", terminal.Quote(name)))
	}
	return value, nil
}

// Unused returns the names of the values that no form took, which may be misspelt.
func (a *Answers) Unused() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Sorted(maps.Keys(a.unused))
}

func (f form) defaultOf(name string) framing.JSON { return f.parameters[name].Get("default") }

// explain adds the form's fields to err.
func (f form) explain(err error) error {
	lines := []string{"give --answer NAME=VALUE for its fields:"}
	for _, name := range f.names {
		lines = append(lines, "  "+f.describe(name))
	}
	return framing.Wrap(err).WithHint("%s", strings.Join(lines, "\n"))
}
