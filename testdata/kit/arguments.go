package kit

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// NoArgumentHolds fails the test if ps would show secret among the arguments of any process. It reads /proc.
func NoArgumentHolds(t testing.TB, secret string) {
	t.Helper()
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	if len(files) == 0 {
		t.Fatal("found no process in /proc")
	}
	for _, file := range files {
		arguments, _ := os.ReadFile(file) // A process that is gone reads as empty.
		if strings.Contains(string(arguments), secret) {
			t.Errorf("the list of processes shows the key: %q", arguments)
		}
	}
}
