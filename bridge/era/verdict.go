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

// after is the decision table: for each kind of evidence, it maps the old verdict to the new one. A
// probe sets the verdict outright (verdictOf).
var after = map[evidence]map[verdict]verdict{
	tookHandshake:        {maybeLegacy: legacy},
	refusedHandshake:     {maybeLegacy: unknown, legacy: unknown, modern: modernOnly},
	refusedModernRequest: {modern: unknown, bothEras: unknown, modernOnly: unknown},
}

// verdictOf returns the verdict for the outcome of server/discover. A request that never reached the
// server gives none.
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

func (o *Opener) note(seen evidence) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if revised, ok := after[seen][o.finding.verdict]; ok {
		o.finding.verdict = revised
	}
}

func (o *Opener) knownEra() verdict {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.finding.verdict
}

// believed returns what the last probe found. Under --lazy that probe may have been in an earlier run.
// Its finding is good enough until a process is opened, and confirm then probes that process.
func (o *Opener) believed() finding {
	o.mu.Lock()
	found := o.finding
	o.mu.Unlock()
	if found.verdict != unknown {
		return found
	}
	if reply, ok := o.Keeper.KeptEra(); ok {
		return finding{verdict: verdictOf(reply, nil), reply: reply}
	}
	return found
}

// keepEra stores the finding, so that a later run under --lazy can do without the probe.
func (o *Opener) keepEra() {
	found := o.believed()
	if !found.reply.IsResponse() {
		found.reply = framing.NewError("0", errLegacyServer)
	}
	o.Keeper.KeepEra(found.reply)
}

// NeedsTranslation reports whether the server is legacy, so that the modern message m has to be
// translated. It probes if the era is not known. The verdict maybeLegacy is trusted only while
// isGreeting reports that a handshake will settle it.
func (o *Opener) NeedsTranslation(ctx context.Context, m framing.Message, isGreeting func() bool) (bool, error) {
	if o.NoTranslate {
		return false, nil
	}
	found := o.believed().verdict
	if found != unknown && (found != maybeLegacy || isGreeting()) {
		return !found.speaksModern(), nil
	}
	found, err := o.findEra(ctx, probeFor(m), o.ClientProbes && m.Method() == framing.Discover)
	return !found.speaksModern(), err
}

// ShowsOtherEra reports whether the outcome of a modern request suggests that a legacy server has
// taken the modern one's place. If so, the era is found anew for the next request.
func (o *Opener) ShowsOtherEra(req, resp framing.Message, err error) bool {
	if o.NoTranslate || !isRefusal(resp, err) {
		return false
	}
	seemsLegacy := o.Remote && wantsSession(resp, err) || req.Method() == framing.Discover && resp.Code() == framing.CodeMethodNotFound
	if seemsLegacy {
		o.note(refusedModernRequest)
	}
	return seemsLegacy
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

// wantsSession reports whether an outcome looks like a legacy remote's refusal of a modern request. A
// modern remote may answer the same way.
func wantsSession(resp framing.Message, err error) bool {
	if err != nil {
		return isRefusal(resp, err)
	}
	return resp.Code() == -32000 || resp.Code() == framing.CodeInvalidRequest
}
