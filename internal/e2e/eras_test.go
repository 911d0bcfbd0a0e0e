package e2e

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"mcp-bridge/testdata/kit"
)

var legacyRevisions = []string{"2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"}

func TestLegacyServerIsFoundWhateverItSaysToTheProbe(t *testing.T) {
	t.Parallel()
	for _, probe := range []string{"error", "invalid", "list", "unsupported", "silence", "exit"} {
		t.Run(probe, func(t *testing.T) {
			t.Parallel()
			b := kit.Start(t, kit.Setup{Command: "serve", Client: kit.Modern, Server: kit.Legacy}.Fixture("-probe", probe))
			b.Client().Works()
			other := b.Client()
			other.Name = "another application"
			other.Works()
			kit.Equal(t, "probes", len(b.Journal.Received("server/discover")), 1)
			kit.Equal(t, "calls", len(b.Journal.Received("tools/call")), 2)
		})
	}
}

func TestLegacyRemoteIsFoundWhateverItSaysToTheProbe(t *testing.T) {
	t.Parallel()
	for name, answer := range map[string]func(w http.ResponseWriter, r *http.Request, id string){
		"no session": func(w http.ResponseWriter, _ *http.Request, _ string) {
			kit.Respond(w, 400, typeJSON, `{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"Bad Request: No valid session ID provided"}}`)
		},
		"plain 404": func(w http.ResponseWriter, _ *http.Request, _ string) { kit.Respond(w, 404, "text/plain", "not found") },
		"error": func(w http.ResponseWriter, _ *http.Request, id string) {
			kit.Respond(w, 200, typeJSON, `{"jsonrpc":"2.0","id":`+id+`,"error":{"code":-32601,"message":"no"}}`)
		},
		"list": func(w http.ResponseWriter, _ *http.Request, id string) {
			kit.Respond(w, 200, typeJSON, `{"jsonrpc":"2.0","id":`+id+`,"result":{"supportedVersions":["2025-11-25"],"capabilities":{}}}`)
		},
		"silence": func(_ http.ResponseWriter, r *http.Request, _ string) { <-r.Context().Done() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := kit.Start(t, kit.Setup{Command: "connect", Client: kit.Modern, Server: kit.Legacy})
			b.Intercept(func(w http.ResponseWriter, r *http.Request, m kit.JSON) bool {
				if m.Method() == "server/discover" {
					answer(w, r, string(m.Get("id")))
				}
				return m.Method() == "server/discover"
			})
			b.Client().Works()
		})
	}
}

func TestSlowStarterKeepsItsEra(t *testing.T) {
	t.Parallel()
	for _, server := range []kit.Era{kit.Legacy, kit.Modern, kit.Both} {
		t.Run(string(server), func(t *testing.T) {
			t.Parallel()
			c := kit.Start(t, kit.Setup{Command: "serve", Client: kit.Modern, Server: server}.Fixture("-delay", "4s")).Client()
			kit.Equal(t, "spoken to as modern", kit.Succeeded(t, c.Tool("info", "{}")).Get("structuredContent", "modern") == "true", server != kit.Legacy)
		})
	}
}

func TestServerOfBothErasIsNeverTranslated(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"serve", "connect"} {
		b := kit.Start(t, kit.Setup{Command: command, Server: kit.Both})
		for _, era := range []kit.Era{kit.Legacy, kit.Modern, kit.Legacy, kit.Modern} {
			kit.Equal(t, command+": spoken to as modern", b.Dial(era).Open().Tool("info", "{}").Structured("modern") == "true", era == kit.Modern)
		}
	}
}

func TestInitializeCrossesAsItIs(t *testing.T) {
	t.Parallel()
	kit.Pair(t, kit.Legacy, kit.Legacy, func(t *testing.T, s kit.Setup) {
		b := kit.Start(t, s)
		c := b.Client()
		kit.Equal(t, "first message", b.Journal.Events("receive")[0].Message.Get("params"), kit.JSON(c.InitializeParams()))
		kit.Equal(t, "tasks", c.Hello.Get("result", "capabilities", "tasks"), `{"list":{}}`)
		c.Works()
		kit.Equal(t, "notifications/initialized", len(b.Journal.Received("notifications/initialized")), 1)
	})
}

func TestLegacyServersRefusalIsPassedOn(t *testing.T) {
	t.Parallel()
	b := kit.Start(t, legacyConnect)
	b.Intercept(func(w http.ResponseWriter, _ *http.Request, m kit.JSON) bool {
		return m.Method() == "initialize" && kit.Respond(w, 200, typeJSON, `{"jsonrpc":"2.0","id":`+string(m.Get("id"))+`,"error":{"code":4711,"message":"not you"}}`)
	})
	c := b.Dial(kit.Legacy)
	kit.Equal(t, "error", c.Call("initialize", c.InitializeParams()).Get("error"), `{"code":4711,"message":"not you"}`)
}

func TestServerErrorIsNoVerdict(t *testing.T) {
	t.Parallel()
	var down atomic.Bool
	down.Store(true)
	b := kit.Start(t, kit.Setup{Command: "connect", Client: kit.Modern, Server: kit.Both})
	b.Intercept(func(w http.ResponseWriter, _ *http.Request, m kit.JSON) bool {
		return down.Load() && m.Method() != "initialize" && kit.Respond(w, 502, "text/plain", "deploying")
	})
	c := b.Client()
	kit.Failed(t, c.Call("tools/list", "{}"), "502")
	down.Store(false)
	kit.Equal(t, "spoken to as modern", c.Tool("info", "{}").Structured("modern"), "true")
}

func TestClientMayProbeAndThenInitialize(t *testing.T) {
	t.Parallel()
	for _, server := range []kit.Era{kit.Legacy, kit.Modern, kit.Both} {
		for name, stuck := range map[string]bool{"answered": false, "still open": true} {
			t.Run(string(server)+" "+name, func(t *testing.T) {
				t.Parallel()
				var probes atomic.Int32
				b := kit.Start(t, kit.Setup{Command: "connect", Server: server})
				b.Intercept(func(_ http.ResponseWriter, r *http.Request, m kit.JSON) bool {
					if m.Method() == "server/discover" && probes.Add(1) == 1 && stuck {
						<-r.Context().Done()
					}
					return false
				})
				c := b.Dial(kit.Legacy)
				c.Send(`{"jsonrpc":"2.0","id":"probe","method":"server/discover","params":{"_meta":{"` +
					kit.Meta + `protocolVersion":"` + kit.ModernRevision + `","` + kit.Meta + `clientCapabilities":{}}}}`)
				kit.Eventually(t, "the probe", func() bool { return probes.Load() > 0 && (stuck || len(c.Received()) > 0) })
				kit.Equal(t, "answer", c.Open().Tool("ask", `{"text":"hi"}`).Structured("answers", 0, "action").Str(), "accept")
			})
		}
	}
}

func TestKilledProbeLeavesNoSession(t *testing.T) {
	t.Parallel()
	b := kit.Start(t, kit.Setup{Command: "connect", Client: kit.Modern, Server: kit.Legacy})
	kit.Succeeded(t, b.Client().Call("server/discover", "{}"))
	b.Kill()
	kit.Equal(t, "sessions left", len(b.Journal.Received("initialize"))-len(b.Journal.Events("DELETE")), 0)
	b.Client().Works()
}

func TestNoTranslatePassesTheRefusalOn(t *testing.T) {
	t.Parallel()
	kit.Where(t, func(s kit.Setup) bool { return s.Client != s.Server }, func(t *testing.T, s kit.Setup) {
		b := kit.Start(t, s.With("--no-translate"))
		c := b.Dial(s.Client)
		method, params := "server/discover", "{}"
		if s.Client == kit.Legacy {
			method, params = "initialize", c.InitializeParams()
		}
		if refusal := c.Call(method, params); refusal.Code() == 0 || refusal.Code() == kit.NoAnswer {
			t.Errorf("want a refusal, got %v", refusal)
		}
		// The client falls back, with connect on the same pipe.
		if s.Command == "serve" {
			c = b.Dial(s.Server)
		}
		c.Era, c.Revision = s.Server, map[kit.Era]string{kit.Legacy: kit.LegacyRevision, kit.Modern: kit.ModernRevision}[s.Server]
		c.Open().Works()
	})
}

func TestEveryLegacyRevisionAsClient(t *testing.T) {
	t.Parallel()
	kit.Where(t, func(s kit.Setup) bool { return s.Client == kit.Legacy }, func(t *testing.T, s kit.Setup) {
		b := kit.Start(t, s)
		for _, revision := range legacyRevisions {
			c := b.Dial(kit.Legacy)
			c.Revision, c.Capabilities = revision, `{"sampling":{}}`
			kit.Equal(t, "revision", c.Open().Hello.Get("result", "protocolVersion").Str(), revision)
			kit.Equal(t, "sampling in "+revision, c.Tool("ask", `{"method":"sampling/createMessage"}`).Structured("answers", 0, "model").Str(), "kit")
		}
	})
}

func TestEveryLegacyRevisionAsServer(t *testing.T) {
	t.Parallel()
	kit.Where(t, func(s kit.Setup) bool { return s.Server == kit.Legacy }, func(t *testing.T, s kit.Setup) {
		for _, revision := range legacyRevisions {
			b := kit.Start(t, s.Fixture("-revision", revision))
			c := b.Client()
			if s.Client == kit.Legacy {
				c.Revision = c.Hello.Get("result", "protocolVersion").Str()
				kit.Equal(t, "revision", c.Revision, revision)
			}
			kit.Equal(t, "sampling in "+revision, c.Tool("ask", `{"method":"sampling/createMessage"}`).Structured("answers", 0, "model").Str(), "kit")
			if s.Command == "connect" && revision >= "2025-06-18" {
				kit.Equal(t, "version header", b.Journal.Received("tools/call")[0].Header.Get("Mcp-Protocol-Version"), revision)
			}
		}
	})
}

func TestFallbackToHTTPSSE(t *testing.T) {
	t.Parallel()
	kit.Where(t, func(s kit.Setup) bool { return s.Command == "connect" && s.Server == kit.Legacy }, func(t *testing.T, s kit.Setup) {
		b := kit.Start(t, s.With("--header", "X-Key: k").Fixture("-sse", "-revision", "2024-11-05"))
		c := b.Client()
		kit.Equal(t, "values", c.Tool("echo", fragileValues).Structured("arguments"), fragileValues)
		kit.Equal(t, "own header", b.Journal.Received("tools/call")[0].Header.Get("X-Key"), "k")
		kit.Equal(t, "sampling", c.Tool("ask", `{"method":"sampling/createMessage"}`).Structured("answers", 0, "model").Str(), "kit")
		c.Call("tools/call", `{"name":"progress","arguments":{"count":2},"_meta":{"progressToken":1}}`)
		kit.Equal(t, "progress", len(c.Seen(kit.Progress)), 2)
		b.Watch(c, "test://a")

		cancelled, lost := c.StartTool("hang", `{"text":"cancelled"}`), c.StartTool("hang", "{}")
		b.Journal.Await(2, "receive", `"hang"`)
		cancelled.Cancel()
		b.Journal.Await(1, "cancelled", "cancelled")
		b.Remote.Restart()
		kit.Failed(t, lost.Wait(), "may have run")
		c.AwaitUpdate("test://a")
		kit.Equal(t, "warnings", strings.Count(b.Stderr(), "deprecated"), 1)
	})
}

func TestHTTPSSEEndpointOnAnotherOriginIsRefused(t *testing.T) {
	t.Parallel()
	other := kit.Start(t, legacyConnect.Fixture("-sse"))
	b := kit.Start(t, legacyConnect.Fixture("-sse"))
	b.Intercept(func(w http.ResponseWriter, r *http.Request, _ kit.JSON) bool {
		if r.Method == http.MethodGet {
			kit.Respond(w, 200, typeEvents, "event: endpoint\ndata: "+strings.Replace(other.Remote.URL, "/mcp", "/messages", 1)+"\n\n")
			<-r.Context().Done()
		}
		return r.Method == http.MethodGet
	})
	c := b.Dial(kit.Legacy)
	kit.Failed(t, c.Call("initialize", c.InitializeParams()), "origin")
	kit.Equal(t, "messages to the other origin", len(other.Journal.Events("receive")), 0)
}

func TestSharedMeansOneProcess(t *testing.T) {
	t.Parallel()
	for _, server := range []kit.Era{kit.Legacy, kit.Modern, kit.Both} {
		t.Run(string(server), func(t *testing.T) {
			t.Parallel()
			b := kit.Start(t, kit.Setup{Command: "serve", Server: server}.With("--shared"))
			leaver := b.Dial(kit.Legacy).Open()
			leaver.Tool("remember", `{"text":"for all"}`)
			b.HTTP.Do(b.HTTP.NewRequest(leaver, http.MethodDelete, ""))
			for _, era := range kit.Eras {
				able, unable := b.Dial(era), b.Dial(era)
				unable.Name, unable.Capabilities = "simple", "{}"
				kit.Equal(t, "state", unable.Open().Tool("remember", "{}").Text(), "for all")
				kit.Equal(t, "answer", able.Open().Tool("ask", `{"text":"hi"}`).Structured("answers", 0, "content", "answer").Str(), "hi")
				kit.Lacks(t, unable.Tool("ask", "{}"), "accept")
				kit.Equal(t, "questions to a client that cannot answer", len(unable.Seen("elicitation/create")), 0)
				b.Watch(able, "test://a")
				unable.Tool("announce", `{"uri":"test://a"}`)
				able.Await(1, kit.Updated)
			}
			kit.Equal(t, "processes", len(b.Journal.Events("start")), 1)
		})
	}
}
