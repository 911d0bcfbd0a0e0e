package main

import (
	"slices"
	"time"
)

const (
	windowsMemory    = "memory MB"
	windowsProcesses = "processes"
	windowsWait      = "all tools listed, ms"
	windowCount      = 6
)

// Every window has all of windowServers, and calls one of usedServers, each window the next.
var (
	usedServers   = []realServer{everything, filesystem, memory, thinking, eslint}
	windowServers = slices.Concat(usedServers, []realServer{playwright, github, notion})
)

func (b *bench) measureWindows() {
	for _, row := range b.rowsOf(windowsPart) {
		announce(windowsPart, "of", row)
		if err := b.inProject(row, b.openWindows); err != nil {
			b.results.fail(row, windowsMemory, err)
		}
	}
}

// openWindows opens all the windows at once, as an editor does when it restores them.
func (b *bench) openWindows(h *home) error {
	if h.lazy || h.rival() {
		if err := h.visit(plainHost, windowServers...); err != nil {
			return err
		}
		if err := h.awaitSleep(); err != nil {
			return err
		}
	}
	entries, wait, err := h.openEntries(plainHost, slices.Repeat(windowServers, windowCount)...)
	if err != nil {
		return err
	}
	b.results.add(h.row, windowsWait, in(time.Millisecond, wait))
	for window := range windowCount {
		used := entries[window*len(windowServers)+window%len(usedServers)]
		if _, _, err := h.use(used); err != nil {
			return err
		}
	}
	total, err := h.settledMemory()
	if err != nil {
		return err
	}
	b.results.add(h.row, windowsMemory, total)
	b.results.add(h.row, windowsProcesses, float64(len(h.processes())))
	return nil
}
