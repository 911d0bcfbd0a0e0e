package call

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/terminal"
)

const (
	clearLine    = "\r\x1b[K"
	questionHint = "call answers no questions but forms, with --answer NAME=VALUE or at a terminal; for others use a client, through mcp-bridge connect"
)

// An Output is the person or the script that gets the result. It is the request's [bridge.Caller].
type Output struct {
	JSON   bool      // print results as they came
	Stdout io.Writer // takes the result alone
	Escape bool      // Stdout is a terminal
	Stderr io.Writer // must not block
	Width  int       // of Stderr if that is a terminal; otherwise 0, and no progress is shown
	Log    io.Writer // takes the server's log messages, a line at a time; must not block
	Forms  Filler    // nil if nobody can answer

	showing atomic.Bool           // a line of progress is on the terminal
	filling sync.Mutex            // is held while a form is filled in, which progress must not write over
	failure atomic.Pointer[error] // why a form could not be filled in
}

// response prints what a request gave, and returns an error if that was a failure.
func (o *Output) response(resp framing.Message, err error) error {
	switch {
	case err != nil && resp.NeedsInput():
		return framing.Wrap(err).WithHint(questionHint)
	case err != nil:
		return err
	case o.JSON:
		err = o.print(string(resp.Get()))
	case !resp.IsError():
		err = o.print(resultText(resp))
	}
	if resp.IsError() {
		return serverError(resp)
	}
	if err == nil && resp.Get("isError") == "true" {
		return errors.New("the tool reported an error")
	}
	return err
}

func serverError(resp framing.Message) error {
	text := fmt.Sprintf("the server answered with error %d: %s %.2000s", resp.Code(), resp.Get("message").Text(), resp.Get("data"))
	err := framing.Failf("%s", indented(strings.TrimSpace(text)))
	if resp.Code() == framing.CodeMissingCapability {
		return err.WithHint(questionHint)
	}
	return err
}

// resultText returns the text of a tool's result or of a resource, and any other result as JSON.
func resultText(resp framing.Message) string {
	blocks := resp.Get("content").Or(resp.Get("contents"))
	var lines []string
	hasText := false
	for block := range blocks.Items() {
		block = block.Get("resource").Or(block)
		if text := block.Get("text"); text.IsString() {
			lines, hasText = append(lines, text.Text()), hasText || text != `""`
			continue
		}
		facts := []string{block.Get("type").Text(), block.Get("mimeType").Text(), block.Get("uri").Text()}
		facts = slices.DeleteFunc(facts, func(fact string) bool { return fact == "" })
		lines = append(lines, fmt.Sprintf("[%s; --json shows it]", strings.Join(facts, " ")))
	}
	if structured := resp.Get("structuredContent"); structured != "" && !hasText {
		lines = append(lines, string(structured))
	} else if !blocks.IsArray() {
		return string(resp.Get())
	}
	return strings.Join(lines, "\n")
}

// print ends text with a line break, unless it has one or is empty.
func (o *Output) print(text string) error {
	if o.Escape {
		text = strings.Join(escapedLines(text), "\n")
	}
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	_, err := io.WriteString(o.Stdout, text)
	return err
}

// indented escapes a server's text and indents each line after the first, so that none can pass for
// the bridge's own.
func indented(text string) string { return strings.Join(escapedLines(text), "\n  ") }

func escapedLines(text string) []string {
	lines := strings.Split(strings.ReplaceAll(text, "\r\n", "\n"), "\n")
	for i := range lines {
		lines[i] = terminal.EscapeOutput(lines[i])
	}
	return lines
}

// Tell implements [bridge.Caller].
func (o *Output) Tell(n framing.Message) {
	switch n.Method() {
	case framing.Progress:
		o.showProgress(n)
	case framing.Log:
		o.showLog(n)
	}
}

// showLog labels each line, so that none can pass for the bridge's own.
func (o *Output) showLog(n framing.Message) {
	label := strings.TrimSpace(n.Get("level").Text() + " " + n.Get("logger").Text())
	text := string(n.Get("data"))
	if n.Get("data").IsString() {
		text = n.Get("data").Text()
	}
	o.endProgress()
	for _, line := range escapedLines(strings.TrimRight(text, "\r\n")) {
		fmt.Fprintf(o.Log, "[%.100s] %s\n", terminal.Escape(label), line)
	}
}

// showProgress uses one line, which each report replaces.
func (o *Output) showProgress(n framing.Message) {
	if o.Width == 0 || !o.filling.TryLock() {
		return
	}
	defer o.filling.Unlock()
	done := string(n.Get("progress"))
	if total := n.Get("total"); total.IsSet() {
		done += "/" + string(total)
	}
	o.showing.Store(true)
	fmt.Fprintf(o.Stderr, "%s%.*s", clearLine, o.Width-1, terminal.Escape(done+" "+n.Get("message").Text()))
}

func (o *Output) endProgress() {
	shown := o.showing.Swap(false)
	if shown {
		fmt.Fprint(o.Stderr, clearLine)
	}
}

func (o *Output) capabilities() framing.JSON {
	if o.Forms == nil {
		return "{}"
	}
	return `{"elicitation":{"form":{}}}`
}

// Ask implements [bridge.Caller]. Some servers ask for more than we declare.
func (o *Output) Ask(ctx context.Context, question framing.Message) bridge.Wait {
	if question.Method() == framing.Ping {
		return func() (framing.Message, error) { return framing.NewResult(question.ID(), "{}"), nil }
	}
	if framing.CanAnswer(o.capabilities(), question) {
		return func() (framing.Message, error) { return framing.NewResult(question.ID(), o.fill(ctx, question)), nil }
	}
	o.endProgress()
	fmt.Fprintf(o.Stderr, "mcp-bridge: refused the server's %.60q %.300q\nhint: %s\n", question.Method(), question.Get("message").Text(), questionHint)
	return bridge.Refuse(framing.Errorf(framing.CodeMethodNotFound, "call answers no questions"))
}

// fill shows a form's message, and returns the reply.
func (o *Output) fill(ctx context.Context, question framing.Message) framing.JSON {
	o.filling.Lock()
	defer o.filling.Unlock()
	o.endProgress()
	fmt.Fprintln(o.Stderr, "the server asks:", indented(question.Get("message").Text()))
	reply, err := o.Forms.fill(ctx, form{newSchema(question.Get("requestedSchema"))})
	if err != nil {
		o.failure.CompareAndSwap(nil, &err)
		return cancelled
	}
	return reply
}

// formFailure returns why the first form that had to be cancelled could not be filled in, or nil.
func (o *Output) formFailure() error {
	if failure := o.failure.Load(); failure != nil {
		return fmt.Errorf("cancelled a form: %w", *failure)
	}
	return nil
}

// Reached implements [bridge.Caller].
func (o *Output) Reached(bridge.Stage) {}
