package stdio

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
	"mcp-bridge/internal/bounded"
)

// A Pipe is a conversation with a server over a pair of pipes. Its owner runs Write and
// Read, each in a goroutine, and ends the Link when the server is gone.
type Pipe struct {
	*bridge.Link
	out *outbox
	log *slog.Logger

	firstRequest sync.Once
	spoken       atomic.Bool // the server has written a message
	answers      *bounded.Map[bounded.Key, bool]
}

// NewPipe returns a conversation that writes to the server's stdin.
func NewPipe(stdin io.Writer, unsolicited bridge.Caller, log *slog.Logger) *Pipe {
	p := &Pipe{out: newOutbox(stdin), log: log, answers: bounded.New[bounded.Key, bool](bounded.Forever, keptAnswers*bounded.EntrySize)}
	p.Link = bridge.NewLink(pipeWire{p}, unsolicited, log)
	return p
}

// HasSpoken reports whether the server has written any message.
func (p *Pipe) HasSpoken() bool { return p.spoken.Load() }

// Write feeds the server until CloseWrite is called, or the pipe fails.
func (p *Pipe) Write() error { return p.out.run() }

// CloseWrite makes Write return once what is queued has been written.
func (p *Pipe) CloseWrite() { p.out.close() }

// Read takes the server's messages until its stdout ends. Lines that are no JSON-RPC go to stray.
func (p *Pipe) Read(stdout io.Reader, maxMessage int, stray func(line string)) error {
	lines := framing.NewLineReader(stdout, maxMessage)
	defer lines.Release()
	inHeaders, atBody := false, false // after a Content-Length; after the blank line that follows it
	for {
		var line string
		var err error
		if atBody {
			line, err = p.readBody(lines)
		} else {
			line, err = lines.Next()
		}
		bad, tooLong := errors.AsType[*framing.BadMessage](err)
		blank := strings.TrimSpace(line) == ""
		switch {
		case tooLong:
			if !p.Reject(bad) {
				p.log.Warn("dropped a line from the server", "cause", bad.Err)
			}
		case err != nil:
			return err
		case !blank:
			p.receive(line, stray)
		}
		atBody = inHeaders && blank
		inHeaders = !p.HasSpoken() && !blank && (inHeaders || endsInContentLength(line))
	}
}

func (p *Pipe) receive(line string, stray func(line string)) {
	if framing.IsBatch(line) {
		if p.Receive(line, nil) {
			p.spoken.Store(true)
		} else {
			stray(line)
		}
		return
	}
	m, err := framing.Parse(line)
	if bad, isBad := errors.AsType[*framing.BadMessage](err); isBad {
		p.salvage(line, bad, stray)
		return
	}
	p.spoken.Store(true)
	p.Deliver(m, nil)
}

// pipeWire is a Pipe as a [bridge.Wire].
type pipeWire struct{ *Pipe }

func (w pipeWire) Request(_ context.Context, x *bridge.Exchange) error {
	w.firstRequest.Do(func() { time.AfterFunc(firstMessageWithin, w.warnIfSilent) })
	x.Ticket = w.out.put(&x.Request, nil)
	return nil
}

func (w pipeWire) Abandon(x *bridge.Exchange, cancelled framing.Message) bool {
	if w.out.withdraw(x.Ticket.(*queuedLine)) {
		return false
	}
	w.out.put(cancelled, nil)
	return true
}

func (w pipeWire) Send(ctx context.Context, m framing.Message) error {
	if !m.IsNotification() {
		w.answers.Put(keyOf(m), true, 0)
	}
	return w.out.send(ctx, m)
}
