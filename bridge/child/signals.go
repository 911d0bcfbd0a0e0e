package child

import (
	"os"
	"runtime"
	"sync"
	"time"

	"mcp-bridge/internal/wait"
)

// Signals passes the signals of a server's only client on to its processes, so that the server can
// tidy up as it would with no bridge. A nil *Signals passes on nothing.
type Signals struct {
	exited chan struct{} // closed once a signal has come and no process runs

	mu         sync.Mutex
	delays     map[*Process]time.Duration // by running process: how late it gets each signal
	last       os.Signal                  // nil before the first
	inputEnded time.Time                  // the client's; zero while that is open
}

// NewSignals returns a Signals for a Command.
func NewSignals() *Signals {
	return &Signals{exited: make(chan struct{}), delays: map[*Process]time.Duration{}}
}

// Exited is closed once a signal has come and every process has exited.
func (s *Signals) Exited() <-chan struct{} { return s.exited }

// InputEnded notes that the client has closed its input. While calls are open the server's input is
// kept open, so its time to save begins only at the first signal. Signals are then delayed by as
// long as the client had waited.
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

// add also signals a process that started too late for Send.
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

// noteExit needs the lock.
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

// signal goes to the server alone, as a client's would: a wrapper such as npx passes it on, and
// a second one makes many programs exit without saving. Windows can send only Ctrl+Break.
func (p *Process) signal(signal os.Signal) {
	if runtime.GOOS == "windows" {
		p.tree.terminate()
	} else {
		_ = p.cmd.Process.Signal(signal) // the only error is that it has exited
	}
}
