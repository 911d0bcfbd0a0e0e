package share

import (
	"slices"
	"testing"

	"mcp-bridge/bridge/era"
	"mcp-bridge/framing"
)

func TestModernClientsNotificationsToALegacyServer(t *testing.T) {
	play(t, Options{}, legacyScript("{}"), func(s scene) {
		const own = "notifications/acme/focus"
		bare := framing.NewNotification(own, "{}")
		s.notify(s.router, bare)
		s.equal("handshakes for a notification", len(s.server.got(framing.Initialize)), 0)

		s.start(s.router, modernCall("tool", "{}"))
		s.notify(s.router, bare)
		s.equal("with one application", len(s.server.got(own)), 1)
		s.notify(s.router, framing.NewNotification(framing.Initialized, ""))
		s.equal("handshakes finished", len(s.server.got(framing.Initialized)), 1)
		s.notify(s.router, framing.NewNotification(framing.Cancelled, framing.Object("requestId", s.server.last(framing.CallTool).ID())))
		s.equal("calls cancelled by an id of the server's", len(s.server.got(framing.Cancelled)), 0)

		s.start(s.router, modernCall("tool", forms))
		s.notify(s.router, bare)
		s.equal("with two that could be meant", len(s.server.got(own)), 1)
		s.notify(s.router, bare.With("_meta", framing.ModernMeta(era.Anonymous, forms)))
		s.equal("with one that is named", len(s.server.got(own)), 2)
	})
}

func TestModernServersLogGoesToTheOneCallThatWantsLogs(t *testing.T) {
	play(t, Options{}, modernScript(`{"logging":{}}`), func(s scene) {
		bystander := s.start(s.router, modernCall("tool", "{}"))
		logger := s.start(s.router, modernCall("tool", "{}").WithMeta(framing.MetaLogLevel, `"info"`))
		s.server.say(framing.NewNotification(framing.Log, `{"level":"info","data":"hello"}`))
		s.equal("its own", logger.heard(framing.Log, "data"), `["hello"]`)
		s.equal("the bystander's", bystander.heard(framing.Log), "[]")
	})
}

func TestOneClientGetsAServersOwnNotificationDuringAnyCalls(t *testing.T) {
	for _, server := range []script{legacyScript("{}"), modernScript("{}")} {
		play(t, oneClient, server.with("vendor/work", silence), func(s scene) {
			first := s.start(s.router, modernRequest("vendor/work", "{}"))
			second := s.start(s.router, modernRequest("vendor/work", "{}"))
			s.server.say(framing.NewNotification("vendor/note", `{"n":1}`))
			heard := []framing.JSON{first.heard("vendor/note", "n"), second.heard("vendor/note", "n")}
			slices.Sort(heard)
			s.equal("what the two calls heard", heard, "[[1] []]")
		})
	}
}
