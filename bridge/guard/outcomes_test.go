package guard

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
)

// A script is a server that lists one definition of the tool count, and answers its calls by run.
type script struct {
	bridge.Peer
	tool framing.JSON
	run  func(ctx context.Context, req framing.Message) (framing.Message, error)
	runs atomic.Int64
}

const plainTool = `{"name":"count","inputSchema":{"type":"object"}}`

func (s *script) Call(ctx context.Context, req framing.Message, _ bridge.Caller) (framing.Message, error) {
	if req.Method() == framing.ListTools {
		return framing.NewResult(req.ID(), framing.Object("tools", framing.Array(s.tool.Or(plainTool)))), nil
	}
	s.runs.Add(1)
	return s.run(ctx, req)
}

func (s *script) behind(t *testing.T, config Config) bridge.Server {
	return guardedBy(t, config).Wrap(Listed{}, bridge.Server{Modern: s})
}

func giving(result framing.JSON) func(context.Context, framing.Message) (framing.Message, error) {
	return func(_ context.Context, req framing.Message) (framing.Message, error) {
		return framing.NewResult(req.ID(), result), nil
	}
}

func legacyCall(args framing.JSON) framing.Message {
	return framing.NewRequest(framing.CallTool, framing.Object("name", `"count"`, "arguments", args))
}

func TestAuditNamesEachOutcome(t *testing.T) {
	const typed = `{"name":"count","inputSchema":{},"outputSchema":{"properties":{"n":{"type":"integer"}}}}`
	crash := func(context.Context, framing.Message) (framing.Message, error) {
		return framing.Message{}, errors.New("the server exited")
	}
	for outcome, c := range map[string]struct {
		server       *script
		member, says string
	}{
		"tool_error": {&script{run: giving(`{"isError":true,"why":"no funds"}`)}, "result", "no funds"},
		"withheld":   {&script{tool: typed, run: giving(`{"structuredContent":{"n":"payload"}}`)}, "reason", "the tool ran"},
		"failed":     {&script{run: crash}, "reason", "the server exited"},
	} {
		path := filepath.Join(t.TempDir(), "audit.jsonl")
		expect(t, c.server.behind(t, Config{Validate: true, AuditFile: path}), "", countCall("{}"), c.says)
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		_, last, _ := strings.Cut(strings.TrimSpace(string(text)), "\n")
		record := framing.JSON(last)
		if record.Get("outcome").Text() != outcome || !strings.Contains(string(record.Get(c.member)), c.says) || strings.Contains(last, "payload") {
			t.Errorf("want %s, with %q in its %s: %s", outcome, c.says, c.member, last)
		}
	}
}

// nested returns an object of so many levels, with a number in the innermost.
func nested(levels int) string {
	return strings.Repeat(`{"a":`, levels) + "1" + strings.Repeat("}", levels)
}

func TestWhatCannotBeCheckedDoesNotRun(t *testing.T) {
	for _, c := range []struct {
		tool       framing.JSON
		args, want string
		runs       int64
	}{
		{`{"name":"count"}`, "{}", "no inputSchema", 0},
		{`{"name":"count","inputSchema":{},"outputSchema":{"$ref":"other.json"}}`, "{}", "cannot use the outputSchema", 0},
		{plainTool, nested(65), "deeper than 64 levels", 0},
		{plainTool, nested(64), "done", 1},
	} {
		server := &script{tool: c.tool, run: giving(`{"done":true}`)}
		expect(t, server.behind(t, Config{Validate: true}), "", countCall(c.args), c.want)
		if server.runs.Load() != c.runs {
			t.Errorf("%s: %d runs, want %d", c.want, server.runs.Load(), c.runs)
		}
	}
}

// An asked is a legacy client, which meets each question in the same way.
type asked struct {
	bridge.Caller
	answer bridge.Wait
}

func (a asked) Ask(context.Context, framing.Message) bridge.Wait { return a.answer }

func TestAQuestionWithNoVerdictApprovesNothing(t *testing.T) {
	failure := func() (framing.Message, error) {
		return framing.Parse(`{"jsonrpc":"2.0","id":1,"error":{"code":-1,"message":"no window","action":"accept"}}`)
	}
	for says, answer := range map[string]bridge.Wait{"no window": failure, "hung up": bridge.Refuse(errors.New("hung up"))} {
		server := &script{run: giving("{}")}
		peer := server.behind(t, Config{Confirm: Globs{"*"}}).Modern
		_, err := peer.Call(t.Context(), framing.NewInitialize("{}", `{"elicitation":{}}`), bridge.Nobody)
		if err != nil {
			t.Fatal(err)
		}
		server.runs.Store(0)
		_, err = peer.Call(t.Context(), legacyCall("{}"), asked{bridge.Nobody, answer})
		if framing.CodeOf(err) != framing.CodeRefused || !strings.Contains(fmt.Sprint(err), says) || server.runs.Load() != 0 {
			t.Errorf("%s: got %v, and %d runs", says, err, server.runs.Load())
		}
	}
}

func TestOnlyAnErrorThatAsksForARetryFreesItsKey(t *testing.T) {
	const args = `{"idempotency_key":"k"}`
	modern, legacy := countCall(args), legacyCall(args)
	for _, c := range []struct {
		req  framing.Message
		code int
		runs int64
	}{
		{modern, framing.CodeHeaderMismatch, 2},
		{modern, framing.CodeMissingCapability, 2},
		{modern, framing.CodeUnsupportedVersion, 2},
		{legacy, framing.CodeURLRequired, 2},
		{modern, framing.CodeInvalidParams, 1},
		// In the other era, these are a server's own codes.
		{legacy, framing.CodeHeaderMismatch, 1},
		{legacy, framing.CodeMissingCapability, 1},
		{legacy, framing.CodeUnsupportedVersion, 1},
		{modern, framing.CodeURLRequired, 1},
	} {
		server := &script{run: func(context.Context, framing.Message) (framing.Message, error) {
			return framing.Parse(fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"error":{"code":%d,"message":"not so"}}`, c.code))
		}}
		guarded := server.behind(t, Config{Dedupe: true})
		for range 2 {
			expect(t, guarded, "", c.req, "not so")
		}
		if server.runs.Load() != c.runs {
			t.Errorf("code %d, modern %v: %d runs, want %d", c.code, c.req.IsModern(), server.runs.Load(), c.runs)
		}
	}
}

func TestOnlyAnErrorThatAsksForARetryKeepsItsDataUnmarked(t *testing.T) {
	server := &script{run: func(context.Context, framing.Message) (framing.Message, error) {
		return framing.Parse(`{"jsonrpc":"2.0","id":1,"error":{"code":-32021,"message":"no","data":{"requiredCapabilities":{}}}}`)
	}}
	guarded := server.behind(t, Config{MarkUntrusted: true})
	for _, req := range []framing.Message{countCall("{}"), legacyCall("{}")} {
		resp := expect(t, guarded, "", req, "requiredCapabilities")
		if resp.Get("data").IsSet() != req.IsModern() {
			t.Errorf("modern %v: got %v", req.IsModern(), resp)
		}
	}
}

func TestALegacyRepeatDoesNotGetAModernQuestion(t *testing.T) {
	const args = `{"idempotency_key":"k"}`
	server := &script{run: giving(`{"resultType":"input_required","requestState":"s"}`)}
	guarded := server.behind(t, Config{Dedupe: true})
	expect(t, guarded, "", countCall(args), "input_required")
	repeat := expect(t, guarded, "", legacyCall(args), "waits for another client's answer")
	if repeat.Get("isError") != "true" || server.runs.Load() != 1 {
		t.Errorf("got %v, and %d runs", repeat, server.runs.Load())
	}
}

// callUnheeded makes a call whose caller leaves before the answer.
func callUnheeded(ctx context.Context, server bridge.Server, args string) {
	_, _ = server.Modern.Call(ctx, countCall(args), bridge.Nobody)
}

func TestCallsThatOutliveTheirCallersAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		server := &script{run: func(_ context.Context, req framing.Message) (framing.Message, error) {
			<-release
			return framing.TextResult(req, "done"), nil
		}}
		guarded := server.behind(t, Config{Dedupe: true})
		ctx, leave := context.WithCancel(t.Context())
		for i := range maxRunning {
			go callUnheeded(ctx, guarded, fmt.Sprintf(`{"idempotency_key":%d}`, i))
		}
		synctest.Wait()
		leave()
		extra := countCall(`{"idempotency_key":"extra"}`)
		expect(t, guarded, "", extra, "try again later")
		close(release)
		synctest.Wait()
		expect(t, guarded, "", extra, "done") // the refusal did not spend the key
	})
}

// A stuck server holds its first list until release is closed, and then fails it.
type stuck struct {
	counter
	asked   atomic.Bool
	release chan struct{}
}

func (s *stuck) Call(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	if s.asked.Swap(true) {
		return s.counter.Call(ctx, req, caller)
	}
	<-s.release
	return framing.Message{}, errors.New("timed out")
}

func TestAStuckListHoldsUpNoLaterCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &stuck{release: make(chan struct{})}
		defer close(server.release)
		guarded := guardedBy(t, Config{ReadOnly: true}).Wrap(Listed{}, bridge.Server{Modern: server})
		ctx, leave := context.WithCancel(t.Context())
		go callUnheeded(ctx, guarded, "{}")
		synctest.Wait()
		leave()
		synctest.Wait()
		expect(t, guarded, "", countCall("{}"), "run 1")
	})
}

func TestAListThatFailsIsNotSortedIntoAnEmptyOne(t *testing.T) {
	server := &stuck{release: make(chan struct{})}
	close(server.release)
	guarded := guardedBy(t, Config{SortTools: true}).Wrap(Listed{}, bridge.Server{Modern: server})
	expect(t, guarded, "", framing.NewRequest(framing.ListTools, "{}"), "timed out")
}
