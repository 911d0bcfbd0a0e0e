package era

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
