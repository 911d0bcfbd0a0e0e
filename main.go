// Command mcp-bridge joins the two transports of the Model Context Protocol.
package main

import (
	"os"

	"mcp-bridge/internal/cli"
	"mcp-bridge/internal/cli/signals"
)

func main() {
	stop, abort := signals.Watch()
	os.Exit(cli.Run(stop, abort, os.Args))
}
