package interop

import (
	"testing"

	"mcp-bridge/testdata/kit"
)

// oneListenGoSDK is a version whose stdio servers tell only their newest listen of a change, and forget
// all listens when one ends. The newest version keeps them all.
const oneListenGoSDK = "v1.8.0"

func TestEveryListenHearsAGoSDKServer(t *testing.T) {
	t.Parallel()
	for _, version := range []string{oneListenGoSDK, newestGoSDK} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			server := kit.Serve(t, "--", goProgram(t, goEverythingServer+"@"+version))
			var clients []*kit.Client
			var listens []*kit.Call
			for range 3 {
				c := server.Dial(kit.Modern)
				clients = append(clients, c)
				listens = append(listens, c.Listen(`{"toolsListChanged":true,"resourceSubscriptions":["test://watched-resource"]}`))
			}
			kit.Succeeded(t, clients[0].Tool("test_trigger_tool_change", "{}"))
			for _, c := range clients {
				c.Await(1, kit.ToolsChanged)
			}

			listens[2].Cancel()
			// The server updates that resource every few seconds. The first update may be older than the cancellation.
			clients[0].Await(len(clients[0].Seen(kit.Updated))+2, kit.Updated)
		})
	}
}
