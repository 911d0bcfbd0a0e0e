package httpout

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"mcp-bridge/framing"

	"github.com/sony/gobreaker/v2"
)

const (
	breakerWindow   = 30 * time.Second
	breakerRequests = 10 // the fewest requests in the window that can open the circuit
	breakerPause    = 5 * time.Second
)

// errNoVerdict marks a request that counts as neither a success nor a failure.
var errNoVerdict = errors.New("cancelled")

// A breaker is a circuit breaker: it fails calls at once while most requests to the server fail in
// transport. A request counts once, however often it was tried. An error that the server itself
// returns does not count as a failure.
type breaker struct {
	circuit *gobreaker.TwoStepCircuitBreaker[struct{}]
	trialAt atomic.Pointer[time.Time] // when one request is let through; nil while the circuit is closed
}

func newBreaker(log *slog.Logger) *breaker {
	b := new(breaker)
	b.circuit = gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
		Interval: breakerWindow, BucketPeriod: time.Second, Timeout: breakerPause,
		ReadyToTrip: func(c gobreaker.Counts) bool {
			finished := c.TotalFailures + c.TotalSuccesses
			return finished >= breakerRequests && 2*c.TotalFailures > finished
		},
		IsSuccessful: func(err error) bool { return err == nil || !failedInTransport(err) },
		IsExcluded:   func(err error) bool { return errors.Is(err, errNoVerdict) },
		OnStateChange: func(_ string, _, to gobreaker.State) {
			switch to {
			case gobreaker.StateOpen:
				b.trialAt.Store(new(time.Now().Add(breakerPause)))
				log.Warn("most requests to the server fail; pausing them", "for", breakerPause)
			case gobreaker.StateClosed:
				b.trialAt.Store(nil)
				log.Info("the server answers again")
			}
		},
	})
	return b
}

// guard runs request unless the circuit is open.
func (b *breaker) guard(ctx context.Context, request func() error) error {
	report, err := b.circuit.Allow()
	trialAt := b.trialAt.Load()
	if err != nil {
		wait := time.Second
		if trialAt != nil {
			wait = max(wait, time.Until(*trialAt).Round(time.Second))
		}
		return unavailable("the circuit breaker is open, because most recent requests to the server failed; "+
			"this call was not sent, and the bridge will try again in %v", wait).WithOutcome(framing.NotRun)
	}
	if trialAt != nil {
		// A trial request that lasts longer than the retries can has reached the server. It is
		// reported as a success then, because its tool may run for an hour. That closes the circuit,
		// which ignores the second report below as one from an earlier state.
		defer time.AfterFunc(2*retryFor+time.Second, func() { report(nil) }).Stop()
	}
	err = request()
	if ctx.Err() != nil { // cancelled, or a slow tool
		report(errNoVerdict)
	} else {
		report(err)
	}
	return err
}

// failedInTransport reports whether err is a failure to reach the server or to get its reply. A
// refusal or a bad response does not count, since a working server can cause those.
func failedInTransport(err error) bool {
	e := framing.Wrap(err)
	return e.Code == framing.CodeUnavailable && (e.Outcome == framing.Unreached || e.Outcome == framing.MayHaveRun)
}
