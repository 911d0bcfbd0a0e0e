package share

import (
	"strings"

	"mcp-bridge/framing"
)

const (
	maxHabits = 4096
	maxRound  = 8 // later rounds count as this one

	// forgiving is how many runs in a row without a question end a tool's taking turns.
	forgiving = 10
)

// A round is a tool at one point of its run: number 0 is before any answer, and 1 after the
// first. All resources count as one tool, since there is no end to their URIs.
type round struct {
	method, name string
	number       int
}

func firstRound(req framing.Message) round {
	return round{method: req.Method(), name: strings.Clone(req.Get("name").Text())}
}

func (r round) next() round { return round{r.method, r.name, min(r.number+1, maxRound)} }

// A habit is whether a round tends to ask.
type habit int

const (
	untried   habit = iota
	neverAsks       // it ran without a question
	mayAsk          // it was open during a question that found no owner
	asks
)

// habits is what has been seen of one server's tools.
type habits map[round]record

type record struct {
	habit     habit
	quietRuns int // since it last asked
}

func (h habits) of(r round) habit { return h[r].habit }

// hasAsked reports whether the tool may have asked, in this round or at its start.
func (h habits) hasAsked(r round) bool {
	return h.of(r) >= mayAsk || h.of(round{r.method, r.name, 0}) >= mayAsk
}

func (h habits) set(r round, to record) {
	if len(h) >= maxHabits {
		clear(h)
	}
	h[r] = to
}

func (h habits) noteQuestion(r round) { h.set(r, record{habit: asks}) }

func (h habits) noteSuspicion(r round) {
	if h.of(r) != asks {
		h.set(r, record{habit: mayAsk})
	}
}

func (h habits) noteQuietRun(r round) {
	switch seen := h[r]; {
	case seen.habit == neverAsks:
	case seen.habit == asks && seen.quietRuns+1 < forgiving:
		h.set(r, record{asks, seen.quietRuns + 1})
	default:
		h.set(r, record{habit: neverAsks})
	}
}
