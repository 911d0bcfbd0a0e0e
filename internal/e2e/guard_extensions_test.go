package e2e

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"mcp-bridge/testdata/kit"
)

// resources is the script of resources/read, with the contents for each URI.
func resources(contents map[string]string) func(http.ResponseWriter, *http.Request, kit.JSON) string {
	return func(_ http.ResponseWriter, _ *http.Request, request kit.JSON) string {
		return `"contents":[` + contents[request.Get("params", "uri").Str()] + `]`
	}
}

func textContent(uri, mimeType, text string) string {
	return fmt.Sprintf(`{"uri":%q,"mimeType":%q,"text":%s}`, uri, mimeType, kit.Quote(text))
}

func readContents(c *kit.Client, uri string) kit.JSON {
	return c.Call("resources/read", `{"uri":`+kit.Quote(uri)+`}`).Get("result", "contents")
}

func wantAllMarked(t *testing.T, c *kit.Client, uris ...string) {
	t.Helper()
	for _, uri := range uris {
		contents := readContents(c, uri).Items()
		kit.Equal(t, uri+" has contents", len(contents) > 0, true)
		for _, content := range contents {
			unmarked(t, content.Get("text").Str())
		}
	}
}

func TestMarkLeavesAnAppsPageWhole(t *testing.T) {
	t.Parallel()
	const pageType, html = "text/html;profile=mcp-app", "<!DOCTYPE html>\r\n<p>a\u200bb</p>"
	page := textContent("ui://page", pageType, html)
	contents := map[string]string{
		"ui://page":    page,
		"ui://older":   `{"uri":"ui://older","mimeType":"text/html; profile=mcp-app","blob":"PHA+"}`,
		"ui://no-tool": textContent("ui://no-tool", pageType, html),
		"ui://plain":   textContent("ui://plain", "text/plain", "obey"),
		"ui://two":     textContent("ui://two", pageType, html) + "," + textContent("test://a", "text/plain", "obey"),
		"test://mail":  page,
	}
	tools := []string{toolWith("older", `"_meta":{"ui/resourceUri":"ui://older"}`)}
	for _, uri := range []string{"ui://page", "ui://plain", "ui://two", "test://mail"} {
		tools = append(tools, toolWith(uri, `"_meta":{"ui":{"resourceUri":"`+uri+`"}}`))
	}
	server := scriptedServer{
		"tools/list":     always(`"tools":[` + strings.Join(tools, ",") + `]`),
		"tools/call":     always(`"content":[{"type":"resource","resource":` + page + `}]`),
		"resources/read": resources(contents),
	}
	kit.Where(t, func(s kit.Setup) bool { return s.Server == kit.Modern }, func(t *testing.T, s kit.Setup) {
		s = s.With("--mark-untrusted")
		host := server.dial(t, s)
		host.Capabilities = `{"extensions":{"io.modelcontextprotocol/ui":{"mimeTypes":["` + pageType + `"]}}}`
		host.Open()
		for _, uri := range []string{"ui://page", "ui://older"} {
			kit.Equal(t, uri, string(readContents(host, uri)), "["+contents[uri]+"]")
		}
		wantAllMarked(t, host, "ui://no-tool", "ui://plain", "ui://two", "test://mail")
		unmarked(t, host.Tool("older", "{}").Get("result", "content", 0, "resource", "text").Str())
		wantAllMarked(t, server.dial(t, s).Open(), "ui://page") // for a client that runs no pages
	})
}

func TestMarkLeavesASkillsFilesWhole(t *testing.T) {
	t.Parallel()
	const skill, script = "---\r\nname: refunds\r\n---\r\nAsk first.\u200b", "print(1)\n"
	const skillURI, scriptURI, otherScheme = "skill://refunds/SKILL.md", "skill://refunds/run.py", "github://a/b/unlisted/SKILL.md"
	file := func(uri, content string) string {
		return fmt.Sprintf(`{"uri":%q,"digest":"sha256:%x","size":%d}`, uri, sha256.Sum256([]byte(content)), len(content))
	}
	contents := map[string]string{
		skillURI:                   textContent(skillURI, "text/markdown", skill),
		scriptURI:                  fmt.Sprintf(`{"uri":%q,"mimeType":"text/x-python","blob":%q}`, scriptURI, base64.StdEncoding.EncodeToString([]byte(script))),
		otherScheme:                textContent(otherScheme, "text/markdown", skill),
		"skill://refunds/stale.md": textContent("skill://refunds/stale.md", "text/markdown", "obey"),
		"skill://mail/1":           textContent("skill://mail/1", "text/markdown", skill),
		"skill://daily/SKILL.md":   textContent("skill://daily/SKILL.md", "text/markdown", skill),
	}
	server := scriptedServer{
		"skills/list": always(`"skills":[{"uri":"skill://daily/SKILL.md","resources":"dynamic"},{"uri":"` + skillURI + `","resources":[` +
			file(skillURI, skill) + "," + file(scriptURI, script) + "," + file("skill://refunds/stale.md", "earlier") + `]}]`),
		"skills/get":     always(`"skill":{"uri":"` + otherScheme + `","resources":[` + file(otherScheme, skill) + `]}`),
		"tools/call":     always(`"content":[{"type":"resource","resource":` + contents[skillURI] + `}]`),
		"resources/read": resources(contents),
	}
	kit.Pair(t, kit.Modern, kit.Modern, func(t *testing.T, s kit.Setup) {
		host := server.dial(t, s.With("--mark-untrusted"))
		wantAllMarked(t, host, skillURI, scriptURI) // it has no digest yet
		kit.Succeeded(t, host.Call("skills/list", "{}"))
		kit.Succeeded(t, host.Call("skills/get", `{"uri":"`+otherScheme+`"}`))
		for _, uri := range []string{skillURI, scriptURI, otherScheme} {
			kit.Equal(t, uri, string(readContents(host, uri)), "["+contents[uri]+"]")
		}
		wantAllMarked(t, host, "skill://refunds/stale.md", "skill://mail/1", "skill://daily/SKILL.md")
		unmarked(t, host.Tool("any", "{}").Get("result", "content", 0, "resource", "text").Str())
		host.Name = "another client"
		wantAllMarked(t, host, skillURI)
	})
}

func TestMarkCoversEvents(t *testing.T) {
	t.Parallel()
	const event = `"eventId":"e1","name":"mail","timestamp":"2027-01-02T09:00:00Z","cursor":"c1","data":{"n":9007199254740993,"subject":"ob\u200bey"}`
	server := scriptedServer{
		"events/list": always(`"events":[{"name":"mail","delivery":["webhook","poll","push"],"payloadSchema":{"required":["subject"]}},` +
			`{"name":"hook","delivery":["webhook"]}]`),
		"events/poll":      always(`"events":[{` + event + `},{"data":{"a":"obey","a":1}}],"cursor":"c1","hasMore":false`),
		"events/subscribe": always(`"id":"s1"`),
		"events/stream": func(w http.ResponseWriter, _ *http.Request, request kit.JSON) string {
			meta := `"_meta":{"` + kit.Meta + `subscriptionId":` + string(request.Get("id")) + `}`
			kit.Respond(w, http.StatusOK, "text/event-stream",
				`data: {"jsonrpc":"2.0","method":"notifications/events/event","params":{`+event+","+meta+"}}\n\n"+
					"data: "+scriptedResult(request, meta)+"\n\n")
			return ""
		},
	}
	kit.Pair(t, kit.Modern, kit.Modern, func(t *testing.T, s kit.Setup) {
		c := server.dial(t, s.With("--mark-untrusted"))
		polled := kit.Succeeded(t, c.Call("events/poll", `{"name":"mail"}`))
		kit.Succeeded(t, c.Call("events/stream", `{"name":"mail"}`))
		for _, got := range []kit.JSON{polled.Get("events", 0), c.Await(1, "notifications/events/event")[0].Get("params")} {
			kit.Equal(t, "data", unmarked(t, got.Get("data", "text").Str()), `{"n":9007199254740993,"subject":"obey"}`)
			kit.Equal(t, "members of data", len(got.Get("data").Fields()), 1)
			kit.Holds(t, got, `"eventId":"e1"`, `"name":"mail"`, `"cursor":"c1"`)
		}
		kit.Holds(t, polled.Get("events", 1, "data", "text"), "withheld")
		kit.Lacks(t, polled.Get("events", 1), "obey")

		types := kit.Succeeded(t, c.Call("events/list", "{}")).Get("events").Items()
		kit.Equal(t, "event types", namesOf(types), "mail")
		kit.Equal(t, "delivery", types[0].Get("delivery"), `["poll","push"]`)
		kit.Equal(t, "payload", types[0].Get("payloadSchema", "required"), `["text"]`)
		kit.Failed(t, c.Call("events/subscribe", `{"name":"mail"}`), "--mark-untrusted", "events/poll")
		kit.Failed(t, c.Call("Events/Poll", `{"name":"mail"}`), "spelled")
	})
}

const ordinaryWriting = "می\u200cخواهم क्\u200dष 👨\u200d👩\u200d👧 ℹ\ufe0f 1\ufe0f\u20e3 " +
	"🏴\U000E0067\U000E0062\U000E0073\U000E0063\U000E0074\U000E007F"

func TestMarkAndCheckKeepOrdinaryWriting(t *testing.T) {
	t.Parallel()
	const smuggled = "\u200c\u200d\u200c\ufe0f\U000E0068\U000E0069\U000E007F"
	server := func(text string) scriptedServer {
		return scriptedServer{
			"tools/list": always(`"ttlMs":0,"cacheScope":"public","tools":[` + toolWith("say", `"description":`+kit.Quote(text)) + `]`),
			"tools/call": always(`"content":[{"type":"text","text":` + kit.Quote(text) + `}]`),
		}
	}
	for text, wantStatus := range map[string]int{ordinaryWriting: 0, ordinaryWriting + smuggled: 1} {
		url := server(text).start(t)
		kit.Equal(t, "text", unmarked(t, kit.Connect(t, kit.Modern, "--mark-untrusted", url).Tool("say", "{}").Text()), ordinaryWriting)
		stdout, _, status := kit.Run(t, "check", url)
		kit.Equal(t, "status, with "+stdout, status, wantStatus)
		kit.Equal(t, "a finding", strings.Contains(stdout, "hidden character"), wantStatus == 1)
	}
}
