package share

import (
	"context"
	"testing"
	"time"

	"mcp-bridge/bridge/keep"
	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

const toolChanges = `{"toolsListChanged":true}`

// A saveWatcher is a keep.Watcher of code that changes whenever saves fires.
type saveWatcher struct{ saves *wait.Signal }

func (saveWatcher) Look() {}

func (w saveWatcher) Version(context.Context) (context.Context, error) { return w.saves.Next(), nil }

func watching(saves *wait.Signal) Options {
	return Options{Options: keep.Options{Code: keep.NewCode(saveWatcher{saves})}}
}

// MakeWay makes a scriptedChild a process, which is gone as soon as it has ended.
func (c *scriptedChild) MakeWay(context.Context) error {
	c.Close()
	return nil
}

func TestWatchedProcessOutlastsTheStartOfAnother(t *testing.T) {
	play(t, watching(new(wait.Signal)), legacyScript("{}"), func(s scene) {
		s.openSession()
		first := s.server.latest()
		s.openSession()
		s.equal("the end of the first", context.Cause(first.Life()), nil)
	})
}

func TestWatchedServersOwnUpdatesCross(t *testing.T) {
	const updates = `{"resourceSubscriptions":["test://a"]}`
	for _, filter := range []framing.JSON{updates, `{"toolsListChanged":true,"resourceSubscriptions":["test://a"]}`} {
		play(t, watching(new(wait.Signal)), modernScript(subscribes), func(s scene) {
			listen := s.start(s.router, listenFor(filter))
			s.server.say(update(s.server.agree(updates), "test://a"))
			s.equal("agreed", listen.heard(framing.Acknowledged, "notifications"), framing.Array(filter))
			s.equal("updates", listen.heard(framing.ResourceUpdated, "uri"), `["test://a"]`)
		})
	}
}

func TestReloadIsAnnouncedForAServerThatAnnouncesNothing(t *testing.T) {
	for name, refuse := range map[string]func(s scene){
		"it has no listens":  func(s scene) { s.server.say(unknownMethod(s.server.last(framing.Listen))) },
		"it ends the listen": func(s scene) { s.server.say(framing.ListenResult(s.server.agree("{}").ID())) },
	} {
		t.Run(name, func(t *testing.T) {
			reloads := new(wait.Signal)
			play(t, watching(reloads), modernScript(`{"tools":{}}`), func(s scene) {
				listen := s.start(s.router, listenFor(toolChanges))
				refuse(s)
				time.Sleep(time.Minute)
				s.equal("listens", len(s.server.got(framing.Listen)), 1)

				reloads.Fire()
				time.Sleep(time.Minute)
				refuse(s)
				s.equal("agreed", listen.heard(framing.Acknowledged, "notifications"), framing.Array(toolChanges))
				s.equal("changes", listen.heard(framing.ToolsChanged, "_meta", framing.MetaSubscription), "[0]")
			})
		})
	}
}

// The client cannot listen again by itself, since the bridge keeps its listen open for reloads.
func TestListenThatAWatchedServerEndsIsOpenedAgain(t *testing.T) {
	play(t, watching(new(wait.Signal)), modernScript(subscribes), func(s scene) {
		const filter = `{"toolsListChanged":true,"resourceSubscriptions":["test://a"]}`
		listen := s.start(s.router, listenFor(filter))
		s.server.say(framing.ListenResult(s.server.agree(filter).ID()))
		time.Sleep(time.Minute)
		s.server.say(update(s.server.agree(filter), "test://a"))
		s.equal("updates", listen.heard(framing.ResourceUpdated, "uri"), `["test://a"]`)
	})
}
