package watch

import (
	"os"
	"path/filepath"
	"strings"
)

// dropBytecode removes what Python has cached of a source file. Python takes that for current if the
// source has the same size and the same time in whole seconds, so it would miss a quick second save.
func dropBytecode(source string) {
	module, isPython := strings.CutSuffix(filepath.Base(source), ".py")
	if !isPython {
		return
	}
	cache := filepath.Join(filepath.Dir(source), "__pycache__")
	entries, _ := os.ReadDir(cache)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), module+".") && strings.HasSuffix(entry.Name(), ".pyc") {
			_ = os.Remove(filepath.Join(cache, entry.Name())) // if we may not, Python could not have written it
		}
	}
}
