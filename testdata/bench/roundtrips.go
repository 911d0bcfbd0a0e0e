package main

import (
	"slices"
	"sync"
	"time"
)

const toolListTrips = "to the tool list"

// A pausedCall is made after the conversation has been idle for a while.
type pausedCall struct {
	title string
	pause time.Duration
}

var firstCall = pausedCall{"first call", 0}

// Each of these conversations has a process of its own, so that their pauses overlap. The short
// pauses come twice, since a bridge may learn from a longer one that connections are kept.
var conversations = [][]pausedCall{
	{
		firstCall, {"after 2 s", 2 * time.Second}, {"5 s", 5 * time.Second}, {"8 s", 8 * time.Second},
		{"2 s again", 2 * time.Second}, {"5 s again", 5 * time.Second}, {"45 s", 45 * time.Second},
	},
	{firstCall, {"4 min", 4 * time.Minute}},
}

// A distantServer has a table, with a figure for each of its protocols in each cell.
type distantServer struct {
	heading   string
	protocols []remote
	meets     func(*row) bool
}

var distantServers = []distantServer{
	{"Legacy server: HTTP/1.1 / HTTP/2", []remote{http1Remote, http2Remote}, func(r *row) bool { return !r.modernServer }},
	{"Modern server: HTTP/1.1 / HTTP/2", []remote{http1Remote, http2Remote}, func(r *row) bool { return r.modernServer }},
	{"Legacy server: HTTP/1.1 with no `Keep-Alive`", []remote{silentRemote}, func(r *row) bool { return !r.modernClient && !r.modernServer && !r.lazy }},
}

// tripTitle names the figure for one step on one protocol.
func tripTitle(step string, protocol remote) string { return step + ", " + string(protocol) }

// A trial is one conversation of one bridge with a distant server.
type trial struct {
	row      *row
	protocol remote
	calls    []pausedCall
	// starting lets one bridge start at a time, so that none waits for the processor while it is timed.
	starting *sync.Mutex
}

// startRoundTrips returns when every bridge has listed its tools. The calls go on until wait returns.
func (b *bench) startRoundTrips() (wait func()) {
	var listing, calling sync.WaitGroup
	for _, t := range b.trials() {
		listing.Add(1)
		calling.Go(func() { b.runTrial(t, sync.OnceFunc(listing.Done)) })
	}
	listing.Wait()
	return calling.Wait
}

func (b *bench) trials() (trials []*trial) {
	starting := new(sync.Mutex)
	for _, calls := range slices.Backward(b.shortenedConversations()) { // The longest starts first.
		for _, server := range distantServers {
			for _, row := range where(b.rowsOf(roundTripsPart), server.meets) {
				for _, protocol := range server.protocols {
					trials = append(trials, &trial{row: row, protocol: protocol, calls: calls, starting: starting})
				}
			}
		}
	}
	return trials
}

// shortenedConversations leaves out the calls that -longest-pause rules out.
func (b *bench) shortenedConversations() (shortened [][]pausedCall) {
	for _, calls := range conversations {
		calls = slices.DeleteFunc(slices.Clone(calls), func(c pausedCall) bool { return c.pause > b.longestPause })
		if len(calls) > 1 || len(shortened) == 0 {
			shortened = append(shortened, calls)
		}
	}
	return shortened
}

func (b *bench) runTrial(t *trial, listed func()) {
	defer listed()
	step := toolListTrips
	record := func(took time.Duration) { b.results.add(t.row, tripTitle(step, t.protocol), in(roundTrip, took)) }
	err := b.inHome(t.row, func(h *home) error {
		r, took, err := t.open(h)
		listed()
		if err != nil {
			return err
		}
		record(took)
		for _, call := range t.calls {
			step = call.title
			time.Sleep(call.pause)
			err := h.within(patience, func() (err error) {
				took, err = r.newCaller().call("small")
				return err
			})
			if err != nil {
				return err
			}
			record(took)
		}
		return nil
	})
	if err != nil {
		b.results.fail(t.row, tripTitle(step, t.protocol), err)
	}
}

// open starts the bridge, and times it from its first connection to its list of tools. That leaves
// out the start of its process, and is zero for a bridge that needed no connection.
func (t *trial) open(h *home) (*running, time.Duration, error) {
	if err := h.startRemote(t.protocol); err != nil {
		return nil, 0, err
	}
	relay, err := h.startRelay()
	if err != nil {
		return nil, 0, err
	}
	if t.row.lazy {
		earlier, _, err := t.launch(h, relay)
		if err != nil {
			return nil, 0, err
		}
		if err := h.within(patience, earlier.quit); err != nil {
			return nil, 0, err
		}
	}
	return t.launch(h, relay)
}

func (t *trial) launch(h *home, relay *relay) (r *running, took time.Duration, err error) {
	t.starting.Lock()
	select {
	case <-relay.connected: // an earlier copy's
	default:
	}
	listed := make(chan time.Time)
	go func() {
		r, err = h.launch((*caller).listAllTools)
		listed <- time.Now()
	}()
	select {
	case connected := <-relay.connected:
		t.starting.Unlock()
		took = (<-listed).Sub(connected)
	case <-listed:
		t.starting.Unlock()
	}
	return r, took, err
}
