package guard

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"

	"mcp-bridge/framing"
	"mcp-bridge/internal/bounded"
)

// pins implements --pin-tools for one server.
type pins struct {
	path   string
	target string // how a hint names the server
	log    *slog.Logger
	latest atomic.Pointer[pinReading]
}

// A pinReading is a snapshot of the pin file. If two calls read the file at once and the older
// snapshot is stored last, the next call notices and reads the file again.
type pinReading struct {
	file     fs.FileInfo // the file's state just before it was read
	pinned   pinned
	reported *bounded.Map[bounded.Key, bool] // the drifted definitions that the log has named
}

func (p *pins) steps() []step {
	prepare := []step{{method: framing.ListTools, before: p.prepare}, {method: framing.CallTool, before: p.prepare}}
	return append(prepare, restrict(p.objection)...)
}

// prepare brings the pins up to date with their file, which it writes on first use.
func (p *pins) prepare(ctx context.Context, c *call) error {
	err := p.refresh()
	if errors.Is(err, fs.ErrNotExist) {
		tools, _, listErr := c.pipeline.listTools(ctx, nil, c.req)
		if listErr != nil {
			return listErr
		}
		err = createPins(p.path, tools)
		if err == nil {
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
	if last := p.latest.Load(); last != nil && isUnchanged(last.file, file) {
		return nil
	}
	read, err := readPins(p.path)
	if err == nil {
		p.latest.Store(&pinReading{file, read, bounded.New[bounded.Key, bool](keyLifetime, 1<<20)})
	}
	return err
}

func isUnchanged(before, now fs.FileInfo) bool {
	return os.SameFile(before, now) && now.ModTime().Equal(before.ModTime()) && now.Size() == before.Size()
}

func (p *pins) objection(t *tool) error {
	reading := p.latest.Load()
	drift, drifted := reading.pinned.compare(t)
	if !drifted {
		return nil
	}
	id := bounded.KeyOf(string(t.canonical()))
	if _, done := reading.reported.Get(id); !done {
		reading.reported.Put(id, true, 0)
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
