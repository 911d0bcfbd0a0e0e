package httpout

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	// maxIdle is how long an idle connection is kept, whatever the server allows.
	maxIdle = 5 * time.Minute

	// Between these two idle times, servers commonly close with no warning: gunicorn
	// after 2 s, and uvicorn after 5 s.
	earliestClose = time.Second
	latestClose   = 7 * time.Second

	// closeMargin allows for timers that are late or coarse, at either end.
	closeMargin = time.Second
)

// A keepAlive is what we know of how long a server keeps an idle HTTP/1.1 connection. A request that
// is sent just as the server closes fails in the same way as one that ran, so none may be sent near
// that time. HTTP/2 needs none of this, since there the server says which requests it took.
type keepAlive struct {
	announced   time.Duration // by the Keep-Alive header; 0 if there was none
	closedAfter time.Duration // the idle time at the last close that we saw; 0 if none
	survived    time.Duration // the longest idle time of an open connection, since that close
	roundTrip   time.Duration // the shortest wait for a reply
}

// allows reports whether a request may go on a connection that has been idle for so long.
func (k *keepAlive) allows(idle time.Duration) bool {
	if k.isGuess() {
		return idle < earliestClose || idle > latestClose
	}
	timeout := min(cmp.Or(k.announced, maxIdle), cmp.Or(k.closedAfter, maxIdle))
	// Requests that follow each other closely share a connection, however short the timeout is.
	return idle < max(timeout-closeMargin-k.roundTrip, timeout/4)
}

// isGuess reports whether the server has yet to show when it closes.
func (k *keepAlive) isGuess() bool {
	return k.announced == 0 && k.closedAfter == 0 && k.survived <= latestClose
}

func (k *keepAlive) noteReply(header http.Header, waited time.Duration) {
	if k.roundTrip == 0 || waited < k.roundTrip {
		k.roundTrip = waited
	}
	_, timeout, found := strings.Cut(header.Get("Keep-Alive"), "timeout=")
	if !found {
		return
	}
	timeout, _, _ = strings.Cut(timeout, ",")
	if seconds, err := strconv.ParseUint(strings.TrimSpace(timeout), 10, 32); err == nil {
		k.announced = max(time.Duration(seconds)*time.Second, time.Nanosecond) // since 0 means none
	}
}

func (k *keepAlive) noteClosed(idle time.Duration) {
	if idle >= earliestClose { // an earlier close is a restart, not a timeout
		k.closedAfter, k.survived = idle, 0
	}
}

func (k *keepAlive) noteOpen(idle time.Duration) {
	k.survived = max(k.survived, idle)
	if k.survived > k.closedAfter+closeMargin { // the close that we saw was a restart, not a timeout
		k.closedAfter = 0
	}
}
