package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// A realServer is one from npm that starts with no key and contacts no host.
type realServer struct {
	command string // as package.json installs it
	args    []string
	call    string // the params of a call that needs no network and no browser, if it has one
}

var (
	everything = realServer{command: "mcp-server-everything", call: `{"name":"echo","arguments":{"message":"hello"}}`}
	filesystem = realServer{command: "mcp-server-filesystem", args: []string{"."}, call: `{"name":"list_allowed_directories","arguments":{}}`}
	memory     = realServer{command: "mcp-server-memory", call: `{"name":"read_graph","arguments":{}}`}
	thinking   = realServer{
		command: "mcp-server-sequential-thinking",
		call:    `{"name":"sequentialthinking","arguments":{"thought":"go","thoughtNumber":1,"totalThoughts":1,"nextThoughtNeeded":false}}`,
	}
	playwright = realServer{command: "playwright-mcp"}
	eslint     = realServer{command: "mcp", call: `{"name":"lint-files","arguments":{"filePaths":["eslint.config.js"]}}`}
	github     = realServer{command: "mcp-server-github"}
	notion     = realServer{command: "notion-mcp-server"}
)

// rootFolder, in a home, is the root of a host that has roots.
const rootFolder = "project"

// inProject is inHome for real servers. npx finds them in the home, and so asks no registry.
func (b *bench) inProject(row *row, work func(*home) error) error {
	return b.inHome(row, func(h *home) error {
		err := errors.Join(
			os.Symlink(filepath.Join(b.folder, "node_modules"), h.file("node_modules")),
			os.Mkdir(h.file(rootFolder), 0o700),
			os.WriteFile(h.file("eslint.config.js"), []byte("module.exports = [{}];\n"), 0o600),
		)
		if err != nil {
			return err
		}
		return work(h)
	})
}

func (h *home) serverCommand(server realServer) []string {
	if h.npx {
		return append([]string{"npx", server.command}, server.args...)
	}
	return append([]string{"node", h.bench.npmProgram(server.command)}, server.args...)
}

// openEntries starts them all at once, as a host does, and times them until all have listed their tools.
func (h *home) openEntries(client host, servers ...realServer) ([]*entry, time.Duration, error) {
	entries := make([]*entry, len(servers))
	var group errgroup.Group
	began := time.Now()
	for i, server := range servers {
		group.Go(func() (err error) {
			entries[i], err = h.openEntry(client, server)
			return err
		})
	}
	err := h.within(patience+time.Duration(len(servers))*2*time.Second, group.Wait)
	return entries, time.Since(began), err
}

func (h *home) quitEntries(entries []*entry) error {
	var group errgroup.Group
	for _, e := range entries {
		group.Go(e.quit)
	}
	return h.within(patience, group.Wait)
}

// visit opens the servers and closes them, so that a wrapper has seen them before.
func (h *home) visit(client host, servers ...realServer) error {
	entries, _, err := h.openEntries(client, servers...)
	if err != nil {
		return err
	}
	return h.quitEntries(entries)
}

// use makes an entry's call, and times it.
func (h *home) use(e *entry) (result []byte, took time.Duration, err error) {
	began := time.Now()
	err = h.within(patience, func() error {
		result, err = e.use()
		return err
	})
	return result, time.Since(began), err
}

func (h *home) runsServer() bool {
	return slices.ContainsFunc(h.processes(), func(pid int) bool { return filepath.Base(executable(pid)) == "node" })
}

// awaitSleep waits until no server is left, since a wrapper's daemon may keep one for a while.
func (h *home) awaitSleep() error {
	const limit = 45 * time.Second
	for deadline := time.Now().Add(limit); h.runsServer(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			return fmt.Errorf("a server still runs %v after its last client", limit)
		}
	}
	return nil
}
