// Package signals turns the signals that end a program into contexts.
package signals

import (
	"context"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"
)

// killingTime is the pause between abort and the exit, in which the servers' trees are killed.
const killingTime = 100 * time.Millisecond

type recipientKey struct{}

type recipient = atomic.Pointer[func(os.Signal)]

// Watch returns a context that ends at the first signal, and one that ends at the second, just
// before the process exits.
func Watch() (stop, abort context.Context) {
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // nohup ignores it
		signal.Notify(signals, syscall.SIGHUP)
	}
	// SIGPIPE is caught, so that a closed stdout is an error that we can clean up after. signal.Ignore
	// would do that too, but the children would inherit it.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	forwardTo := new(recipient)
	abort, abortNow := context.WithCancel(context.Background())
	stop, stopGently := context.WithCancel(context.WithValue(abort, recipientKey{}, forwardTo))
	go func() { // nothing can wait for it, since either it or main ends the process
		for received := range signals {
			if forward := forwardTo.Load(); forward != nil {
				(*forward)(received)
			} else if stop.Err() != nil {
				break
			}
			stopGently()
		}
		abortNow()
		time.Sleep(killingTime)
		os.Exit(1)
	}()
	return stop, abort
}

// Forward passes each later signal to forward, and a second signal then no longer aborts. The first
// still ends stop, which must come from Watch.
func Forward(stop context.Context, forward func(os.Signal)) {
	stop.Value(recipientKey{}).(*recipient).Store(&forward)
}
