package keep

import (
	"testing"
	"time"

	"mcp-bridge/framing"
)

const (
	reading   = `{"uri":"file:///a"}`
	handshake = "initialize notifications/initialized"
)

// afterRoots returns a guest whose first process has asked for roots, and then crashed.
func (r *rig) afterRoots() *guest {
	g := r.greet()
	g.first.ask(framing.ListRoots, 0)
	time.Sleep(time.Minute)
	g.first.Close()
	return g
}

// waitOf returns how long a read takes.
func (g *guest) waitOf() time.Duration {
	start := time.Now()
	g.must(framing.ReadResource, reading)
	return time.Since(start)
}

func TestCallWaitsUntilANewProcessHasAppliedTheRoots(t *testing.T) {
	withRig(t, serving, func(r *rig) {
		const askedAfter, thinking = 350 * time.Millisecond, 10 * time.Second
		g := r.afterRoots()
		time.AfterFunc(askedAfter, func() { r.latest().ask(framing.ListRoots, thinking) })
		r.equal("the wait", g.waitOf(), askedAfter+thinking+RootsAppliedWithin)
		r.equal("the new process", r.latest().methods(), "["+handshake+" answer resources/read]")
	})
}

func TestCallWaitsOnlyOnceForAServerThatHasStoppedAskingForRoots(t *testing.T) {
	withRig(t, serving, func(r *rig) {
		g := r.afterRoots()
		r.equal("the first wait", g.waitOf(), RootsAskedWithin)
		r.latest().Close()
		r.equal("the second", g.waitOf(), "0s")
	})
}

func TestRootsAreStillAwaitedAfterAProcessDiesWithoutAsking(t *testing.T) {
	withRig(t, serving, func(r *rig) {
		g := r.afterRoots()
		read := g.begin(framing.ReadResource, reading)
		r.latest().Close()
		time.Sleep(time.Second)
		r.latest().ask(framing.ListRoots, 5*time.Second)
		r.equal("the error", <-read, nil)
		r.equal("the second process", r.started()[1].methods(), "["+handshake+"]")
		r.equal("the third", r.started()[2].methods(), "["+handshake+" answer resources/read]")
	})
}

func TestRootsThatOneCallAskedForAreNotAwaited(t *testing.T) {
	withRig(t, serving, func(r *rig) {
		g := r.greet()
		time.Sleep(time.Minute)
		g.begin(framing.ReadResource, `{"uri":"file:///a","hang":true}`)
		g.first.ask(framing.ListRoots, 0)
		time.Sleep(time.Second)
		g.first.Close()
		r.equal("the wait", g.waitOf(), "0s")
	})
}

func TestProcessThatGaveUpOnTheRootsServesNoCall(t *testing.T) {
	withRig(t, serving, func(r *rig) {
		g := r.afterRoots()
		read := g.begin(framing.ReadResource, reading)
		impatient := r.latest()
		impatient.ask(framing.ListRoots, time.Hour)
		time.Sleep(time.Minute)
		impatient.Deliver(framing.NewNotification(framing.Cancelled, `{"requestId":"q"}`), nil)
		time.Sleep(time.Second)
		r.latest().ask(framing.ListRoots, 0)
		r.equal("the error", <-read, nil)
		r.equal("the process without roots", impatient.methods(), "["+handshake+"]")
	})
}
