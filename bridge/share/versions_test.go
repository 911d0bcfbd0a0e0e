package share

import (
	"testing"
	"time"

	"mcp-bridge/framing"
)

// onlyVersion2024 refuses a newer handshake, as the specification's example of an error does.
func onlyVersion2024(req framing.Message) framing.Message {
	if req.Get("protocolVersion") != `"2024-11-05"` {
		return failure(`{"code":-32602,"message":"Unsupported protocol version","data":{"supported":["2024-11-05"]}}`)(req)
	}
	return framing.NewResult(req.ID(), `{"protocolVersion":"2024-11-05","capabilities":{}}`)
}

func TestModernClientReachesAnOldServer(t *testing.T) {
	for name, c := range map[string]struct {
		server   script
		versions framing.JSON
	}{
		"it refuses the newest":     {script{framing.Initialize: onlyVersion2024}, `["2026-07-28","2024-11-05"]`},
		"it also ignores the probe": {script{framing.Initialize: onlyVersion2024, framing.Discover: silence}, `["2026-07-28","2024-11-05"]`},
		"it was never published":    {script{framing.Initialize: result(`{"protocolVersion":"2024-10-07"}`)}, `["2026-07-28"]`},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, Options{}, c.server, func(s scene) {
				found := s.call(s.router, modernRequest(framing.Discover, "{}"))
				s.equal("versions", found.Get("supportedVersions"), c.versions)
				s.equal("handshakes finished", len(s.server.got(framing.Initialized)), 1)
			})
		})
	}
}

func TestLegacyClientReachesANewerServer(t *testing.T) {
	const versions = `["2027-06-01","2027-01-01"]`
	onlyNewer := func(handle handler) handler {
		return func(req framing.Message) framing.Message {
			if req.Meta(framing.MetaVersion) != `"2027-01-01"` {
				return failure(`{"code":-32022,"message":"Unsupported protocol version","data":{"supported":` + versions + `}}`)(req)
			}
			return handle(req)
		}
	}
	discover := result(`{"supportedVersions":` + versions + `,"capabilities":{}}`)
	for name, handle := range map[string]handler{"it refuses server/discover": onlyNewer(discover), "it answers server/discover": discover} {
		t.Run(name, func(t *testing.T) {
			play(t, Options{}, script{framing.Discover: handle, framing.ListTools: onlyNewer(result(`{"tools":[]}`))}, func(s scene) {
				c := s.openSession()
				s.equal("version", c.hello.Get("protocolVersion"), `"2025-11-25"`)
				s.equal("list", s.call(c, framing.NewRequest(framing.ListTools, "")).Get(), `{"tools":[]}`)
			})
		})
	}
}

func TestLegacyServerThatAnswersAnythingReplacesAModernOne(t *testing.T) {
	play(t, Options{}, modernScript("{}"), func(s scene) {
		s.openSession()
		s.server.follow(legacyScript(`{"tools":{}}`).with(framing.Discover, result("{}")))
		s.equal("capabilities", s.openSession().hello.Get("capabilities"), `{"tools":{}}`)
	})
}

func TestServerThatHangsIsProbedAgain(t *testing.T) {
	play(t, Options{}, script{framing.Discover: silence, framing.Ping: silence, framing.Initialize: silence}, func(s scene) {
		discover, start := modernRequest(framing.Discover, "{}"), time.Now()
		s.equal("code", s.call(s.router, discover).Code(), framing.CodeTimeout)
		s.equal("wait", time.Since(start), 5*time.Minute)
		s.equal("the process has ended", s.server.latest().Life().Err() != nil, true)

		s.server.follow(modernScript("{}"))
		s.equal("versions", s.call(s.router, discover).Get("supportedVersions"), `["2026-07-28"]`)
	})
}
