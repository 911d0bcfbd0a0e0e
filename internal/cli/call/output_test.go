package call

import (
	"strings"
	"testing"

	"mcp-bridge/framing"
)

func TestProgressShowsItsTotal(t *testing.T) {
	var stderr strings.Builder
	o := Output{Stderr: &stderr, Width: 80}
	o.Tell(framing.NewNotification(framing.Progress, `{"progress":2,"total":5,"message":"copying"}`))
	if got := stderr.String(); got != clearLine+"2/5 copying" {
		t.Errorf("got %q", got)
	}
}

// A server may drop a client that fails its ping.
func TestAPingIsAnsweredInSilence(t *testing.T) {
	var stderr strings.Builder
	o := Output{Stderr: &stderr}
	answer, err := o.Ask(t.Context(), framing.NewRequest(framing.Ping, "").WithID("7"))()
	if err != nil || answer.ID() != "7" || answer.Get() != "{}" || stderr.Len() > 0 {
		t.Errorf("got %v, %v and %q", answer, err, stderr.String())
	}
}
