package httpin

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
)

func TestSessionThatNeverListenedEndsAfterTheLongWait(t *testing.T) {
	withRig(t, func(r *rig) {
		g := r.openGuest()
		g.lives(29*time.Minute, true)
		g.do(g.call("{}"))
		g.lives(30*time.Minute-time.Second, true)
		g.lives(time.Second, false)
		if resp, _ := g.do(g.call("{}")); resp.StatusCode != http.StatusNotFound {
			t.Errorf("its id got %s", resp.Status)
		}
	})
}

func TestSessionEndsSoonAfterItsStreamHasClosed(t *testing.T) {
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

func TestUnansweredQuestionKeepsNoSessionForEver(t *testing.T) {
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

func TestOnlyASessionIdleForAMinuteGivesWay(t *testing.T) {
	withRig(t, func(r *rig) {
		idlest := r.openGuest()
		time.Sleep(time.Second)
		idle, working := r.openGuest(), r.openGuest()
		time.Sleep(58 * time.Second)
		if r.Reclaim() {
			t.Error("a session gave way after 59 s")
		}
		working.do(working.call("{}"))
		time.Sleep(10 * time.Second)
		r.Reclaim()
		idlest.lives(0, false)
		idle.lives(0, true)
		r.Reclaim()
		if r.Reclaim() {
			t.Error("the working session gave way")
		}
		if lines := strings.Count(r.log.String(), "ended an idle session"); lines != 2 {
			t.Errorf("%d lines in the log, want 2:\n%s", lines, &r.log)
		}
	})
}

func TestFailedHandshakesMakeNoEndedSessionForgotten(t *testing.T) {
	withRig(t, func(r *rig) {
		g := r.openGuest()
		id := r.allSessions()[0].id
		g.lives(time.Hour, false)
		for range maxEnded {
			r.do(request("POST", "", `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"fail":true}}`))
		}
		if _, remembered := r.ended.Get(id); !remembered {
			r.t.Error("the session is forgotten, so its client would not hear of lost state")
		}
	})
}
