package cli

import (
	"io"
	"slices"
	"testing"
)

// A sign-in is kept out of the trace, so login and logout would take the flag and write nothing.
func TestOnlyCommandsThatWriteATraceOfferIt(t *testing.T) {
	var got []string
	for _, cmd := range commands() {
		if _, err := parse([]string{cmd.Name, "--trace", "file"}, environment{}, io.Discard); err == nil {
			got = append(got, cmd.Name)
		}
	}
	if want := []string{"serve", "connect", "call"}; !slices.Equal(got, want) {
		t.Errorf("--trace is a flag of %v, want %v", got, want)
	}
}
