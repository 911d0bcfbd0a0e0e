package main

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"time"
)

const (
	idleCopies = 30
	windows    = 10
	usedCalls  = 1000
)

// copyCases start many copies of a row, as a client does. Each is measured once, with no other
// bridge running, since PSS depends on who else maps the program.
var copyCases = []struct {
	name    string
	applies func(*row) bool
	run     func(*bench, *row) ([]figure, error)
}{
	{"copies", reachesRemote, idleCopy(copyMemory, 0)},
	{"used-copies", reachesRemote, idleCopy(usedCopyMemory, usedCalls)},
	{"windows", opensWindows, (*bench).tenWindows},
}

func opensWindows(r *row) bool {
	return r.direction == wrapping && (r.name == baseName || r.name == sharedName || r.kind == bare || r.rival())
}

func reachesRemote(r *row) bool { return r.direction == connecting && notVariant(r) }

func idleCopy(title string, calls int) func(*bench, *row) ([]figure, error) {
	return func(b *bench, row *row) ([]figure, error) {
		total, err := b.memoryOfCopies(row, make([][]string, idleCopies), calls)
		return []figure{{title, total / idleCopies}}, err
	}
}

func (b *bench) tenWindows(row *row) ([]figure, error) {
	window := [][]string{
		{"node", b.npmProgram("mcp-server-everything")},
		{"node", b.npmProgram("mcp-server-filesystem"), b.work},
		{"node", b.npmProgram("mcp-server-memory")},
	}
	total, err := b.memoryOfCopies(row, slices.Repeat(window, windows), 0)
	return []figure{{windowsMemory, total}}, err
}

// memoryOfCopies starts a copy for each command of a server, all in one home. It returns the PSS
// of every process that this leads to, once each copy has listed its tools, made its calls and been left alone.
func (b *bench) memoryOfCopies(row *row, servers [][]string, calls int) (float64, error) {
	fmt.Fprintln(os.Stderr, "copies of", row)
	home, err := b.prepare(row)
	defer home.stop()
	if err != nil {
		return 0, err
	}
	var roots []int
	for _, server := range servers {
		r := &running{row: row, bench: b, vars: home.vars, server: server}
		defer r.stop()
		if err := r.launch(listAnyTools); err != nil {
			return 0, err
		}
		c := r.newCaller()
		for range calls {
			if err := c.callOnce(); err != nil {
				return 0, err
			}
		}
		roots = append(roots, r.roots...)
	}
	time.Sleep(b.settle / 3)
	return sum(withDescendants(roots), pss)
}

func listAnyTools(c *caller) error {
	_, err := c.request(c.message(nextID(), "tools/list", "", ""), func(reply []byte) bool { return bytes.Contains(reply, []byte(`"inputSchema"`)) })
	return err
}
