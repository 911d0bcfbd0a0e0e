package e2e

// The rules of lost state, held against what clients saw and what the server's journal says.
//
// A client works in turns, as a model does: it sends some requests together, and learns their outcomes
// only when all have come. So the state that it last knew of is every selection that succeeded in an
// earlier turn, back to the last turn in which a tool's result told it of a loss, or the user reloaded.

import (
	"fmt"
	"slices"
	"strings"

	"mcp-bridge/testdata/kit"
)

type turn struct {
	requests    []*selectionRequest
	together    bool // the bridge is known to have had them all before it could refuse one
	userReloads bool // in place of any request
}

type selectionRequest struct {
	kind, tag string
	call      *kit.Call
	response  kit.JSON
	runs      []serverRun
}

// A serverRun is the server's own record of a request.
type serverRun struct {
	session string // a process, or a session of a remote
	found   string // the selection that it held
}

func (r *selectionRequest) refused() bool {
	return r.response.LostState() || strings.Contains(r.response.Problem(), "lost its state")
}

func (r *selectionRequest) served() bool {
	return r.response.Get("result") != "" && r.response.Get("result", "isError") != "true"
}

func (r *selectionRequest) failed() bool { return !r.served() && !r.refused() }

func (r *selectionRequest) String() string {
	outcome := "served"
	if r.refused() {
		outcome = "refused"
	} else if r.failed() {
		outcome = fmt.Sprintf("failed with %.160q", r.response.Problem()+r.response.Text())
	}
	for _, run := range r.runs {
		outcome += fmt.Sprintf(", ran in %.5s on %q", run.session, run.found)
	}
	return r.kind + " " + r.tag + ": " + outcome
}

// told reports whether the model has learnt of a loss. It may never see the error of a read.
func (t *turn) told() bool {
	return slices.ContainsFunc(t.requests, func(r *selectionRequest) bool { return r.response.LostState() })
}

func (t *turn) hasRefusal() bool { return slices.ContainsFunc(t.requests, (*selectionRequest).refused) }

func requestsOf(turns []*turn) (requests []*selectionRequest) {
	for _, t := range turns {
		requests = append(requests, t.requests...)
	}
	return requests
}

func (r *selectionRun) judge() {
	runs := map[string][]serverRun{}
	for _, event := range r.journal.Events("state") {
		tag := event.Message.Get("tag").Str()
		runs[tag] = append(runs[tag], serverRun{event.Message.Get("session").Str(), event.Message.Get("found").Str()})
	}
	var total, served, refused int
	for _, c := range r.clients {
		for _, req := range requestsOf(c.turns) {
			req.runs = runs[req.tag]
			total++
			if req.served() {
				served++
			} else if req.refused() {
				refused++
			}
		}
	}
	for _, c := range r.clients {
		r.wantOutcomesToMatchRuns(c)
		r.wantRefusalsToHaveACause(c)
		if r.keepsState() {
			r.wantKnownState(c)
		}
	}
	r.t.Logf("%d requests: %d served, %d refused for lost state", total, served, refused)
	if served < total/4 {
		r.t.Errorf("only %d of %d requests were served", served, total)
	}
}

// blame fails the test, and shows every client's turns up to turn n.
func (r *selectionRun) blame(n int, format string, args ...any) {
	r.t.Helper()
	var story strings.Builder
	for i := max(0, n-4); i <= n; i++ {
		if r.clients[0].turns[i].userReloads {
			fmt.Fprintf(&story, "\n%3d the user reloads", i)
		}
		for _, c := range r.clients {
			for _, req := range c.turns[i].requests {
				fmt.Fprintf(&story, "\n%3d %v", i, req)
			}
		}
	}
	r.t.Errorf("%s%s", fmt.Sprintf(format, args...), story.String())
}

func (r *selectionRun) wantOutcomesToMatchRuns(c *selectionClient) {
	for n, t := range c.turns {
		for _, req := range t.requests {
			switch {
			case len(req.runs) > 1:
				r.blame(n, "%s ran %d times", req.tag, len(req.runs))
			case len(req.runs) == 0 && req.served():
				r.blame(n, "%s was answered, and never ran", req.tag)
			case len(req.runs) == 0:
			case req.refused():
				r.blame(n, "%s was refused, and ran", req.tag)
			case r.private() && req.runs[0].found != "" && !strings.HasPrefix(req.runs[0].found, c.Name):
				r.blame(n, "%s ran on another client's state", req.tag)
			}
		}
	}
}

// wantKnownState checks that each request ran where all the selections that its client counts on were made.
func (r *selectionRun) wantKnownState(c *selectionClient) {
	var selections []*selectionRequest
	for n, t := range c.turns {
		mayHaveKnown := t.told() && !t.together
		for _, req := range t.requests {
			lost := slices.IndexFunc(selections, func(selection *selectionRequest) bool {
				return len(req.runs) > 0 && req.runs[0].session != selection.runs[0].session
			})
			if lost >= 0 && !mayHaveKnown {
				r.blame(n, "%s ran without the selection %s, and its client had not been told", req.tag, selections[lost].tag)
				return
			}
		}
		for _, req := range t.requests {
			if req.kind == "remember" && req.served() && len(req.runs) > 0 {
				selections = append(selections, req)
			}
		}
		if t.told() || t.userReloads {
			selections = nil
		}
	}
}

// wantRefusalsToHaveACause checks that the bridge does not keep the rule above by refusing too much.
func (r *selectionRun) wantRefusalsToHaveACause(c *selectionClient) {
	lastTold := 0
	for n, t := range c.turns {
		if t.hasRefusal() {
			before, after := sessionsOf(c.turns[lastTold:n+1]), sessionsOf(c.turns[n+1:])
			switch {
			case slices.Contains(before, unknownSession):
			case r.way == "local" && r.shared && r.lazy: // An idle copy leaves the background, and cannot know whether the server stays.
			case len(before) == 0 && (r.private() || !r.keepsState()):
				r.blame(n, "told of a loss, though it had run nothing that it could lose")
			case len(before) == 1 && len(after) > 0 && after[0] == before[0]:
				r.blame(n, "told of a loss, though its next request ran in %.5s too", after[0])
			}
		}
		if t.told() {
			lastTold = n
		}
	}
}

// unknownSession is where a failed request may have run, for all that the bridge knows.
const unknownSession = "unknown"

// sessionsOf returns where the turns' requests ran, in the order of first use.
func sessionsOf(turns []*turn) (sessions []string) {
	for _, req := range requestsOf(turns) {
		session := unknownSession
		if req.served() && len(req.runs) > 0 {
			session = req.runs[0].session
		}
		if !req.refused() && !slices.Contains(sessions, session) {
			sessions = append(sessions, session)
		}
	}
	return sessions
}
