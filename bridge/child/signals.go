package child

import (
	"os"
	"runtime"
	"sync"
	"time"

	"mcp-bridge/internal/wait"
)

// Signals forwards the signals that a server's only client sends to the server's processes, so that
// the server can tidy up as it would with no bridge. A nil *Signals forwards nothing.
type Signals struct {
	exited chan struct{} // closed once a signal has come and no process runs

	mu         sync.Mutex
	delays     map[*Process]time.Duration // by running process: how late it gets each signal
	last       os.Signal                  // nil before the first
	inputEnded time.Time                  // when the client closed its input; zero until then
}

// NewSignals returns a Signals for a Command.
func NewSignals() *Signals {
	return &Signals{exited: make(chan struct{}), delays: map[*Process]time.Duration{}}
}

// Exited is closed once a signal has come and every process has exited.
func (s *Signals) Exited() <-chan struct{} { return s.exited }

// InputEnded notes that the client has closed its input. While calls are open the bridge keeps the
// server's input open, so the server can begin to save only at the first signal. To make up for that,
// signals are delayed by as long as the client waited between closing its input and signalling.
func (s *Signals) InputEnded() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inputEnded = time.Now()
}

// Send passes signal on to each process.
func (s *Signals) Send(signal os.Signal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for p := range s.delays {
		if s.last == nil && !s.inputEnded.IsZero() && !wait.IsClosed(p.Done()) {
			s.delays[p] = min(time.Since(s.inputEnded), p.command.Grace)
		}
		if delay := s.delays[p]; delay > 0 {
			time.AfterFunc(delay, func() { p.signal(signal) })
		} else {
			p.signal(signal)
		}
	}
	s.last = signal
	s.noteExit()
}

// add registers a running process. If a signal has already been sent, the process gets it now.
func (s *Signals) add(p *Process) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.delays[p] = 0
	if s.last != nil {
		p.signal(s.last)
	}
}

func (s *Signals) remove(p *Process) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.delays, p)
	s.noteExit()
}

// noteExit closes exited if a signal has come and no process is left. The caller holds the lock.
func (s *Signals) noteExit() {
	if s.last != nil && len(s.delays) == 0 && !wait.IsClosed(s.exited) {
		close(s.exited)
	}
}

func (s *Signals) wereSent() bool {
	if s == nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.last != nil
}

// signal sends a signal to the server's own process, not to its tree, as a client would. A wrapper
// such as npx passes it on, and a second signal makes many programs exit without saving. Windows can
// send only Ctrl+Break.
func (p *Process) signal(signal os.Signal) {
	if runtime.GOOS == "windows" {
		p.tree.terminate()
	} else {
		_ = p.cmd.Process.Signal(signal) // the only error is that it has exited
	}
}
