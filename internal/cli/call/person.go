package call

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"

	"golang.org/x/sync/singleflight"

	"mcp-bridge/framing"
	"mcp-bridge/internal/terminal"
	"mcp-bridge/internal/wait"
)

// A Person fills in forms at a terminal.
type Person struct {
	keyboard *bufio.Reader
	screen   io.Writer
	reading  singleflight.Group // a read cannot be interrupted, so the next prompt takes over an abandoned one
}

// NewPerson takes the two ends of a terminal.
func NewPerson(keyboard io.Reader, screen io.Writer) *Person {
	return &Person{keyboard: bufio.NewReader(keyboard), screen: screen}
}

// fill asks the person for each field. The end of input cancels the form.
func (p *Person) fill(ctx context.Context, f form) (framing.JSON, error) {
	reply, err := p.converse(ctx, f)
	if err != nil {
		fmt.Fprintln(p.screen)
		return cancelled, nil
	}
	return reply, nil
}

func (p *Person) converse(ctx context.Context, f form) (framing.JSON, error) {
	for {
		content := framing.JSON("{}")
		for _, name := range f.names {
			value, err := p.askField(ctx, f, name)
			if err != nil {
				return "", err
			}
			content = content.With(name, value)
		}
		reply, err := p.confirm(ctx, content)
		if reply != "" || err != nil {
			return reply, err
		}
	}
}

// askField asks until it has a value that fits. An empty line takes the default, or leaves the field out.
func (p *Person) askField(ctx context.Context, f form, name string) (framing.JSON, error) {
	fmt.Fprintln(p.screen, f.describe(name))
	for {
		text, err := p.prompt(ctx, "> ")
		if err != nil {
			return "", err
		}
		if text == "" && f.required[name] && f.defaultOf(name) == "" {
			fmt.Fprintln(p.screen, "this is required; the end of input cancels the form")
			continue
		}
		if text == "" {
			return f.defaultOf(name), nil
		}
		value, err := f.value(name, text)
		if err == nil {
			return value, nil
		}
		fmt.Fprintln(p.screen, err)
	}
}

// confirm returns "" if the person wants to fill in the form again.
func (p *Person) confirm(ctx context.Context, content framing.JSON) (framing.JSON, error) {
	for {
		text, err := p.prompt(ctx, "accept with "+terminal.Escape(string(content))+"? [y]es, [n]o, [e]dit: ")
		if err != nil {
			return "", err
		}
		switch strings.ToLower(strings.TrimSpace(text)) {
		case "y", "yes":
			return accepted(content), nil
		case "n", "no":
			return declined, nil
		case "e", "edit":
			return "", nil
		}
	}
}

func (p *Person) prompt(ctx context.Context, text string) (string, error) {
	fmt.Fprint(p.screen, text)
	return wait.Share(ctx, &p.reading, "", func() (line string, err error) {
		wait.Blocking(func() { line, err = p.keyboard.ReadString('\n') })
		return strings.ToValidUTF8(strings.TrimRight(line, "\r\n"), "\uFFFD"), err
	})
}
