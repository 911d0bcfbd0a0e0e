package era

import (
	"strings"
	"time"

	"mcp-bridge/framing"
)

// fallBackWithin is how long a refused client has to send initialize, before the log speaks up.
const fallBackWithin = 2 * time.Second

const translateHint = "for a client that speaks only " + framing.ModernVersion + ", start mcp-bridge with --translate"

// shouldFallBack picks the modern requests that a local legacy server must not get by default.
//
// A modern request does not say which window sent it, so a translated process is a shared one:
// windows meet in one state, roots cannot be passed on, and a question's owner is a guess. A
// client that falls back gets a process of its own instead. A script that neither probes nor
// can be asked anything has nothing to lose.
func (r *Router) shouldFallBack(found verdict, req framing.Message) bool {
	if found.speaksModern() || r.Remote || r.Shared || r.Translate {
		return false
	}
	return req.Method() == framing.Discover || declaresQuestions(req.Meta(framing.MetaCapabilities))
}

// refuse has none of the modern era's own codes, which a client takes as a sign to stay modern.
// It also advises in the log, unless an initialize follows: a client that cannot fall back
// seldom shows the refusal's text.
func (r *Router) refuse() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.advice == nil {
		r.advice = time.AfterFunc(fallBackWithin, r.advise)
	}
	refusal := framing.Errorf(framing.CodeInvalidRequest, "this server is of the legacy era, so begin with initialize")
	if r.verdict == maybeLegacy {
		refusal = framing.Errorf(framing.CodeInvalidRequest, "the server is broken or of the legacy era, so try initialize; on server/discover, %w", r.probeFailure)
	}
	hints := strings.TrimPrefix(refusal.Hint+"; "+translateHint, "; ")
	return refusal.WithHint("%s", hints).WithOutcome(framing.NotRun)
}

func (r *Router) advise() {
	r.mu.Lock()
	r.stopAdvice()
	r.mu.Unlock()
	r.Log.Warn("a modern client was asked to fall back to this legacy server's era, and has not", "hint", translateHint)
}

// stopAdvice needs the lock.
func (r *Router) stopAdvice() {
	if r.advice != nil {
		r.advice.Stop()
		r.advice = nil
	}
}
