package kit

import (
	"cmp"
	"os"
	"strconv"
	"testing"
)

// Seed returns the seed for a test's random choices: MCP_BRIDGE_TEST_SEED, or else 1.
func Seed(t testing.TB) uint64 {
	t.Helper()
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("MCP_BRIDGE_TEST_SEED"), "1"), 10, 64)
	if err != nil {
		t.Fatal(err)
	}
	return seed
}
