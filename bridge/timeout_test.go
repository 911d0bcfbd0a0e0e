package bridge

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"mcp-bridge/framing"
)

// A fakeSession is a Session with the same server for all its life.
type fakeSession struct{ *fakeServer }

func (fakeSession) Listen() (stop func()) { return func() {} }
func (fakeSession) IsRunning() bool       { return true }

// timesOutAfter returns how long a hanging call lasts under a silence of one minute, while
// the server does what script says.
func timesOutAfter(t *testing.T, script func(*fakeServer)) (took time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		var server *fakeServer
		conn := Timeouts{Silence: time.Minute}.Wrap(Server{Legacy: func(_ context.Context, unsolicited Caller) Session {
			server = newFakeServer(unsolicited)
			return fakeSession{server}
		}}).Legacy(t.Context(), new(recorder))
		defer conn.Close()
		time.AfterFunc(30*time.Second, func() { script(server) })
		start := time.Now()
		_, err := conn.Call(t.Context(), hang.WithMeta(framing.MetaProgress, "7"), new(recorder))
		took = time.Since(start)
		want(t, "code", framing.CodeOf(err), framing.CodeTimeout)
	})
	return took
}

func TestWhatRestartsTheSilence(t *testing.T) {
	tell := func(method string, params framing.JSON) func(*fakeServer) {
		return func(s *fakeServer) { s.Deliver(framing.NewNotification(method, params), nil) }
	}
	askForAnHour := func(method string) func(*fakeServer) {
		return func(s *fakeServer) {
			s.Deliver(framing.NewRequest(method, "{}").WithID(`"q"`), nil)
			time.AfterFunc(time.Hour, func() { tell(framing.Cancelled, `{"requestId":"q"}`)(s) })
		}
	}
	want(t, "a log message", timesOutAfter(t, tell(framing.Log, "{}")), time.Minute)
	want(t, "its progress", timesOutAfter(t, tell(framing.Progress, `{"progressToken":7}`)), 90*time.Second)
	want(t, "a task's progress", timesOutAfter(t, tell(framing.Progress, `{"progressToken":8}`)), time.Minute)
	want(t, "a ping", timesOutAfter(t, askForAnHour(framing.Ping)), time.Minute)
	want(t, "a question", timesOutAfter(t, askForAnHour(framing.Elicit)), time.Hour+90*time.Second)
}
