package e2e

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"mcp-bridge/testdata/kit"
)

// withAndWithoutGuards runs test with no flags, and with guards that work on each response.
func withAndWithoutGuards(t *testing.T, test func(t *testing.T, flags []string)) {
	t.Parallel()
	t.Run("plain", func(t *testing.T) { test(t, nil) })
	t.Run("guarded", func(t *testing.T) {
		test(t, []string{"--validate", "--dedupe", "--deny-tool", "crash", "--audit", filepath.Join(t.TempDir(), "audit.jsonl")})
	})
}

// marked returns the marks in messages, in order.
func marked(messages []kit.JSON) (marks string) {
	for _, m := range messages {
		if _, rest, found := strings.Cut(string(m), "mark:"); found {
			mark, _, _ := strings.Cut(rest, `"`)
			marks += mark
		}
	}
	return marks
}

func markedResponse(id, mark string) string {
	return `{"jsonrpc":"2.0","id":` + id + `,"result":{"content":[{"type":"text","text":"mark:` + mark + `"}]}}`
}

// markedChange is a change to the tools, as the server would announce it to the client that listens.
func markedChange(journal kit.Journal, server kit.Era, mark string) string {
	params := `{"note":"mark:` + mark + `"}`
	if server == kit.Modern {
		listen := journal.Await(1, "receive", "toolsListChanged")[0].Message.Get("id")
		params = kit.With(params, `"_meta":{"`+kit.Meta+`subscriptionId":`+string(listen)+`}`)
	}
	return `{"jsonrpc":"2.0","method":"` + kit.ToolsChanged + `","params":` + params + `}`
}

func TestConnectKeepsTheServersOrder(t *testing.T) {
	withAndWithoutGuards(t, func(t *testing.T, flags []string) {
		eachPairOfEras(t, func(t *testing.T, client, server kit.Era) {
			journal := kit.NewJournal(t)
			c := kit.Connect(t, client, wrapped(t, journal, server, append([]string{"--translate"}, flags...)...)...).Open()
			if client == kit.Modern {
				c.Listen(`{"toolsListChanged":true}`)
			}
			const rounds = 20
			for round := range rounds {
				other := c.StartTool("hang", "{}")
				otherID := journal.Await(round+1, "receive", `"hang"`)[round].Message.Get("id")
				c.Tool("write", rawLines(markedChange(journal, server, "a"), markedResponse(string(otherID), "b"),
					markedResponse("$ID", "c"), markedChange(journal, server, "d")))
				other.Wait()
				c.Await(2*(round+1), kit.ToolsChanged)
			}
			kit.Equal(t, "order", marked(c.Received()), strings.Repeat("abcd", rounds))
		})
	})
}

// With no listening stream, a notification travels on the stream of a call.
func TestServeSendsNoNotificationAheadOfAnEarlierResponse(t *testing.T) {
	withAndWithoutGuards(t, func(t *testing.T, flags []string) {
		for _, server := range kit.Eras {
			b := kit.Start(t, kit.Setup{Command: "serve", Client: kit.Legacy, Server: server, Flags: flags})
			c := b.Client()
			const rounds = 20
			for round := range rounds {
				c.Tool("write", rawLines(markedResponse("$ID", "a"), markedChange(b.Journal, server, "b")))
				kit.Eventually(t, "the notification", func() bool {
					c.Works()
					return len(c.Seen(kit.ToolsChanged)) > round
				})
			}
			kit.Equal(t, "order", marked(c.Received()), strings.Repeat("ab", rounds))
		}
	})
}

// A client cannot tell the order of two connections, but the trace shows in which they were written.
func TestServeWritesAResponseBeforeALaterNotification(t *testing.T) {
	withAndWithoutGuards(t, func(t *testing.T, flags []string) {
		kit.Only(t, "serve", func(t *testing.T, s kit.Setup) {
			trace := newTracePath(t)
			b := kit.Start(t, s.With(slices.Concat(flags, []string{"--trace", trace})...))
			c := b.Client()
			b.Watch(c, "test://a")
			const rounds = 20
			for round := range rounds {
				c.Tool("write", rawLines(markedResponse("$ID", "a"), markedChange(b.Journal, s.Server, "b")))
				c.Await(round+1, kit.ToolsChanged)
			}
			b.Stop()
			_, lines := readTrace(t, trace)
			lines = slices.DeleteFunc(lines, func(line kit.JSON) bool { return line.Get("to").Str() != "client" })
			kit.Equal(t, "order", marked(lines), strings.Repeat("ab", rounds))
		})
	})
}
