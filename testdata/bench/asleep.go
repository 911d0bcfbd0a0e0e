package main

import (
	"bytes"
	"errors"
	"time"
)

const (
	listWait       = "From the start to all tools, ms"
	unusedMemory   = "Unused, all processes, MB"
	furtherMemory  = "Each further copy, MB"
	staysAsleep    = "Stays asleep on `server/discover`"
	capableTools   = "Tools for a client with more capabilities"
	firstCallRoots = "The first call has the client's roots"
	firstCallWait  = "The first call, ms"
)

// thinkingTime lies between a list of tools and the first call, as a model's would.
const thinkingTime = 500 * time.Millisecond

var officialServers = []realServer{everything, filesystem, memory}

// asleepCases share a home. Those that may wake a server come last, and each has another server.
var asleepCases = []struct {
	title  string
	format func(float64) string
	run    func(*home) (float64, error)
}{
	{listWait, number, (*home).timeLists},
	{unusedMemory, number, (*home).measureUnused},
	{furtherMemory, number, nil}, // measureUnused records it
	{staysAsleep, yesOrNo, (*home).sleepsOnDiscover},
	{capableTools, whole, (*home).countCapableTools},
	{firstCallRoots, yesOrNo, (*home).firstCallHasRoots},
	{firstCallWait, number, (*home).timeFirstCall},
}

// measureAsleep compares the wrappers that start a server only when it is used.
func (b *bench) measureAsleep() {
	for _, row := range b.rowsOf(asleepPart) {
		announce(asleepPart, "of", row)
		if err := b.inProject(row, b.runAsleepCases); err != nil {
			b.results.fail(row, listWait, err)
		}
	}
}

func (b *bench) runAsleepCases(h *home) error {
	if !h.noBridge() {
		err := errors.Join(h.visit(rootedHost, filesystem), h.visit(discoveringHost, thinking), h.visit(plainHost, officialServers...))
		if err != nil {
			return err
		}
		if err := h.awaitSleep(); err != nil {
			return err
		}
	}
	for _, c := range asleepCases {
		if c.run == nil || c.title == staysAsleep && h.noBridge() {
			continue
		}
		value, err := c.run(h)
		b.results.record(h.row, c.title, value, h.explain(err))
	}
	return nil
}

func (h *home) timeLists() (float64, error) {
	var times []float64
	for range h.bench.rounds {
		entries, took, err := h.openEntries(plainHost, officialServers...)
		if err != nil {
			return 0, err
		}
		if err := h.quitEntries(entries); err != nil {
			return 0, err
		}
		times = append(times, in(time.Millisecond, took))
	}
	return median(times), nil
}

// measureUnused also records what a second window adds for each of its servers.
func (h *home) measureUnused() (float64, error) {
	var totals [2]float64
	var open []*entry
	for window := range totals {
		entries, _, err := h.openEntries(plainHost, officialServers...)
		if err != nil {
			return 0, err
		}
		open = append(open, entries...)
		totals[window], err = h.settledMemory()
		if err != nil {
			return 0, err
		}
	}
	h.bench.results.add(h.row, furtherMemory, (totals[1]-totals[0])/float64(len(officialServers)))
	return totals[0], h.quitEntries(open)
}

// think opens one server, and lets the time pass that a model would take before its first call.
func (h *home) think(client host, server realServer) (*entry, error) {
	entries, _, err := h.openEntries(client, server)
	time.Sleep(thinkingTime)
	return entries[0], err
}

func (h *home) sleepsOnDiscover() (float64, error) {
	_, err := h.think(discoveringHost, thinking)
	return oneIf(!h.runsServer()), err
}

// countCapableTools comes as a client that the wrapper has not seen, and for which the server has more tools.
func (h *home) countCapableTools() (float64, error) {
	e, err := h.think(capableHost, everything)
	if err != nil {
		return 0, err
	}
	return float64(e.tools), nil
}

func (h *home) firstCallHasRoots() (float64, error) {
	e, err := h.think(rootedHost, filesystem)
	if err != nil {
		return 0, err
	}
	result, _, err := h.use(e)
	return oneIf(bytes.Contains(result, []byte(e.root))), err
}

func (h *home) timeFirstCall() (float64, error) {
	e, err := h.think(plainHost, memory)
	if err != nil {
		return 0, err
	}
	_, took, err := h.use(e)
	return in(time.Millisecond, took), err
}

func oneIf(yes bool) float64 {
	if yes {
		return 1
	}
	return 0
}
