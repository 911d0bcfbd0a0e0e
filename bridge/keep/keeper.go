// Package keep makes a conversation outlive its process.
//
// A [Conversation] is what a client has set up: its handshake, log level and subscriptions. Behind
// it stands one process, or none. Here a remote session counts as a process too. The process may
// not have been needed yet, or it may have crashed, gone idle, given way to a newcomer, or been
// replaced by new code. The next message that needs one gets one.
//
// Start with conversation.go, which passes messages on. Then:
//   - process.go starts and stops a conversation's process, and idle.go says when one is not needed.
//   - state.go decides which requests must not run, because the server has lost its state.
//   - setup.go and roots.go bring a new process to where the last one was.
//   - reload.go is --watch. lazy.go is --lazy, with view.go, compare.go and changedtool.go.
package keep

import (
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"mcp-bridge/bridge"
)

// Options configure a Keeper.
type Options struct {
	Dial bridge.Dial // starts a process; it fails with framing.CodeOverloaded when no more may run
	Log  *slog.Logger

	// OneClient says that all callers are one program on stdio, which is always there to hear the server.
	OneClient bool

	// Idle is how long a process may be unused before it is stopped; zero is for ever.
	Idle time.Duration
	// Abandoned takes the place of Idle once a session's client has closed its listening stream.
	Abandoned time.Duration
	// IsNeeded, if set, reports whether something other than its conversation needs a process. That
	// process then does not count as idle.
	IsNeeded func() bool

	Code    *Code   // nil without --watch
	Records Records // nil without --lazy
}

// A Keeper holds what the conversations with one server have in common. It must be closed.
type Keeper struct {
	Options
	readOnly readOnlyTools
	spare    atomic.Pointer[Spare]
	started  startedProcesses

	mu      sync.Mutex
	running map[*Conversation]bool // those that have a process
}

// New returns a Keeper. It starts nothing.
func New(options Options) *Keeper {
	k := &Keeper{Options: options, running: map[*Conversation]bool{}}
	k.readOnly.names = map[string]bool{}
	if k.isLazy() {
		k.Code.OnChange(k.Records.Drop)
	}
	return k
}

// Close stops a process that no conversation has taken. Each conversation is closed by its owner.
func (k *Keeper) Close() { k.DropSpare() }

// IsRunning reports whether any conversation has a process.
func (k *Keeper) IsRunning() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return len(k.running) > 0
}

// markRunning lists c among the conversations that have a process, until unmark is called.
func (k *Keeper) markRunning(c *Conversation) (unmark func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.running[c] = true
	return func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		delete(k.running, c)
	}
}

func (k *Keeper) runningConversations() []*Conversation {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Collect(maps.Keys(k.running))
}
