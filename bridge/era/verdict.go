package era

import (
	"context"

	"mcp-bridge/framing"
)

// A verdict is what is known of the server's era.
type verdict int

const (
	unknown     verdict = iota
	maybeLegacy         // the probe failed, as it does on some legacy servers and on any broken one
	legacy              // it refused the probe
	modern              // it lists only modern revisions, but may well take initialize too
	bothEras            // it lists revisions of both eras
	modernOnly          // it lists only modern revisions, and refused initialize
)

func (v verdict) speaksModern() bool { return v >= modern }

// An evidence is something that the server did outside a probe.
type evidence int

const (
	tookHandshake evidence = iota
	refusedHandshake
	refusedModernRequest // in the way that a legacy server would
)

// after is the decision table. A probe sets the verdict outright (verdictOf), and these revise it.
var after = map[evidence]map[verdict]verdict{
	tookHandshake:        {maybeLegacy: legacy},
	refusedHandshake:     {maybeLegacy: unknown, legacy: unknown, modern: modernOnly},
	refusedModernRequest: {modern: unknown, bothEras: unknown, modernOnly: unknown},
}

// verdictOf reads the outcome of server/discover. What never reached the server says nothing.
func verdictOf(resp framing.Message, err error) verdict {
	switch {
	case err != nil && framing.DidNotRun(err):
		return unknown
	case err != nil:
		return maybeLegacy
	case modernVersionIn(resp) == "":
		return legacy
	case legacyVersionIn(resp) != "":
		return bothEras
	}
	return modern
}

func (r *Router) note(seen evidence) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if revised, ok := after[seen][r.verdict]; ok {
		r.verdict = revised
	}
}

func (r *Router) knownEra() verdict {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.verdict
}

// era returns the verdict for a modern message, and probes if there is none to go by.
func (r *Router) era(ctx context.Context, m framing.Message) (verdict, error) {
	if r.NoTranslate {
		return modern, nil
	}
	r.mu.Lock()
	known := r.verdict
	beingSettled := len(r.shared) > 0 // by a handshake
	outdated := known != unknown && r.probedCode.Err() != nil
	r.mu.Unlock()
	// A conversation finds out by itself that new code is of another era, but a refusal opens none.
	if known == unknown || outdated && r.shouldFallBack(known, m) || known == maybeLegacy && !beingSettled {
		return r.findEra(ctx, m)
	}
	return known, nil
}

// versionsIn returns the revisions that a response to server/discover, or any error, offers.
func versionsIn(resp framing.Message) framing.JSON {
	return resp.Get("supportedVersions").Or(resp.Get("data", "supported"))
}

// modernVersionIn returns the earliest modern one, which is the nearest to the one we know.
func modernVersionIn(resp framing.Message) (best string) {
	for version := range versionsIn(resp).Items() {
		if text := version.Text(); framing.IsModernVersion(text) && (best == "" || text < best) {
			best = text
		}
	}
	return best
}

// legacyVersionIn returns the latest legacy one.
func legacyVersionIn(resp framing.Message) (best string) {
	for version := range versionsIn(resp).Items() {
		if framing.IsLegacyVersion(version.Text()) {
			best = max(best, version.Text())
		}
	}
	return best
}

// isRefusal reports whether the server turned a request down, with or without JSON-RPC.
func isRefusal(resp framing.Message, err error) bool {
	if err != nil {
		return framing.OutcomeOf(err) == framing.Rejected
	}
	return resp.IsError()
}

// wantsSession knows how legacy remotes refuse a modern request. A modern one may answer so too.
func wantsSession(resp framing.Message, err error) bool {
	if err != nil {
		return isRefusal(resp, err)
	}
	return resp.Code() == -32000 || resp.Code() == framing.CodeInvalidRequest
}
