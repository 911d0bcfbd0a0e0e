package share

import (
	"testing"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/bridge/era"
	"mcp-bridge/framing"
)

const (
	forms    = `{"elicitation":{}}`
	pages    = `{"elicitation":{"url":{}}}`
	page     = `{"mode":"url","url":"https://app.example/in","message":"Sign in","elicitationId":"e1"}`
	signIn   = `{"code":-32042,"message":"sign in","data":{"elicitations":[` + page + `,` + page + `]}}`
	accepted = `{"action":"accept"}`
)

func elicitation(id string) framing.Message {
	return framing.NewRequest(framing.Elicit, framing.Object("message", framing.Quote(id))).WithID(framing.Quote(id))
}

// keysOf returns the keys of a response's questions, in order.
func keysOf(asked framing.Message) (keys []string) {
	for key := range asked.Get("inputRequests").Members() {
		keys = append(keys, key)
	}
	return keys
}

func retryWith(req, asked framing.Message, answers framing.JSON) framing.Message {
	return req.With("inputResponses", answers, "requestState", asked.Get("requestState"))
}

func TestModernClientGetsTheCodesOfItsEra(t *testing.T) {
	call, list := modernCall("tool", pages), modernRequest(framing.ListTools, "{}").WithMeta(framing.MetaCapabilities, pages)
	for name, c := range map[string]struct {
		req      framing.Message
		sent     framing.JSON // the server's error; without one, the request must not reach it
		code     int
		required framing.JSON
	}{
		"no log level":               {req: call.WithMeta(framing.MetaLogLevel, `"loud"`), code: -32602},
		"a listen with no filter":    {req: modernRequest(framing.Listen, "{}"), code: -32602},
		"an older Go SDK's refusal":  {req: call, sent: `{"code":0,"message":"JSON RPC not handled: \"x\" unsupported"}`, code: -32601},
		"a page, and only forms":     {req: modernCall("tool", forms), sent: signIn, code: -32021, required: pages},
		"a page, and no elicitation": {req: modernCall("tool", "{}"), sent: signIn, code: -32021, required: pages},
		"a page for a list":          {req: list, sent: signIn, code: -32603},
		"a page that is not named":   {req: call, sent: `{"code":-32042,"message":"sign in"}`, code: -32603},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, Options{}, legacyScript("{}").with(c.req.Method(), failure(c.sent)), func(s scene) {
				resp := s.call(s.router, c.req)
				s.equal("code", resp.Code(), c.code)
				s.equal("required capabilities", resp.Get("data", "requiredCapabilities"), c.required)
				s.equal("reached the server", len(s.server.got(c.req.Method())) > 0, c.sent != "")
				if c.sent != "" {
					s.equal("message", resp.Get("message"), c.sent.Get("message"))
					s.equal("pages", resp.Get("data", "elicitations"), c.sent.Get("data", "elicitations"))
				}
			})
		})
	}
}

func TestCallRunsAnewOnlyIfEveryPageIsAccepted(t *testing.T) {
	for action, c := range map[string]struct{ code, runs int }{
		"accept":  {0, 2},
		"decline": {framing.CodeRefused, 1},
		"cancel":  {framing.CodeRefused, 1},
	} {
		t.Run(action, func(t *testing.T) {
			play(t, Options{}, legacyScript("{}").with(framing.CallTool, failure(signIn)), func(s scene) {
				req := modernCall("tool", pages)
				asked := s.call(s.router, req)
				keys := keysOf(asked)
				if len(keys) != 2 {
					s.Fatalf("got %s, want two questions", asked)
				}
				s.equal("the server's name", asked.Meta(framing.MetaServer), `{"name":"s"}`)

				s.server.follow(legacyScript("{}").with(framing.CallTool, result(`{"content":[]}`)))
				answers := framing.JSON("{}").With(keys[0], accepted).With(keys[1], framing.Object("action", framing.Quote(action)))
				s.equal("code", s.call(s.router, retryWith(req, asked, answers)).Code(), c.code)
				s.equal("runs", len(s.server.got(framing.CallTool)), c.runs)
				s.equal("what the server got", s.server.last(framing.CallTool).Get(), `{"name":"tool"}`)
			})
		})
	}
}

func TestUnansweredQuestionIsAskedAgain(t *testing.T) {
	for name, options := range map[string]Options{"serve": {}, "connect": oneClient} {
		t.Run(name, func(t *testing.T) {
			play(t, options, legacyScript("{}"), func(s scene) {
				req := modernCall("tool", forms)
				call := s.start(s.router, req)
				s.server.say(elicitation("first"), elicitation("second"))
				asked := s.call(s.router, retryWith(req, <-call.response, "{}"))
				keys := keysOf(asked)
				if len(keys) != 2 {
					s.Fatalf("a retry with no answers got %s, want both questions", asked)
				}

				asked = s.call(s.router, retryWith(req, asked, framing.Object(framing.JSON(keys[0]), accepted, "unasked", accepted)))
				s.equal("questions left", keysOf(asked), keys[1:])
				s.equal("answers at the server", len(s.server.got("")), 1)
				s.equal("the first answer", s.server.last(""), framing.NewResult(`"first"`, accepted))

				call = s.start(s.router, retryWith(req, asked, framing.Object(framing.JSON(keys[1]), `{"action":"decline"}`)))
				s.equal("the second answer", s.server.last(""), framing.NewResult(`"second"`, `{"action":"decline"}`))
				s.server.say(framing.NewResult(s.server.last(framing.CallTool).ID(), `{"content":[]}`))
				s.equal("result", (<-call.response).Get("resultType"), `"complete"`)
				s.equal("runs", len(s.server.got(framing.CallTool)), 1)
			})
		})
	}
}

// With Options.Shared, the server has heard of capabilities that this client may lack.
func TestSharedServerCannotAskWhatTheCallerHasNotDeclared(t *testing.T) {
	play(t, Options{Shared: true}, legacyScript("{}"), func(s scene) {
		call := s.start(s.router, modernCall("tool", `{"sampling":{}}`))
		s.server.say(elicitation("form"))
		s.equal("the server's refusal", s.server.last("").Code(), -32601)
		s.server.say(framing.NewResult(s.server.last(framing.CallTool).ID(), `{"content":[]}`))
		s.equal("result", (<-call.response).Get("resultType"), `"complete"`)
	})
}

func TestQuestionOutlastsTheCallThatCarriedIt(t *testing.T) {
	play(t, oneClient, legacyScript("{}"), func(s scene) {
		req := modernCall("tool", `{"roots":{}}`)
		s.call(s.router, framing.NewDiscover(era.Anonymous, `{"roots":{}}`))
		s.server.say(framing.NewRequest(framing.ListRoots, "").WithID("1"))
		s.equal("questions with the first call", len(keysOf(s.call(s.router, req))), 1)

		time.Sleep(bridge.RetryWithin + time.Second)
		s.equal("runs of a call that had no retry", len(s.server.got(framing.CallTool)), 0)
		s.equal("questions with the next call", len(keysOf(s.call(s.router, req))), 1)
	})
}

func TestQuestionAskedAgainDoesNotGoToABystander(t *testing.T) {
	play(t, Options{}, legacyScript("{}"), func(s scene) {
		s.start(s.router, modernCall("asker", forms))
		s.server.say(elicitation("first"))
		time.Sleep(time.Second) // the asker no longer counts as open
		bystander := s.start(s.router, modernCall("bystander", forms))
		slow := s.server.last(framing.CallTool)

		s.server.say(framing.NewNotification(framing.Cancelled, `{"requestId":"first"}`), elicitation("again"))
		s.server.say(framing.NewResult(slow.ID(), `{"content":[]}`))
		s.equal("the bystander's result", (<-bystander.response).Get("resultType"), `"complete"`)
	})
}

func TestLogLevelOnlyGoesDown(t *testing.T) {
	play(t, Options{}, legacyScript(`{"logging":{}}`).with(framing.SetLevel, silence), func(s scene) {
		wanting := func(level framing.JSON) *sentRequest {
			return s.start(s.router, modernCall("tool", "{}").WithMeta(framing.MetaLogLevel, level))
		}
		wanting(`"debug"`)
		wanting(`"error"`)
		impatient := wanting(`"info"`)
		impatient.cancel()
		<-impatient.response

		s.server.say(framing.NewResult(s.server.last(framing.SetLevel).ID(), "{}"))
		s.equal("the server's level", s.server.last(framing.SetLevel).Get("level"), `"debug"`)
		s.equal("runs", len(s.server.got(framing.CallTool)), 2)
	})
}

func TestServersOwnNotificationReachesTheCaller(t *testing.T) {
	for _, method := range []string{"notifications/acme/status", "notifications/acme/list_changed"} {
		play(t, Options{}, legacyScript("{}"), func(s scene) {
			call := s.start(s.router, modernCall("tool", "{}"))
			s.server.say(framing.NewNotification(method, `{"n":1.0}`))
			s.equal(method, call.heard(method), `[{"n":1.0}]`)
		})
	}
}
