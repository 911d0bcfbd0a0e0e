package httpout

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"mcp-bridge/framing"
)

func TestOnlyWhatCannotHaveRunSaysSo(t *testing.T) {
	for status, outcome := range map[int]framing.Outcome{
		200: framing.Rejected, 202: framing.Rejected, 400: framing.Rejected, 405: framing.Rejected, 413: framing.Rejected,
		301: framing.NotRun, 307: framing.NotRun, 308: framing.NotRun, 302: framing.MayHaveRun, 303: framing.MayHaveRun,
		401: framing.NotRun, 403: framing.NotRun, 404: framing.NotRun, 407: framing.NotRun, 429: framing.NotRun,
		408: framing.MayHaveRun, 500: framing.MayHaveRun, 502: framing.MayHaveRun, 503: framing.MayHaveRun,
	} {
		t.Run(strconv.Itoa(status), func(t *testing.T) {
			inRig(t, func(t *testing.T, start func(script) *rig) {
				r := start(on(framing.CallTool, func(seenRequest) (*http.Response, error) {
					return reply(status, "", "Location", "https://other.test/", "Retry-After", "60"), nil
				})).open()
				failed(t, r.callTool(), outcome)
				equal(t, "times sent", len(r.requests(framing.CallTool)), 1)
			})
		})
	}
}

func TestOnlyAnUnreachedServerIsTriedAgain(t *testing.T) {
	for _, test := range []struct {
		cause error
		took  time.Duration
		words string
	}{
		{errRefusedDial, retryFor, "cannot reach https://mcp.test"},
		{framing.Failf("no token").WithOutcome(framing.NotRun), 0, "no token"},
		{io.ErrUnexpectedEOF, 0, "may have run"},
	} {
		inRig(t, func(t *testing.T, start func(script) *rig) {
			r := start(func(seenRequest) (*http.Response, error) { return nil, test.cause })
			failed(t, r.callTool(), framing.OutcomeOf(test.cause), test.words)
			equal(t, "time taken", r.elapsed(), test.took)
			equal(t, "sent again", len(r.requests(framing.CallTool)) > 1, test.took > 0)
		})
	}
}

func TestCallThatEndsBeforeItIsSentDidNotRun(t *testing.T) {
	for _, answer := range []script{
		func(seenRequest) (*http.Response, error) { return nil, errRefusedDial },
		func(seenRequest) (*http.Response, error) { return reply(http.StatusTooManyRequests, ""), nil },
	} {
		inRig(t, func(t *testing.T, start func(script) *rig) {
			r := start(on(framing.CallTool, answer)).open()
			ctx, cancel := context.WithTimeoutCause(t.Context(), time.Second, errors.New("too slow"))
			defer cancel()
			failed(t, r.request(ctx, framing.CallTool), framing.NotRun, "too slow")
			r.Close()
			equal(t, "cancellations", len(r.requests(framing.Cancelled)), 0)
		})
	}
}

func TestRetryAfterSetsThePause(t *testing.T) {
	inRig(t, func(t *testing.T, start func(script) *rig) {
		r := start(func(r seenRequest) (*http.Response, error) {
			if r.at > 0 {
				return nil, nil
			}
			return reply(http.StatusTooManyRequests, "", "Retry-After", "3"), nil
		})
		succeeded(t, r.callTool())
		equal(t, "time taken", r.elapsed(), 3*time.Second)
	})
}

func TestRedirectAdvisesOnlyAnAddressThatLasts(t *testing.T) {
	for _, test := range []struct {
		status   int
		location string
		advised  bool
	}{
		{302, "https://content.test/echo/one-time", false},
		{303, "https://mcp.test/mcp?attempt=one-time", false},
		{307, "https://content.test/one-time", false},
		{302, "https://mcp.test/sign-in/one-time", false},
		{301, "https://new.test/v2", true},
		{308, "https://new.test/v2", true},
		{302, "https://mcp.test/mcp/", true},
		{307, "https://www.mcp.test/mcp", true},
	} {
		inRig(t, func(t *testing.T, start func(script) *rig) {
			r := start(func(seenRequest) (*http.Response, error) {
				return reply(test.status, "", "Location", test.location), nil
			})
			problem := framing.Describe(r.callTool())
			equal(t, "advice to use it, in "+problem, strings.Contains(problem, "use that URL"), test.advised)
			equal(t, "the address, in "+problem, strings.Contains(problem, test.location), test.advised)
			equal(t, "a secret, in "+problem, strings.Contains(problem, "one-time"), false)
			equal(t, "requests", len(r.requests(framing.CallTool)), 1)
		})
	}
}

func TestBreakerPausesAndLetsALongTrialThrough(t *testing.T) {
	inRig(t, func(t *testing.T, start func(script) *rig) {
		r := start(func(r seenRequest) (*http.Response, error) {
			switch {
			case r.at == 0:
				return nil, io.ErrUnexpectedEOF
			case r.name == "slow":
				time.Sleep(time.Hour)
			}
			return nil, nil
		})
		for range breakerRequests {
			failed(t, r.callTool(), framing.MayHaveRun)
		}
		failed(t, r.callTool(), framing.NotRun, "circuit breaker", "5s")
		time.Sleep(breakerPause + time.Second)
		trial := make(chan error)
		go func() { trial <- r.request(t.Context(), "slow") }()
		time.Sleep(time.Second)
		failed(t, r.callTool(), framing.NotRun, "circuit breaker")
		time.Sleep(time.Minute)
		succeeded(t, r.callTool())
		succeeded(t, <-trial)
	})
}

func TestRequestsThatWouldGoOnForEverEnd(t *testing.T) {
	for words, status := range map[string]int{"after five others": http.StatusTemporaryRedirect, "try again later": http.StatusTooManyRequests} {
		inRig(t, func(t *testing.T, start func(script) *rig) {
			r := start(func(seenRequest) (*http.Response, error) { return reply(status, "", "Location", "/mcp"), nil })
			failed(t, r.callTool(), framing.NotRun, words)
		})
	}
}
