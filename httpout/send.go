package httpout

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

// retryFor is how long a request that cannot have run is tried again. It is a little less than the
// time that open calls get after the client's input ends, so that a script sees the real cause.
const retryFor = 4500 * time.Millisecond

func unavailable(format string, args ...any) *framing.Error {
	return framing.Errorf(framing.CodeUnavailable, format, args...)
}

// send makes a request, and repeats it while the server is unreachable or answers 429.
func (r *Remote) send(ctx context.Context, method string, target *url.URL, h http.Header, body string) (*http.Response, error) {
	resp, err := r.sendOnce(ctx, method, target, h, body)
	if !mayRetry(resp, err) {
		return resp, err
	}
	pauses, deadline := wait.NewBackOff(time.Second), time.Now().Add(retryFor)
	for mayRetry(resp, err) && time.Now().Before(deadline) {
		pause := min(pauses.NextBackOff(), time.Until(deadline))
		if resp != nil {
			if retryAfter(resp) > time.Until(deadline) {
				break
			}
			pause = max(pause, retryAfter(resp))
			discard(resp)
		}
		if err := wait.Sleep(ctx, pause); err != nil {
			return nil, framing.Wrap(err).WithOutcome(framing.NotRun)
		}
		resp, err = r.sendOnce(ctx, method, target, h, body)
	}
	return resp, err
}

// sendOnce follows redirects itself: http.Client would turn a POST into a GET, and copies
// every request's headers in case it has to.
func (r *Remote) sendOnce(ctx context.Context, method string, target *url.URL, h http.Header, body string) (*http.Response, error) {
	for redirects := 0; ; redirects++ {
		req := http.Request{Method: method, URL: target, Header: h, Host: h.Get("Host"), ContentLength: int64(len(body))}
		if body != "" {
			req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(body)), nil }
			req.Body, _ = req.GetBody()
		}
		resp, err := r.Transport.RoundTrip(req.WithContext(ctx))
		if err != nil {
			return nil, r.explain(err)
		}
		if resp.StatusCode/100 != 3 {
			resp.Body = r.Load.PaceReply(ctx, resp.Body, isEventStream(resp))
			return resp, nil
		}
		target, err = resp.Location()
		if err != nil {
			return resp, nil // with no target, the caller reports the status
		}
		discard(resp)
		if err := r.checkRedirect(resp, target, redirects); err != nil {
			return nil, err
		}
	}
}

func mayRetry(resp *http.Response, err error) bool {
	if err != nil {
		return framing.OutcomeOf(err) == framing.Unreached
	}
	return resp.StatusCode == http.StatusTooManyRequests
}

func retryAfter(resp *http.Response) time.Duration {
	value := resp.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(value); err == nil {
		return time.Until(date)
	}
	return 0
}

// explain turns a request's failure into an error for the user, by the outcome that the Transport gave it.
func (r *Remote) explain(err error) error {
	switch framing.OutcomeOf(err) {
	case framing.NotRun: // for want of a token or of trust, or at a proxy
		return unavailable("%w", err)
	case framing.Unreached:
		hint := cmp.Or(framing.HintOf(err),
			"check that the server is running and the URL is right; desktop clients drop the proxy variables, so a proxy may need --proxy")
		return unavailable("cannot reach %s: %w", r.origin, err).WithHint("%s", hint)
	}
	return r.broken(err)
}

// broken returns the error for a connection that broke after the request went out. Its outcome is
// MayHaveRun, whatever the outcome of err.
func (r *Remote) broken(err error) error {
	return unavailable("the connection to %s broke before the response: %w; the call may have run, so it was not sent again", r.origin, err).
		WithOutcome(framing.MayHaveRun)
}
