package watch

import (
	"os"
	"path/filepath"
	"strings"
)

// dropBytecode removes Python's cached bytecode for a source file. Python trusts the cache if the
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
			_ = os.Remove(filepath.Join(cache, entry.Name())) // if we may not remove it, Python could not have written it either
		}
	}
}
