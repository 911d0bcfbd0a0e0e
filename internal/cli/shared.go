package cli

import (
	"context"
	"io"
	"math"
	"os"
	"path/filepath"

	"mcp-bridge/bridge"
	"mcp-bridge/bridge/era"
	"mcp-bridge/bridge/stdio"
	"mcp-bridge/internal/cli/logqueue"
	"mcp-bridge/internal/cli/shared"
)

// runShared is connect --shared. A copy and its background run this same command line.
func (o *connectOptions) runShared(stop, abort context.Context) error {
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	entry := shared.Entry{Version: currentVersion(), Dir: dir, Args: os.Args[1:], Env: o.target.launch.inherited(), Given: o.target.launch.givenNames()}
	socket, done, err := shared.Role(entry)
	switch {
	case done: // we were only the go-between that starts the background
		return err
	case socket == "":
		return o.runCopy(stop, entry)
	}
	background, err := shared.Listen(entry, socket)
	if background == nil || err != nil {
		return err
	}
	defer background.Close()
	return o.runBackground(stop, abort, background)
}

// runCopy leaves guards, timeouts, translation, the trace and the watch to the background, so that
// each happens once. Its own router only reconnects, and tells the client of lost state.
func (o *connectOptions) runCopy(stop context.Context, entry shared.Entry) error {
	home, err := stateHome()
	if err != nil {
		return err
	}
	folder, err := filepath.Abs(filepath.Join(home, "shared"))
	if err != nil {
		return err
	}
	log, err := o.middle.logging.open()
	if err != nil {
		return err
	}
	way := shared.NewCopy(entry, folder, stderr, log)
	defer way.Close()
	router := era.New(era.Options{Dial: way.Dial, Log: log, OneClient: true, NoTranslate: true, KeepsState: true})
	defer router.Close()
	return serveStdio(stop, o.newClient(router.Server(), bridge.NewLoad(o.middle.maxMessage), log))
}

func (o *connectOptions) runBackground(stop, abort context.Context, background *shared.Background) error {
	stderr = logqueue.New(background)
	queues = append(queues, stderr)
	o.target.command.Stderr, o.target.command.Stray, o.target.command.QuoteStderr = stderr, stderr, true
	o.process.maxRequest = math.MaxInt / 2 // each copy has applied the limit
	return o.offer(abort, func(newClient func() *stdio.Client) error {
		return background.Serve(stop, func(ctx context.Context, in io.Reader, out io.Writer) {
			_ = newClient().Serve(era.WithOwnMemory(ctx), in, out) // it fails if the copy was killed
		})
	})
}
