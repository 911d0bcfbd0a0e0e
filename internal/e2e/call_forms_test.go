package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"mcp-bridge/testdata/kit"
)

const bookingForm = `params={"message":"Book a table?\u001b[2J","requestedSchema":{"type":"object","required":["name"],"properties":{
"name":{"type":"string","description":"who comes"},"seats":{"type":"integer","default":2},"outside":{"type":"boolean"},
"courses":{"type":"array","items":{"anyOf":[{"const":"soup","title":"Soup"},{"const":"fish","title":"Fish"}]}}}}}`

func TestCallAnswersAForm(t *testing.T) {
	eachTarget(t, nil, func(t *testing.T, _ kit.Era, server []string, _ kit.Journal) {
		book := func(status int, answers ...string) (reply, stderr string) {
			args := argv("ask", "--json", bookingForm)
			for _, answer := range answers {
				args = append(args, "--answer", answer)
			}
			stdout, stderr := runCall(t, status, args, server)
			return string(kit.JSON(stdout).Get("structuredContent", "answers", 0)), stderr
		}
		reply, stderr := book(0, "name=007", "outside=true", `courses=["soup","fish"]`)
		kit.Equal(t, "the reply", reply, `{"action":"accept","content":{"name":"007","seats":2,"outside":true,"courses":["soup","fish"]}}`)
		kit.Equal(t, "stderr", stderr, `the server asks: Book a table?\x1b[2J`+"\n")

		_, stderr = book(0, "name=Ada", "saets=4")
		kit.Holds(t, stderr, "no form had a field", "saets")

		for answer, complaint := range map[string]string{
			"seats=4":   `needs an --answer for "name"`,
			"guest=Ada": "\n  name (string, required): who comes\n",
			"courses=7": `  courses (array, "soup" | "fish")`,
		} {
			reply, stderr = book(1, answer)
			kit.Equal(t, "the reply to "+answer, reply, `{"action":"cancel"}`)
			kit.Holds(t, stderr, complaint)
		}
		_, stderr = book(1, "name=Ada", "seats=many")
		kit.Holds(t, stderr, "seats must be of type integer")
	})
}

func TestCallAnswersEachFormAndNothingElse(t *testing.T) {
	eachTarget(t, nil, func(t *testing.T, _ kit.Era, server []string, _ kit.Journal) {
		stdout, _ := runCall(t, 0, argv("ask", "--json", "count=2", "--answer", "answer=a,b"), server)
		kit.Equal(t, "answers", strings.Count(stdout, `{"answer":"a,b"}`), 2)

		stdout, stderr := runCall(t, 0, argv("ask", "--json", `params={"message":"Sure?","requestedSchema":{"type":"object","properties":{}}}`, "--answer", "sure=yes"), server)
		kit.Holds(t, stdout, `{"action":"accept","content":{}}`)
		kit.Lacks(t, stderr, "no form")

		_, stderr = runCall(t, 1, argv("ask", "count=1000", "--answer", "answer=a"), server)
		kit.Holds(t, stderr, "after 64")

		for _, question := range []string{"method=roots/list", `params={"mode":"url","message":"go","url":"https://example.com"}`} {
			stdout, stderr, _ = kit.Run(t, append(argv("call", "ask", "--json", question, "--answer", "a=b"), server...)...)
			kit.Lacks(t, stdout, "accept")
			kit.Holds(t, stderr, "call answers no questions but forms")
		}
	})
}

func TestCallAnswersTheApprovalOfAGuard(t *testing.T) {
	t.Parallel()
	stdout, stderr := runCall(t, 0, argv("say", "text=hi", "--answer", "ok=yes", "--", kit.Binary(t), "connect", "--confirm", "say", "--", kit.Fixture(t)))
	kit.Equal(t, "stdout", stdout, "hi\n")
	kit.Holds(t, stderr, `the server asks: Allow this call to the tool "say"?`)
}

func TestCallShowsTheServersLog(t *testing.T) {
	eachTarget(t, nil, func(t *testing.T, _ kit.Era, server []string, _ kit.Journal) {
		stdout, stderr := runCall(t, 0, argv("log", "text=one\ntwo\x1b"), server)
		kit.Equal(t, "stdout", stdout, "one\ntwo\x1b\n")
		kit.Holds(t, stderr, "[debug] one\n[debug] two\\x1b\n", "[error] one\n")
	})
}

func TestCallEndsAListWhoseCursorGoesInACircle(t *testing.T) {
	t.Parallel()
	var pages atomic.Int64
	server := scriptedServer{"tools/list": func(_ http.ResponseWriter, _ *http.Request, request kit.JSON) string {
		pages.Add(1)
		next := (kit.JSON(request.Get("params", "cursor").Str()).Int() + 1) % 3
		return fmt.Sprintf(`"tools":[%s],"nextCursor":"%d"`, toolWith("t", `"description":"d"`), next)
	}}.start(t)
	for _, args := range [][]string{nil, {"t"}, {"--json"}} {
		pages.Store(0)
		_, stderr := runCall(t, 1, args, argv(server))
		kit.Holds(t, stderr, "goes in a circle")
		kit.Equal(t, "pages", pages.Load(), 4)
	}
}
