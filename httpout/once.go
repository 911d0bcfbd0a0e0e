package httpout

import (
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"

	"mcp-bridge/framing"
)

const maxTurnedAway = 5

// roundTripOnce is transport.RoundTrip without the resends that could run a call twice.
//
// net/http resends a body that it can rewind in two cases where work may have been done: after a
// PROTOCOL_ERROR over HTTP/2, and when a reused connection fails under a request with an idempotency
// key. So the body is made single-use. Only REFUSED_STREAM and GOAWAY promise that no work was done
// (RFC 9113, section 8.7), and those two are resent here.
func roundTripOnce(transport *http.Transport, req *http.Request) (*http.Response, error) {
	hasKey := req.Header["Idempotency-Key"] != nil || req.Header["X-Idempotency-Key"] != nil
	mightResend := req.GetBody != nil && (req.URL.Scheme == "https" || hasKey)
	if !mightResend {
		return roundTripTraced(transport, req)
	}
	single := *req
	single.GetBody = nil
	for resends := 0; ; resends++ {
		resp, err := roundTripTraced(transport, &single)
		if err == nil || !wasTurnedAway(err) {
			return resp, err
		}
		if resends == maxTurnedAway {
			return nil, unreached(err)
		}
		single.Body, err = req.GetBody()
		if err != nil {
			return nil, err
		}
	}
}

// wasTurnedAway has only the text to go by. Should that change, nothing is resent.
func wasTurnedAway(err error) bool {
	// With a single-use body, net/http tries to rewind only if its connection closed before it wrote.
	if strings.Contains(err.Error(), "cannot rewind body") {
		return true
	}
	_, cause, _ := strings.Cut(err.Error(), "cannot retry err [")
	return strings.Contains(cause, "REFUSED_STREAM") || strings.Contains(cause, "graceful shutdown GOAWAY")
}

// roundTripTraced tells apart a request that got no connection, or could not be written to its end.
func roundTripTraced(transport *http.Transport, req *http.Request) (*http.Response, error) {
	var mayBeOut atomic.Bool
	trace := &httptrace.ClientTrace{
		GotConn:      func(httptrace.GotConnInfo) { mayBeOut.Store(true) },
		WroteRequest: func(wrote httptrace.WroteRequestInfo) { mayBeOut.Store(wrote.Err == nil) },
	}
	resp, err := transport.RoundTrip(req.WithContext(httptrace.WithClientTrace(req.Context(), trace)))
	if err != nil && !mayBeOut.Load() {
		return nil, unreached(err)
	}
	return resp, err
}

func unreached(err error) error {
	if framing.DidNotRun(err) {
		return err // a proxy has refused, and would again
	}
	return framing.Wrap(err).WithOutcome(framing.Unreached)
}
