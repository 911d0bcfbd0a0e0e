package httpout

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

func eventReply(text string) *http.Response {
	return reply(http.StatusOK, text, "Content-Type", "text/event-stream")
}

// As the Ruby SDK did before April 2026.
func TestResponseOnTheGETStream(t *testing.T) {
	for name, test := range map[string]struct {
		meanwhile func(events *io.PipeWriter, response string)
		delivered bool
	}{
		"before the 202": {func(events *io.PipeWriter, response string) { send(events, response) }, true},
		"long after the 202": {func(events *io.PipeWriter, response string) {
			time.AfterFunc(time.Minute, func() { send(events, `{"jsonrpc":"2.0","method":"vendor/other"}`) })
			time.AfterFunc(time.Hour, func() { send(events, response) })
		}, true},
		"the stream breaks first": {func(events *io.PipeWriter, _ string) {
			time.AfterFunc(time.Minute, func() { events.Close() })
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			inRig(t, func(t *testing.T, start func(script) *rig) {
				streams := make(chan *io.PipeWriter, 2)
				r := start(func(r seenRequest) (*http.Response, error) {
					switch r.name {
					case http.MethodGet:
						resp, events := r.stream()
						streams <- events
						return resp, nil
					case framing.CallTool:
						test.meanwhile(<-streams, r.response())
						return reply(http.StatusAccepted, ""), nil
					}
					return nil, nil
				}).open()
				err := r.callTool()
				if test.delivered {
					succeeded(t, err)
				} else {
					failed(t, err, framing.MayHaveRun, "may have run")
					equal(t, "time taken", r.elapsed(), time.Minute)
				}
				equal(t, "times sent", len(r.requests(framing.CallTool)), 1)
			})
		})
	}
}

func TestAcceptedWithNoStreamFailsAtOnce(t *testing.T) {
	inRig(t, func(t *testing.T, start func(script) *rig) {
		r := start(on(framing.CallTool, func(seenRequest) (*http.Response, error) { return reply(http.StatusAccepted, ""), nil })).open()
		failed(t, r.callTool(), framing.Rejected, "202", "may have run")
		equal(t, "time taken", r.elapsed(), 0)
	})
}

func TestResumingEndsWhenNothingNewComes(t *testing.T) {
	inRig(t, func(t *testing.T, start func(script) *rig) {
		r := start(func(seenRequest) (*http.Response, error) { return eventReply("id: e1\ndata:\n\n"), nil })
		failed(t, r.callTool(), framing.MayHaveRun, "may have run")
		equal(t, "POSTs", len(r.requests(framing.CallTool)), 1)
		equal(t, "GETs", len(r.requests(http.MethodGet)), maxIdleResumes+1)
	})
}

func TestFailedResumeIsNoPermissionToResend(t *testing.T) {
	inRig(t, func(t *testing.T, start func(script) *rig) {
		r := start(func(r seenRequest) (*http.Response, error) {
			if r.name == http.MethodGet {
				return nil, errRefusedDial
			}
			return eventReply("id: e1\ndata:\n\n"), nil
		})
		failed(t, r.callTool(), framing.MayHaveRun, "may have run")
	})
}

func TestStreamThatOutlastsItsResponseIsDropped(t *testing.T) {
	inRig(t, func(t *testing.T, start func(script) *rig) {
		r := start(func(r seenRequest) (*http.Response, error) {
			resp, events := r.stream()
			go send(events, r.response())
			return resp, nil
		})
		succeeded(t, r.callTool())
		equal(t, "time to the response", r.elapsed(), 0)
		<-r.requests(framing.CallTool)[0].Context().Done()
		equal(t, "time to the hang-up", r.elapsed(), drainWithin)
	})
}

func TestRefusalWhoseBodyNeverEnds(t *testing.T) {
	inRig(t, func(t *testing.T, start func(script) *rig) {
		r := start(func(r seenRequest) (*http.Response, error) {
			resp, _ := r.stream()
			resp.StatusCode = http.StatusBadGateway
			return resp, nil
		})
		failed(t, r.callTool(), framing.MayHaveRun, "502")
		equal(t, "time taken", r.elapsed(), refusalWithin)
	})
}

func TestGETStreamComesBackUntilTheSessionIsLost(t *testing.T) {
	inRig(t, func(t *testing.T, start func(script) *rig) {
		r := start(on(http.MethodGet, func(r seenRequest) (*http.Response, error) {
			switch {
			case r.at == 0:
				return eventReply(""), nil
			case r.at < time.Hour:
				return reply(http.StatusServiceUnavailable, ""), nil
			}
			return reply(http.StatusNotFound, ""), nil
		})).open()
		equal(t, "the conversation has ended", wait.ClosedWithin(r.Done(), time.Hour+time.Minute), true)
		if n := len(r.requests(http.MethodGet)); n < 120 || n > 500 {
			t.Errorf("%d GETs in an hour, want one in about 15 s", n)
		}
		failed(t, r.callTool(), framing.NotRun)
	})
}

func TestFallbackHoweverTheServerOpens(t *testing.T) {
	for name, answer := range map[string]*http.Response{
		"404": reply(404, ""), "405": reply(405, ""), "415": reply(415, ""), "500": reply(500, ""), "501": reply(501, ""),
		"202":        reply(202, ""),
		"page":       reply(200, "<html>", "Content-Type", "text/html"),
		"no id":      reply(404, `{"jsonrpc":"2.0","id":null,"error":{"code":-32601,"message":"Endpoint not found"}}`),
		"the stream": eventReply("event: endpoint\ndata: /unused\n\n"),
	} {
		t.Run(name, func(t *testing.T) {
			inRig(t, func(t *testing.T, start func(script) *rig) {
				var stream *io.PipeWriter
				r := start(func(r seenRequest) (resp *http.Response, _ error) {
					switch {
					case r.name == http.MethodGet:
						resp, stream = r.stream()
						go func() { _, _ = io.WriteString(stream, "event: ping\ndata: 1\n\nevent: endpoint\ndata: /messages\n\n") }()
						return resp, nil
					case r.URL.Path == "/mcp":
						return answer, nil
					case r.message.IsRequest():
						go send(stream, r.response())
					}
					return reply(http.StatusAccepted, ""), nil
				}).open()
				succeeded(t, r.callTool())
				equal(t, "path", r.requests(framing.CallTool)[0].URL.Path, "/messages")
			})
		})
	}
}

func TestStreamWithNoEndpointLeavesTheFirstRefusal(t *testing.T) {
	inRig(t, func(t *testing.T, start func(script) *rig) {
		r := start(func(r seenRequest) (*http.Response, error) {
			if r.name != http.MethodGet {
				return reply(http.StatusBadRequest, "no such tenant"), nil
			}
			resp, _ := r.stream()
			return resp, nil
		})
		failed(t, r.request(t.Context(), framing.Initialize), framing.Rejected, "no such tenant")
		equal(t, "time taken", r.elapsed(), endpointWithin)
	})
}

func TestReplyThatCannotBringItsResponse(t *testing.T) {
	large := strings.Repeat("x", 2<<20)
	announced := reply(http.StatusOK, "")
	announced.ContentLength = int64(len(large))
	cut := reply(http.StatusOK, `{"jsonrpc"`)
	cut.ContentLength = 100
	for name, c := range map[string]struct {
		post, get *http.Response
		words     string
	}{
		"it announces too much": {post: announced, words: "--max-message"},
		"an event is too large": {post: eventReply("data: " + large + "\n\n"), words: "--max-message"},
		"it is cut short":       {post: cut, words: "may have run"},
		"it is not resumed":     {post: eventReply("id: e1\ndata:\n\n"), get: reply(http.StatusBadRequest, "no such event"), words: "no such event"},
		"its error has no id":   {post: eventReply(`data: {"jsonrpc":"2.0","id":null,"error":{"code":1,"message":"its own words"}}` + "\n\n"), words: "its own words"},
	} {
		t.Run(name, func(t *testing.T) {
			inRig(t, func(t *testing.T, start func(script) *rig) {
				r := start(func(r seenRequest) (*http.Response, error) {
					if r.name == http.MethodGet {
						return c.get, nil
					}
					return c.post, nil
				})
				failed(t, r.callTool(), framing.MayHaveRun, c.words)
				equal(t, "times sent", len(r.requests(framing.CallTool)), 1)
			})
		})
	}
}

func TestGETStreamStartsAfreshWhenItsLastEventIsForgotten(t *testing.T) {
	inRig(t, func(t *testing.T, start func(script) *rig) {
		r := start(on(http.MethodGet, func(r seenRequest) (*http.Response, error) {
			switch {
			case r.at == 0:
				return eventReply("id: e1\ndata:\n\n"), nil
			case r.Header.Get("Last-Event-Id") != "":
				return reply(http.StatusBadRequest, "unknown event"), nil
			}
			resp, _ := r.stream()
			return resp, nil
		})).open()
		time.Sleep(time.Minute)
		var resumedAt []string
		for _, get := range r.requests(http.MethodGet) {
			resumedAt = append(resumedAt, get.Header.Get("Last-Event-Id"))
		}
		equal(t, "Last-Event-Id of each GET", strings.Join(resumedAt, ","), ",e1,")
	})
}

func TestGETThatBringsAPageIsNotRepeated(t *testing.T) {
	inRig(t, func(t *testing.T, start func(script) *rig) {
		r := start(on(http.MethodGet, func(seenRequest) (*http.Response, error) { return reply(http.StatusOK, "<html>"), nil })).open()
		time.Sleep(time.Hour)
		equal(t, "GETs", len(r.requests(http.MethodGet)), 1)
		succeeded(t, r.callTool())
	})
}

func TestFallbackThatCannotOpenSaysWhy(t *testing.T) {
	for _, c := range []struct {
		get     *http.Response
		outcome framing.Outcome
		words   string
	}{
		{reply(http.StatusUnauthorized, ""), framing.NotRun, "check the credentials"},
		{eventReply("event: endpoint\ndata: http://[\n\n"), framing.MayHaveRun, "is no URL"},
	} {
		inRig(t, func(t *testing.T, start func(script) *rig) {
			r := start(func(r seenRequest) (*http.Response, error) {
				if r.name == http.MethodGet {
					return c.get, nil
				}
				return reply(http.StatusMethodNotAllowed, ""), nil
			})
			failed(t, r.request(t.Context(), framing.Initialize), c.outcome, c.words)
		})
	}
}

func TestOnlyListsGoAheadOfTheGETStream(t *testing.T) {
	inRig(t, func(t *testing.T, start func(script) *rig) {
		r := start(on(http.MethodGet, seenRequest.hang)).open()
		for _, method := range []string{"tools/list", "prompts/list", "resources/templates/list"} {
			succeeded(t, r.request(t.Context(), method))
		}
		equal(t, "time to the lists", r.elapsed(), 0)
		succeeded(t, r.callTool())
		equal(t, "time to a call", r.elapsed(), listenWithin)
	})
}

func TestGETThatOvertookTheHandshakeIsRepeated(t *testing.T) {
	inRig(t, func(t *testing.T, start func(script) *rig) {
		r := start(func(r seenRequest) (*http.Response, error) {
			switch {
			case r.name == framing.Initialized:
				time.Sleep(time.Millisecond)
			case r.name == http.MethodGet && r.at == 0:
				return reply(http.StatusBadRequest, "not initialized"), nil
			}
			return nil, nil
		}).open()
		succeeded(t, r.callTool())
		equal(t, "GETs", len(r.requests(http.MethodGet)), 2)
	})
}
