package httpin

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
)

func TestProcessOfASessionThatNeverListenedEndsAfterTheLongWait(t *testing.T) {
	withRig(t, func(r *rig) {
		g := r.openGuest()
		g.lives(29*time.Minute, true)
		g.do(g.call("{}"))
		g.lives(30*time.Minute-time.Second, true)
		g.lives(time.Second, false)
		if resp, body := g.do(g.call("{}")); resp.StatusCode != http.StatusOK || !strings.Contains(body, `"result"`) {
			t.Errorf("its id got %s: %s", resp.Status, body)
		}
	})
}

func TestProcessEndsSoonAfterItsStreamHasClosed(t *testing.T) {
	withRig(t, func(r *rig) {
		g := r.openGuest()
		stream, events := g.listen()
		go io.Copy(io.Discard, events) //nolint:errcheck // it ends with the stream
		g.lives(time.Hour+time.Second, true)
		stream.Close()
		g.lives(2*time.Minute-time.Second, true)
		g.do(g.call(`{"seconds":600}`))
		g.lives(2*time.Minute-time.Second, true)
		g.lives(time.Second, false)
	})
}

func TestUnansweredQuestionKeepsNoProcessForEver(t *testing.T) {
	withRig(t, func(r *rig) {
		g := r.openGuest()
		stream, _ := g.listen()
		call := g.write(g.call(`{"ask":true}`))
		g.response(call)
		call.Close()
		stream.Close()
		g.lives(7*time.Minute, false)
	})
}

func TestFailedHandshakesEndNoSession(t *testing.T) {
	withRig(t, func(r *rig) {
		g := r.openGuest()
		g.lives(time.Hour, false)
		for range maxSessions {
			r.do(request("POST", "", `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"fail":true}}`))
		}
		if resp, _ := g.do(g.call("{}")); resp.StatusCode != http.StatusOK {
			r.t.Errorf("the session got %s, so its client would not hear of lost state", resp.Status)
		}
	})
}
