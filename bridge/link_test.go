package bridge

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"mcp-bridge/framing"
)

func TestLateResponseToACancelledCallIsReportedForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for delay, reported := range map[time.Duration]bool{LateAnswers - time.Second: true, LateAnswers + time.Second: false} {
			server, caller := newFakeServer(Nobody), new(recorder)
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			_, err := server.Call(ctx, hang, caller)
			cancel()
			want(t, "outcome", framing.OutcomeOf(err), framing.MayHaveRun)
			want(t, "messages", fmt.Sprint(methods(server.received())), "[tools/call notifications/cancelled]")
			time.Sleep(delay)
			server.Deliver(framing.NewResult("1", "{}"), nil)
			want(t, fmt.Sprint("reported after ", delay), slices.Contains(caller.stages, Answered), reported)
		}
	})
}

func TestCallOnAnEndedLinkDidNotRun(t *testing.T) {
	server := newFakeServer(Nobody)
	server.Close()
	_, err := server.Call(t.Context(), hang, Nobody)
	want(t, "did not run", framing.DidNotRun(err), true)
	want(t, "messages", len(server.received()), 0)
}

func TestServersOpenQuestionsAreCapped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := newFakeServer(new(recorder))
		defer server.Close()
		for id := range int64(maxQuestions + 1) {
			server.Deliver(framing.NewRequest(framing.Elicit, "{}").WithID(framing.Int(id)), nil)
		}
		synctest.Wait()
		answers := server.received()
		want(t, "answers", len(answers), 1)
		want(t, "code", answers[0].Code(), framing.CodeOverloaded)
	})
}

func TestServersBadRequestGetsAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := newFakeServer(new(recorder))
		defer server.Close()
		server.Receive(`{"jsonrpc":"2.0","id":"q","method":"roots/list","params":7}`, nil)
		synctest.Wait()
		answers := server.received()
		want(t, "answers", len(answers), 1)
		want(t, "id", answers[0].ID(), `"q"`)
		want(t, "code", answers[0].Code(), framing.CodeInvalidRequest)
	})
}
