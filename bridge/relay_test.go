package bridge

import (
	"fmt"
	"testing"

	"mcp-bridge/framing"
)

func TestRelayKeepsWhatAServerSaysBeforeItsClientComes(t *testing.T) {
	var relay Relay
	relay.Tell(framing.NewNotification("first", ""))
	relay.Tell(framing.NewNotification("second", ""))
	_, err := relay.Ask(t.Context(), framing.NewRequest(framing.ListRoots, ""))()
	want(t, "an early question's code", framing.CodeOf(err), framing.CodeMethodNotFound)

	client := new(recorder)
	relay.Attach(client)
	relay.Tell(framing.NewNotification("third", ""))
	want(t, "told", fmt.Sprint(methods(client.told)), "[first second third]")
}
