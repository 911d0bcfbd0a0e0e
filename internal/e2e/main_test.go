// Package e2e tests the mcp-bridge binary from outside, with real processes and sockets.
// Package kit, in testdata, starts them; begin with its comment.
//
// The soak and the long memory tests run only if MCP_BRIDGE_TEST_FULL is set. With "short" they
// run at a small size. With 1 they, and the chaos and scaling tests, run at their full size.
// MCP_BRIDGE_TEST_SEED chooses another run of the chaos test, and of the property test of lost state.
package e2e

import (
	"flag"
	"os"
	"testing"

	"mcp-bridge/testdata/kit"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them fit than there are cores. The command line still wins.
	parallel := "32"
	if kit.Race() || os.Getenv("MCP_BRIDGE_TEST_FULL") != "" { // both take much more of the processor
		parallel = "16"
	}
	if err := flag.Set("test.parallel", parallel); err != nil {
		panic(err)
	}
	kit.Main(m)
}
