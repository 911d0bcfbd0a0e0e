package child

import (
	"strings"
	"testing"
)

func TestAQuotedCommandLineIsNotRepeated(t *testing.T) {
	for _, line := range []string{"no-such-server --token hunter2", "./no-such-server --token hunter2"} {
		_, err := Command{Args: []string{line}}.Find()
		if err == nil || strings.Contains(err.Error(), "hunter2") || !strings.Contains(err.Error(), "separate words") {
			t.Errorf("%s: got %v", line, err)
		}
	}
}
