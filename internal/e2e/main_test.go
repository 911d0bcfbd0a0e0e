// Package e2e tests the mcp-bridge binary from outside, with real processes and sockets.
// Package kit, in testdata, starts them; begin with its comment.
//
// MCP_BRIDGE_TEST_FULL=1 runs the chaos, soak and scaling tests at their full size, and
// MCP_BRIDGE_TEST_SEED chooses another chaos run.
package e2e

import (
	"flag"
	"testing"

	"mcp-bridge/testdata/kit"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more of them fit than there are cores. The command line still wins.
	if err := flag.Set("test.parallel", "16"); err != nil {
		panic(err)
	}
	kit.Main(m)
}
