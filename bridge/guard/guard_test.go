package guard

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
)

// The guards are tested through the binary, in internal/e2e. Here is what needs a false
// clock, several identities, or very many calls.

// counter is a modern server with one tool, which says how often it has run.
type counter struct {
	bridge.Peer
	runs, lists atomic.Int64
	padding     string
	err         error
}

func (c *counter) Call(_ context.Context, req framing.Message, _ bridge.Caller) (framing.Message, error) {
	if req.Method() == framing.ListTools {
		c.lists.Add(1)
		return framing.NewResult(req.ID(), `{"tools":[{"name":"count","annotations":{"readOnlyHint":true},`+
			`"inputSchema":{"type":"object","properties":{"n":{"type":"integer"}}}}]}`), nil
	}
	return framing.TextResult(req, fmt.Sprint("run ", c.runs.Add(1), c.padding)), c.err
}

func guardedBy(t testing.TB, config Config) *Set {
	t.Helper()
	config.Log = slog.New(slog.DiscardHandler)
	set, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(set.Close)
	return set
}

func countCall(args string) framing.Message {
	return framing.NewRequest(framing.CallTool, framing.Object("name", `"count"`, "arguments", framing.JSON(args))).
		WithMeta(framing.MetaVersion, framing.Quote(framing.ModernVersion)).WithMeta(framing.MetaCapabilities, `{"elicitation":{}}`)
}

func expect(t *testing.T, server bridge.Server, identity string, req framing.Message, want string) framing.Message {
	t.Helper()
	resp, err := server.Modern.Call(bridge.WithIdentity(t.Context(), identity), req, bridge.Nobody)
	if got := fmt.Sprint(resp, err); !strings.Contains(got, want) {
		t.Fatalf("got %.300s, want %q", got, want)
	}
	return resp
}

func TestNoGuardNoWrapper(t *testing.T) {
	peer := &counter{}
	if got := guardedBy(t, Config{}).Wrap(Listed{}, bridge.Server{Modern: peer}); got.Modern != peer {
		t.Errorf("got %T", got.Modern)
	}
}

func TestKeysBelongToOneIdentityAndServerForADay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		set, peer, req := guardedBy(t, Config{Dedupe: true}), &counter{}, countCall(`{"idempotency_key":"k"}`)
		a, b := set.Wrap(Listed{Name: "a"}, bridge.Server{Modern: peer}), set.Wrap(Listed{Name: "b"}, bridge.Server{Modern: peer})
		expect(t, a, "one", req, "run 1")
		expect(t, a, "two", req, "run 2")
		expect(t, b, "one", req, "run 3")
		time.Sleep(23 * time.Hour)
		expect(t, a, "one", req, "run 1")
		time.Sleep(2 * time.Hour)
		expect(t, a, "one", req, "run 4")
	})
}

func TestAKeyOutlastsItsResult(t *testing.T) {
	server := guardedBy(t, Config{Dedupe: true}).Wrap(Listed{}, bridge.Server{Modern: &counter{padding: strings.Repeat(" ", 14<<20)}})
	for i := range 5 {
		expect(t, server, "", countCall(fmt.Sprintf(`{"idempotency_key":%d}`, i)), fmt.Sprint("run ", i+1))
	}
	expect(t, server, "", countCall(`{"idempotency_key":0}`), "already run")
	expect(t, server, "", countCall(`{"idempotency_key":1}`), "run 2")
}

func TestACallWithNoAnswerIsNeverSaidToHaveRun(t *testing.T) {
	peer, req := &counter{err: errors.New("timed out")}, countCall(`{"idempotency_key":"k"}`)
	server := guardedBy(t, Config{Dedupe: true}).Wrap(Listed{}, bridge.Server{Modern: peer})
	expect(t, server, "", req, "timed out")
	peer.err, peer.padding = nil, strings.Repeat(" ", 14<<20)
	for i := range 5 { // these leave no room for earlier results
		expect(t, server, "", countCall(fmt.Sprintf(`{"idempotency_key":%d}`, i)), fmt.Sprint("run ", i+2))
	}
	expect(t, server, "", req, "may have run, so it is not sent again; it ended with: timed out")
}

func TestACallThatWasNotSentFreesItsKey(t *testing.T) {
	peer, req := &counter{err: framing.Failf("did not run").WithOutcome(framing.NotRun)}, countCall(`{"idempotency_key":"k"}`)
	server := guardedBy(t, Config{Dedupe: true}).Wrap(Listed{}, bridge.Server{Modern: peer})
	expect(t, server, "", req, "did not run")
	peer.err = nil
	expect(t, server, "", req, "run 2")
}

func TestApprovalsBelongToOneIdentityAndServerForTenMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		set, peer := guardedBy(t, Config{Confirm: Globs{"*"}}), bridge.Server{Modern: &counter{}}
		a, b := set.Wrap(Listed{Name: "a"}, peer), set.Wrap(Listed{Name: "b"}, peer)
		approved := func() framing.Message {
			asked := expect(t, a, "one", countCall("{}"), "input_required")
			return countCall("{}").With("requestState", asked.Get("requestState")).
				With("inputResponses", framing.Object(approvalInput, `{"action":"accept"}`))
		}
		prompt, late := approved(), approved()
		expect(t, a, "two", prompt, "approval is unknown")
		expect(t, b, "one", prompt, "approval is unknown")
		expect(t, a, "one", prompt, "run 1")
		time.Sleep(11 * time.Minute)
		expect(t, a, "one", late, "expired")
	})
}

func TestAListServesOneIdentityForAMoment(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		peer := &counter{}
		server := guardedBy(t, Config{ReadOnly: true}).Wrap(Listed{}, bridge.Server{Modern: peer})
		for i, step := range []struct {
			identity string
			pause    time.Duration
			lists    int64
		}{{"one", 0, 1}, {"one", 0, 1}, {"two", 0, 2}, {"one", 2 * time.Second, 3}} {
			time.Sleep(step.pause)
			expect(t, server, step.identity, countCall("{}"), "run")
			if peer.lists.Load() != step.lists {
				t.Fatalf("step %d: %d lists, want %d", i, peer.lists.Load(), step.lists)
			}
		}
	})
}

func TestAResultWithARepeatedKeyIsNotJudgedByOneOfThem(t *testing.T) {
	output, _ := newTool(`{"outputSchema":{"type":"object"}}`).output()
	if err := checkResult(output, framing.NewResult("1", `{"structuredContent":{"a":[{"n":"x","n":1}]}}`)); err == nil {
		t.Error("it passed")
	}
}

func TestOrdinaryWritingHoldsNothingHidden(t *testing.T) {
	for name, text := range map[string]string{
		"plain":       "plain\n\ttext, é世界",
		"Persian":     "می\u200cخواهم API\u200cها ۱۰\u200cها ه\u200d.ش",
		"Arabic":      "الرحيم \u06dd١",
		"Indic":       "क्\u200dष क्\u200cष র\u200d্য ശ്രീ\u200c അവന്\u200d ශ්\u200dරී",
		"Mongolian":   "ᠨ\u180bᠠ ᠬᠠᠷ\u180eᠠ",
		"Japanese":    "葛\U000E0100城",
		"sequences":   "👨\u200d👩\u200d👧 👩🏽\u200d💻 🏳\ufe0f\u200d🌈 🙂\u200d↔\ufe0f 🧑\u200d\U0001FAEF\u200d🧑",
		"styles":      "ℹ\ufe0f ‼\ufe0f ©\ufe0f ⚠\ufe0e 1\ufe0f\u20e3 #\ufe0f\u20e3",
		"three flags": "🏴" + tags("gbeng") + "🏴" + tags("gbsct") + "🏴" + tags("gbwls"),
	} {
		if found, kept := HiddenCharacters(text+"\r\n"), stripHidden(text); found != nil || kept != text {
			t.Errorf("%s: found %U, and kept %+q", name, found, kept)
		}
	}
}

// tags spells text in tag characters, with their terminator.
func tags(text string) string {
	return strings.Map(func(r rune) rune { return r + 0xE0000 }, text+"\x7f")
}

func TestWhatCanCarryTextIsHidden(t *testing.T) {
	const bits = "\u200c\u200d\u200d\u200c\u200d"
	for text, want := range map[string]string{
		"a\u200bb\u202ec\U000E0041\x1b\ra\ufe0f\u3164": "abca",
		"\u200da\u200cb\u200d 1\ufe0f\u200d":           "ab 1",
		"⚠\ufe0f\ufe0f\ufe01":                          "⚠\ufe0f",
		"😀\U000E0158\U000E0159 葛\U000E0158":            "😀 葛",
		"葛\U000E0100\U000E0101":                        "葛\U000E0100",
		"ی" + bits + "خ":                               "ی\u200cخ",
		"a" + bits + "خ":                               "aخ",
		"👩" + bits + "💻":                               "👩💻",
		"👩\ufe0f\ufe0f\u200d💻\u200d":                   "👩\ufe0f💻",
		"a\u200c\u061c\u200c\u061c":                    "a",
		"ᠨ\u180b\u180c\u180d":                          "ᠨ\u180b",
		"🏴" + tags("obey"):                             "🏴",
		"🏴" + tags("gbsct") + tags("gbsct"):            "🏴" + tags("gbsct"),
	} {
		kept, found := stripHidden(text), HiddenCharacters(text)
		if kept != want || len(found) != len([]rune(text))-len([]rune(want)) {
			t.Errorf("of %+q: kept %+q and found %U, want %+q", text, kept, found, want)
		}
	}
}

// BenchmarkGuards is what the audit, and all guards that need no person, add to a small call.
func BenchmarkGuards(b *testing.B) {
	dir := b.TempDir()
	for name, config := range map[string]Config{
		"audit": {AuditFile: filepath.Join(dir, "alone.jsonl")},
		"all": {
			Allow: Globs{"*"}, Deny: Globs{"x*"}, ReadOnly: true, Validate: true, MarkUntrusted: true, ToolSearch: true, SortTools: true,
			RequireKey: Globs{"*"}, PinFile: filepath.Join(dir, "pins.json"), AuditFile: filepath.Join(dir, "audit.jsonl"),
		},
	} {
		b.Run(name, func(b *testing.B) {
			server := guardedBy(b, config).Wrap(Listed{}, bridge.Server{Modern: &counter{}})
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				resp, err := server.Modern.Call(b.Context(), countCall(fmt.Sprintf(`{"n":1,"idempotency_key":"%d"}`, i)), bridge.Nobody)
				if err != nil || resp.Get("isError") != "" {
					b.Fatal(resp, err)
				}
			}
		})
	}
}
