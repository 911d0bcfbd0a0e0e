// Command echo is the stdio server behind each bridge in the benchmark. With no flags it is a
// legacy server.
package main

import (
	"bufio"
	"flag"
	"log"
	"os"

	"mcp-bridge/testdata/bench/wire"
)

func main() {
	var server wire.Server
	flag.BoolVar(&server.Modern, "modern", false, "speak only the modern revision")
	flag.IntVar(&server.ToolCount, "tools", 0, "pad the list of tools to this length")
	flag.Parse()
	pipes := stdio{bufio.NewWriterSize(os.Stdout, 64<<10)}
	if err := new(wire.Splitter).Each(pipes, func(message []byte) { server.Handle(message, pipes) }); err != nil {
		log.Fatal(err)
	}
}

// stdio gathers what is written until it is time to read again.
type stdio struct{ out *bufio.Writer }

func (s stdio) Read(p []byte) (int, error) {
	if err := s.out.Flush(); err != nil {
		return 0, err
	}
	return os.Stdin.Read(p)
}

func (s stdio) Respond(_ int, parts ...[]byte) { s.Send(parts...) }

func (s stdio) Send(parts ...[]byte) {
	if len(parts) == 0 {
		return
	}
	for _, part := range parts {
		_, _ = s.out.Write(part) // Flush reports the error.
	}
	_ = s.out.WriteByte('\n')
}
