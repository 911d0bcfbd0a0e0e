package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"mcp-bridge/testdata/kit"
)

// When files keep changing, the restart is put off. It then comes with no call open, but it is still the tool's doing.
func TestReloadThatWasPutOffIsStillALoss(t *testing.T) {
	waitsLong(t)
	kit.NeedLinux(t)
	p := startProject(t, legacyConnect)
	for n := 0; !strings.Contains(p.stderr(), "the restart waits"); n++ {
		if n == 40 {
			t.Fatal("no restart was put off")
		}
		p.Tool("export", `{"file":`+kit.Quote(filepath.Join(p.dir, fmt.Sprint(n, ".csv")))+`}`) // Every other call is told of a loss.
	}
	kit.Equal(t, "selected", p.Tool("remember", useStaging).Text(), "staging")
	kit.AwaitEnd(t, p.ServerPID())
	wantRefused(t, p.journal, p.Tool("remember", dropTable))
}
