package share

import (
	"fmt"
	"testing"
	"time"

	"mcp-bridge/framing"
)

const subscribes = `{"resources":{"subscribe":true}}`

func listenFor(filter framing.JSON) framing.Message {
	return modernRequest(framing.Listen, framing.Object("notifications", filter))
}

func subscribeTo(uri string) framing.Message {
	return framing.NewRequest(framing.Subscribe, framing.Object("uri", framing.Quote(uri)))
}

// update is what a modern server says on a listen when a resource changes.
func update(listen framing.Message, uri string) framing.Message {
	return framing.NewNotification(framing.ResourceUpdated, framing.Object("uri", framing.Quote(uri))).WithMeta(framing.MetaSubscription, listen.ID())
}

// agree acknowledges the latest listen, and returns it.
func (s *scripted) agree(filter framing.JSON) framing.Message {
	listen := s.last(framing.Listen)
	s.say(framing.Acknowledgement(listen.ID(), framing.ParseFilter(filter)))
	return listen
}

func TestListenIsAcknowledgedWithWhatALegacyServerSends(t *testing.T) {
	onlyA := func(req framing.Message) framing.Message {
		if req.Get("uri") != `"test://a"` {
			return failure(`{"code":-32002,"message":"no such resource"}`)(req)
		}
		return framing.NewResult(req.ID(), "{}")
	}
	for capabilities, want := range map[framing.JSON]string{
		subscribes:                       `[{"resourceSubscriptions":["test://a"]}]`,
		`{"tools":{"listChanged":true}}`: `[{"toolsListChanged":true}]`,
	} {
		play(t, Options{}, legacyScript(capabilities).with(framing.Subscribe, onlyA), func(s scene) {
			listen := s.start(s.router, listenFor(`{"toolsListChanged":true,"resourceSubscriptions":["test://missing","test://a"]}`))
			s.equal(string(capabilities), listen.heard(framing.Acknowledged, "notifications"), want)
		})
	}
}

func TestListenCanBeCancelledBehindASlowSubscription(t *testing.T) {
	play(t, Options{}, legacyScript(subscribes).with(framing.Subscribe, silence), func(s scene) {
		slow := s.start(s.router, listenFor(`{"resourceSubscriptions":["test://a"]}`))
		behind := s.start(s.router, listenFor(`{"resourceSubscriptions":["test://b"]}`))
		behind.cancel()
		<-behind.response
		s.server.say(framing.NewResult(s.server.last(framing.Subscribe).ID(), "{}"))
		s.equal("subscriptions", len(s.server.got(framing.Subscribe)), 1)
		s.equal("the slow one", slow.heard(framing.Acknowledged, "notifications", "resourceSubscriptions"), `[["test://a"]]`)
	})
}

func TestLegacyClientSubscribesTwice(t *testing.T) {
	play(t, Options{}, modernScript(subscribes), func(s scene) {
		c := s.openSession()
		first := s.start(c, subscribeTo("test://a"))
		listen := s.server.agree(`{"resourceSubscriptions":["test://a"]}`)
		s.equal("the first", (<-first.response).Get(), "{}")
		s.equal("the second", s.call(c, subscribeTo("test://a")).Get(), "{}")
		s.equal("listens", len(s.server.got(framing.Listen)), 1)

		s.server.say(update(listen, "test://a"))
		s.equal("updates", c.heard(framing.ResourceUpdated), `[{"uri":"test://a"}]`)
		s.call(c, framing.NewRequest(framing.Unsubscribe, `{"uri":"test://a"}`))
		s.equal("the listen that ended", s.server.last(framing.Cancelled).Get("requestId"), listen.ID())
	})
}

func TestLegacyClientLearnsThatAResourceHasNoUpdates(t *testing.T) {
	play(t, Options{}, modernScript(subscribes), func(s scene) {
		subscribe := s.start(s.openSession(), subscribeTo("test://a"))
		listen := s.server.agree("{}")
		s.equal("code", (<-subscribe.response).Code(), -32601)
		s.equal("the listen that ended", s.server.last(framing.Cancelled).Get("requestId"), listen.ID())
	})
}

func TestLegacyClientsSubscriptionsAreCapped(t *testing.T) {
	play(t, Options{Remote: true}, modernScript(subscribes), func(s scene) {
		s.server.follow(modernScript(subscribes).with(framing.Listen, func(req framing.Message) framing.Message {
			s.server.latest().Deliver(framing.Acknowledgement(req.ID(), framing.ParseFilter(req.Get("notifications"))), nil)
			return framing.Message{}
		}))
		c := s.openSession()
		for i := range 1024 {
			s.equal("within the cap", s.call(c, subscribeTo(fmt.Sprint("test://", i))).Code(), 0)
		}
		s.equal("one more", s.call(c, subscribeTo("test://more")).Code(), framing.CodeOverloaded)
		s.call(c, framing.NewRequest(framing.Unsubscribe, `{"uri":"test://0"}`))
		s.equal("after one has ended", s.call(c, subscribeTo("test://more")).Code(), 0)
	})
}

func TestUpdateOfASubResourceIsNotCopied(t *testing.T) {
	play(t, Options{}, modernScript(subscribes), func(s scene) {
		const folder, file = `{"resourceSubscriptions":["test://a"]}`, `{"resourceSubscriptions":["test://a/b"]}`
		ofFile := s.start(s.router, listenFor(file))
		s.server.agree(file)
		ofFolder := s.start(s.router, listenFor(folder))
		s.server.say(update(s.server.agree(folder), "test://a/b"))
		time.Sleep(time.Second)
		s.equal("the listen that was told", ofFolder.heard(framing.ResourceUpdated, "uri"), `["test://a/b"]`)
		s.equal("the other", ofFile.heard(framing.ResourceUpdated), "[]")
	})
}
