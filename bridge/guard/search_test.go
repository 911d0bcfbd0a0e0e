package guard

import (
	"strings"
	"testing"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
)

func TestSearchKnowsSynonymsAndCamelCase(t *testing.T) {
	tools := []framing.JSON{`{"name":"deleteDirectory"}`, `{"name":"create_issue"}`, `{"name":"erase_disk"}`}
	for query, want := range map[string]string{
		"directories":  "deleteDirectory",
		"a folder":     "deleteDirectory",
		"new ticket":   "create_issue",
		"erase":        "erase_disk deleteDirectory", // the word itself weighs more
		"nothing like": "",
	} {
		var names []string
		for _, tool := range bestTools(tools, query) {
			names = append(names, tool.Get("name").Text())
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("%q finds %q, want %q", query, got, want)
		}
	}
}

func TestSearchAsksForKeywords(t *testing.T) {
	server := guardedBy(t, Config{ToolSearch: true}).Wrap(Listed{}, bridge.Server{Modern: &counter{}})
	for _, args := range []string{`{}`, `{"query":5}`, `{"query":"` + strings.Repeat("count ", 400) + `"}`} {
		resp := expect(t, server, "", countCall(args).With("name", framing.Quote(searchName)), "a few keywords")
		if resp.Get("isError") != "true" {
			t.Errorf("got %v", resp)
		}
	}
}

// Clients skip their own approval for a tool with this hint.
func TestCallToolClaimsToBeReadOnlyOnlyIfItIs(t *testing.T) {
	for _, readOnly := range []bool{false, true} {
		server := guardedBy(t, Config{ToolSearch: true, ReadOnly: readOnly}).Wrap(Listed{}, bridge.Server{Modern: &counter{}})
		list := expect(t, server, "", framing.NewRequest(framing.ListTools, "{}"), callName)
		for tool := range list.Get("tools").Items() {
			claims := tool.Get("annotations", "readOnlyHint") == "true"
			if claims != (readOnly || tool.Get("name").Text() == searchName) {
				t.Errorf("with ReadOnly %v: %s", readOnly, tool)
			}
		}
	}
}
