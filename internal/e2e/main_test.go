// Package e2e tests the mcp-bridge binary from outside, with real processes and sockets.
// Package kit, in testdata, starts them; begin with its comment.
package e2e

import (
	"testing"

	"mcp-bridge/testdata/kit"
)

func TestMain(m *testing.M) { kit.Main(m) }
