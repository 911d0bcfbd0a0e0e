// Package wait has the few ways of waiting that the standard library lacks.
package wait

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v4"
	"golang.org/x/sync/singleflight"
)

const (
	// Steady is how long an attempt must last to count as having worked. One that ends sooner may be
	// part of a loop of failures.
	Steady = 10 * time.Second

	// longestPause is the longest pause between attempts that no caller waits for.
	longestPause = 15 * time.Second
)

// Sleep waits for d, or returns the cause that ended ctx.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// For waits until c is closed, or returns the cause that ended ctx.
func For(ctx context.Context, c <-chan struct{}) error {
	select {
	case <-c:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// IsClosed reports whether c is closed, without waiting.
func IsClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// ClosedWithin waits for c to close, for at most limit, and reports whether it did.
func ClosedWithin(c <-chan struct{}, limit time.Duration) bool {
	select {
	case <-c:
	case <-time.After(limit):
	}
	return IsClosed(c)
}

// Wake wakes the one goroutine that waits on c, which has a buffer of one. It never blocks.
func Wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Share runs work once for all who ask with this key while it runs. A caller that gives up
// leaves it running, so work must end by itself.
func Share[T any](ctx context.Context, group *singleflight.Group, key string, work func() (T, error)) (result T, err error) {
	select {
	case outcome := <-group.DoChan(key, func() (any, error) { return work() }):
		return outcome.Val.(T), outcome.Err
	case <-ctx.Done():
		return result, context.Cause(ctx)
	}
}

// NewBackOff returns pauses that double with jitter from 100 ms to about longest, without end.
func NewBackOff(longest time.Duration) backoff.BackOff {
	return backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(100*time.Millisecond), backoff.WithMultiplier(2),
		backoff.WithMaxInterval(longest), backoff.WithMaxElapsedTime(0))
}

// Persist runs attempt again and again, with growing pauses, until it reports that it is done or
// ctx ends. It starts afresh, with no pause, each time that fresh fires.
func Persist(ctx context.Context, fresh *Signal, attempt func() (done bool)) {
	pauses := NewBackOff(longestPause)
	for {
		start, fired := time.Now(), fresh.Next()
		if attempt() {
			return
		}
		if time.Since(start) > Steady {
			pauses.Reset()
		}
		select {
		case <-time.After(pauses.NextBackOff()):
		case <-fired.Done():
			pauses.Reset()
		case <-ctx.Done():
			return
		}
	}
}
