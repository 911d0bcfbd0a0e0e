package share

import (
	"testing"

	"mcp-bridge/framing"
)

func TestLegacyClientsBadRequestIsRefused(t *testing.T) {
	play(t, Options{}, modernScript("{}").with("tasks/get", result("{}")), func(s scene) {
		c := s.openSession()
		for _, row := range []struct {
			method string
			params framing.JSON
			code   int
		}{
			{framing.SetLevel, `{"level":"loud"}`, -32602},
			{framing.Subscribe, "{}", -32602},
			{framing.Discover, "{}", -32601},
			{framing.Listen, `{"notifications":{}}`, -32601},
			{"tasks/get", `{"taskId":"1"}`, -32601},
		} {
			s.equal(row.method, s.call(c, framing.NewRequest(row.method, row.params)).Code(), row.code)
		}
	})
}

// A client does not list again when its server is replaced unseen, and checks results by the schema that it has.
func TestOutputStaysWrappedAfterARestart(t *testing.T) {
	const tools = `{"tools":[{"name":"find","annotations":{"readOnlyHint":true},"outputSchema":{"type":["object","null"]}}]}`
	server := modernScript(`{"tools":{}}`).with(framing.ListTools, result(tools)).with(framing.CallTool, result(`{"structuredContent":{"n":1}}`))
	play(t, oneClient, server, func(s scene) {
		c := s.openSession()
		s.call(c, framing.NewRequest(framing.ListTools, ""))
		for _, when := range []string{"at first", "after a restart"} {
			found := s.call(c, framing.NewRequest(framing.CallTool, `{"name":"find"}`))
			s.equal(when, found.Get("structuredContent"), `{"result":{"n":1}}`)
			s.server.latest().Close()
		}
	})
}
