package kit

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// leakReport starts what goleak prints.
const leakReport = "found unexpected goroutines"

// leakCheck is a file for package main. A read of a terminal and a write to a full stderr cannot be
// interrupted, and net/http keeps two goroutines for each idle connection, so those may remain.
const leakCheck = `package main

import (
	"context"
	"fmt"
	"os"

	"go.uber.org/goleak"
)

func checked(run func(_, _ context.Context, _ []string) int, stop, abort context.Context, args []string) int {
	before := goleak.IgnoreCurrent()
	status := run(stop, abort, args)
	if err := goleak.Find(before,
		goleak.IgnoreAnyFunction("mcp-bridge/bridge/stdio.blockingStdin.Read"),
		goleak.IgnoreAnyFunction("mcp-bridge/internal/cli/logqueue.(*Queue).drain"),
		goleak.IgnoreAnyFunction("net/http.(*persistConn).readLoop"),
		goleak.IgnoreAnyFunction("net/http.(*persistConn).writeLoop"),
		goleak.IgnoreAnyFunction("net/http.(*http2ClientConn).readLoop"),
	); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	return status
}
`

// leakOverlay returns a file for "go build -overlay" that makes the binary run goleak before it
// exits. That way the tests can see inside the process, and the product does not carry the check.
var leakOverlay = sync.OnceValues(func() (string, error) {
	source, err := os.ReadFile(filepath.Join(Root(), "main.go"))
	before, after, found := strings.Cut(string(source), "cli.Run(")
	if !found {
		return "", errors.Join(errors.New("main.go has no call of cli.Run to wrap"), err)
	}
	replace := map[string]string{}
	for name, text := range map[string]string{"main.go": before + "checked(cli.Run, " + after, "leakcheck.go": leakCheck} {
		path := filepath.Join(binDir, name)
		replace[filepath.Join(Root(), name)] = path
		err = errors.Join(err, os.WriteFile(path, []byte(text), 0o600))
	}
	overlay := filepath.Join(binDir, "overlay.json")
	text, _ := json.Marshal(map[string]any{"Replace": replace})
	return overlay, errors.Join(err, os.WriteFile(overlay, text, 0o600))
})
