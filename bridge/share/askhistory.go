package share

import (
	"strings"

	"mcp-bridge/framing"
)

const (
	maxHistory = 4096
	maxRound   = 8 // later rounds count as this one

	// quietRunsToClear is how many times in a row a tool must run without a question before it stops
	// taking turns.
	quietRunsToClear = 10
)

// A round is one stage of a tool's call: number 0 is before any answer, 1 is after the first, and so
// on. All resources count as one tool, since there is no limit to their URIs.
type round struct {
	method, name string
	number       int
}

func firstRound(req framing.Message) round {
	return round{method: req.Method(), name: strings.Clone(req.Get("name").Text())}
}

func (r round) next() round { return round{r.method, r.name, min(r.number+1, maxRound)} }

// A tendency says whether a round tends to ask a question.
type tendency int

const (
	untried   tendency = iota
	neverAsks          // it ran without a question
	mayAsk             // it was open during a question that found no owner
	asks
)

// An askHistory holds what has been seen of the questions of one server's tools.
type askHistory map[round]record

type record struct {
	tendency  tendency
	quietRuns int // since it last asked
}

func (h askHistory) of(r round) tendency { return h[r].tendency }

// hasAsked reports whether the tool may have asked, in this round or at its start.
func (h askHistory) hasAsked(r round) bool {
	return h.of(r) >= mayAsk || h.of(round{r.method, r.name, 0}) >= mayAsk
}

func (h askHistory) set(r round, to record) {
	if len(h) >= maxHistory {
		clear(h)
	}
	h[r] = to
}

func (h askHistory) noteQuestion(r round) { h.set(r, record{tendency: asks}) }

func (h askHistory) noteSuspicion(r round) {
	if h.of(r) != asks {
		h.set(r, record{tendency: mayAsk})
	}
}

func (h askHistory) noteQuietRun(r round) {
	switch seen := h[r]; {
	case seen.tendency == neverAsks:
	case seen.tendency == asks && seen.quietRuns+1 < quietRunsToClear:
		h.set(r, record{asks, seen.quietRuns + 1})
	default:
		h.set(r, record{tendency: neverAsks})
	}
}
