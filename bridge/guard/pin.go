package guard

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"strings"
	"sync"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
)

// pins is --pin-tools, for one server.
type pins struct {
	path, target string
	log          *slog.Logger

	mu       sync.Mutex
	file     fs.FileInfo // as it was when read
	pinned   pinned
	reported *store[bool]
}

func (p *pins) guard(next bridge.Peer, tools *catalogue) bridge.Peer {
	restricted := restrict(next, p.objection)
	prepare := func(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
		if err := p.prepare(ctx, tools.server, req); err != nil {
			return framing.Message{}, err
		}
		return restricted.Call(ctx, req, caller)
	}
	return on(framing.CallTool, on(framing.ListTools, next, prepare), prepare)
}

// prepare brings the pins up to date with their file, which it writes on first use.
func (p *pins) prepare(ctx context.Context, server bridge.Peer, req framing.Message) error {
	err := p.refresh()
	if errors.Is(err, fs.ErrNotExist) {
		tools, listErr := bridge.ListTools(ctx, server, req)
		if listErr != nil {
			return listErr
		}
		if err = createPins(p.path, tools); err == nil {
			p.log.Info("pinned the server's tools", "tools", len(tools), "file", p.path)
		}
		if err == nil || errors.Is(err, fs.ErrExist) {
			err = p.refresh()
		}
	}
	if err != nil {
		p.log.Error("cannot use the pin file, so all tools are refused", "error", err)
		return refusal("the file of --pin-tools cannot be used; see the bridge's log")
	}
	return nil
}

func (p *pins) refresh() error {
	file, err := os.Stat(p.path)
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.file != nil && os.SameFile(file, p.file) && file.ModTime().Equal(p.file.ModTime()) && file.Size() == p.file.Size() {
		return nil
	}
	read, err := readPins(p.path)
	if err == nil {
		p.file, p.pinned, p.reported = file, read, newStore[bool](keyLifetime, 1<<20)
	}
	return err
}

func (p *pins) objection(t *tool) error {
	p.mu.Lock()
	pinned, reported := p.pinned, p.reported
	p.mu.Unlock()
	drift, drifted := pinned.compare(t)
	if !drifted {
		return nil
	}
	id := keyOf(string(t.canonical()))
	if _, done := reported.get(id); !done {
		reported.put(id, true, 0)
		p.log.Warn(fmt.Sprintf("%v; it is hidden until you accept it", drift), "hint", p.acceptCommand())
	}
	// The change itself stays out of the answer: the model must not read it.
	return refusal("the tool %.200q is new or has changed since it was pinned; the user can accept it, as the bridge's log explains", t.name)
}

func (p *pins) acceptCommand() string {
	file := p.path
	if strings.ContainsAny(file, " \t'\"$&;|<>()*?`#") {
		file = "'" + strings.ReplaceAll(file, "'", `'\''`) + "'"
	}
	return fmt.Sprintf("mcp-bridge check --pin-tools %s --accept %s", file, p.target)
}
