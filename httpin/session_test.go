package httpin

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"mcp-bridge/framing"
)

const note = `{"jsonrpc":"2.0","method":"vendor/note"}`

func TestStatusOfWhatCannotBeServed(t *testing.T) {
	const onlyJSON = "Accept: application/json\r\n"
	with := func(header, request string) string { return strings.Replace(request, "\r\n", "\r\n"+header, 1) }
	withRig(t, func(r *rig) {
		g := r.openGuest()
		for name, c := range map[string]struct {
			request string
			status  int
		}{
			"a POST that takes no reply":    {with("Accept: text/html\r\n", g.call("{}")), http.StatusNotAcceptable},
			"a GET that takes no stream":    {request("GET", g.header+onlyJSON, ""), http.StatusNotAcceptable},
			"a listen that takes no stream": {with(onlyJSON, modern(framing.Listen, "")), http.StatusNotAcceptable},
			"a modern client's response":    {request("POST", "Mcp-Protocol-Version: 2026-07-28\r\n", `{"jsonrpc":"2.0","id":1,"result":{}}`), http.StatusBadRequest},
		} {
			if resp, body := r.do(c.request); resp.StatusCode != c.status {
				t.Errorf("%s got %s: %s", name, resp.Status, body)
			}
		}
	})
}

func TestBatchIsAnsweredMessageByMessage(t *testing.T) {
	withRig(t, func(r *rig) {
		g := r.openGuest()
		r.allSessions()[0].version = lastBatchVersion
		if resp, body := r.do(request("POST", g.header, "["+note+","+note+"]")); resp.StatusCode != http.StatusAccepted || body != "" {
			t.Errorf("notifications got %s: %s", resp.Status, body)
		}
		_, body := r.do(request("POST", g.header,
			`[{"id":1},{"jsonrpc":"2.0","id":2,"method":"initialize"},`+note+`,{"jsonrpc":"2.0","id":3,"method":"vendor/work"}]`))
		var got []framing.JSON
		for resp := range framing.JSON(body).Items() {
			got = append(got, resp.Get("id"), resp.Get("error", "code").Or("0"))
		}
		if framing.Array(got...) != "[1,-32600,2,-32600,3,0]" {
			t.Errorf("got %s", body)
		}
	})
}

func TestCancelledCallOfAClientThatTakesOnlyJSONGets202(t *testing.T) {
	withRig(t, func(r *rig) {
		g := r.openGuest()
		g.header += "Accept: application/json\r\n"
		call := r.write(g.call(`{"seconds":600}`))
		synctest.Wait()
		r.do(request("POST", g.header, `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":2}}`))
		if resp := r.response(call); resp.StatusCode != http.StatusAccepted {
			t.Errorf("got %s", resp.Status)
		}
	})
}

func TestQuestionThatAStreamCouldNotWriteGoesToTheNext(t *testing.T) {
	withRig(t, func(r *rig) {
		g := r.openGuest()
		stuck, events := g.listen()
		_, _ = events.ReadString('\n') // the opening comment, after which this client reads no more
		synctest.Wait()
		ctx, withdraw := context.WithCancel(r.t.Context())
		await := g.server.unsolicited.Ask(ctx, framing.NewRequest(framing.Elicit, "{}"))
		defer await() //nolint:errcheck // it is withdrawn
		defer withdraw()
		synctest.Wait()
		stuck.Close()
		synctest.Wait()

		next, events := g.listen()
		_ = next.SetReadDeadline(time.Now().Add(time.Second))
		if text, _ := io.ReadAll(events); strings.Count(string(text), framing.Elicit) != 1 {
			t.Errorf("the next stream has %q", text)
		}
	})
}
