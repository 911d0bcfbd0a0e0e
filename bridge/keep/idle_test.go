package keep

import (
	"testing"
	"time"

	"mcp-bridge/framing"
)

// alive says of each guest whether its first process still runs.
func alive(guests ...*guest) (lives []bool) {
	for _, g := range guests {
		lives = append(lives, g.first.isAlive())
	}
	return lives
}

func TestLeastRecentlyUsedProcessGivesWay(t *testing.T) {
	withRig(t, serving, func(r *rig) {
		r.limit = 3
		idlest := r.greet()
		time.Sleep(time.Second)
		idle, working := r.greet(), r.greet()
		go working.request(framing.CallTool, hanging) //nolint:errcheck // it ends with the test
		time.Sleep(time.Minute)
		r.greet().Listen()
		r.equal("after one newcomer", alive(idlest, idle, working), "[false true true]")
		r.greet().Listen()
		r.equal("after two", alive(idlest, idle, working), "[false false true]")
		r.equal("the code for a third", framing.CodeOf(r.arrive().request(framing.Initialize, "{}")), framing.CodeOverloaded)
		r.equal("after three", alive(working), "[true]")
	})
}

func TestTaskKeepsItsProcessUntilItIsOver(t *testing.T) {
	tell := func(status framing.JSON) func(*guest) {
		return func(g *guest) {
			g.first.Deliver(framing.NewNotification("notifications/tasks/status", framing.Object("taskId", `"t"`, "status", status)), nil)
		}
	}
	for name, c := range map[string]struct {
		then  func(*guest)
		lives bool
	}{
		"its result waits":      {tell(`"completed"`), true},
		"it has failed":         {tell(`"failed"`), false},
		"its result is fetched": {func(g *guest) { g.must("tasks/result", `{"taskId":"t"}`) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, serving, func(r *rig) {
				g := r.greet()
				g.must(framing.CallTool, `{"name":"slow","result":{"task":{"taskId":"t","ttl":36000000}}}`)
				c.then(g)
				time.Sleep(time.Hour)
				r.equal("the process lives", g.first.isAlive(), c.lives)
			})
		})
	}
}
