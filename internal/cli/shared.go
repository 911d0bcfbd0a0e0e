package cli

import (
	"context"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"

	"mcp-bridge/bridge"
	"mcp-bridge/bridge/keep"
	"mcp-bridge/bridge/share"
	"mcp-bridge/bridge/stdio"
	"mcp-bridge/internal/cli/logqueue"
	"mcp-bridge/internal/cli/shared"
)

// sharedFolder holds the socket and the record of each background, under the state folder.
const sharedFolder = "shared"

// runShared is connect --shared. A copy and its background run this same command line.
func (o *connectOptions) runShared(stop, abort context.Context) error {
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	entry := shared.Entry{Version: currentVersion(), Dir: dir, Args: os.Args[1:], Env: o.target.launch.inherited(), Given: o.target.launch.givenNames()}
	entry.Paths = o.sharedPaths()
	socket, done, err := shared.Role(entry)
	switch {
	case done: // we were only the go-between that starts the background
		return err
	case socket == "":
		return o.runCopy(stop, entry)
	}
	background, err := shared.Listen(entry, socket, commandRecord(o.target.command.Args, o.target.launch.dir), stderr)
	if background == nil || err != nil {
		return err
	}
	defer background.Close()
	return o.runBackground(stop, abort, background)
}

// sharedPaths returns the Paths of [shared.Entry]: every path whose meaning depends on the working folder.
func (o *connectOptions) sharedPaths() (paths []string) {
	if o.target.launch.dir == "" {
		return nil
	}
	program, _ := o.target.command.Find() // the background reports a failure
	m := &o.middle
	named := []string{o.target.launch.dir, program, m.logging.file, m.traceFile, m.guardConfig.AuditFile, m.guardConfig.PinFile}
	for _, path := range append(named, o.process.watched...) {
		if path != "" {
			paths = append(paths, absolute(path))
		}
	}
	return paths
}

// runCopy runs connect --shared as a client's copy. It leaves guards, timeouts, translation, the trace
// and the watch to the background, so that each happens once. Its own router only reconnects, and
// tells the client of lost state.
func (o *connectOptions) runCopy(stop context.Context, entry shared.Entry) error {
	home, err := stateHome()
	if err != nil {
		return err
	}
	log, err := o.middle.logging.open()
	if err != nil {
		return err
	}
	kept := o.recordsOfCopy(entry, log) // before the copy leaves the working folder
	load := bridge.NewLoad(o.middle.maxMessage)
	way := shared.NewCopy(entry, absolute(filepath.Join(home, sharedFolder)), stderr.Waiting(), load, log)
	defer way.Close()
	if kept == nil {
		way.Stay()
	}
	keeping := keep.Options{Dial: way.Dial, Log: log, OneClient: true, Records: kept, Idle: o.sessionIdle}
	router := share.New(share.Options{Options: keeping, NoTranslate: true})
	defer router.Close()
	return serveStdio(stop, o.newClient(way.Watch(router.Server(), o.middle.timeouts.Silence), load, log))
}

func (o *connectOptions) runBackground(stop, abort context.Context, background *shared.Background) error {
	stderr = logqueue.New(background)
	queues = slices.Insert(queues, 0, stderr) // flushed first, since it may write to the old queue
	o.target.command.Stderr, o.target.command.Stray, o.target.command.QuoteStderr = background, stderr, true
	o.process.maxRequest = math.MaxInt / 2 // each copy has applied the limit
	return o.offer(abort, func(newClient func() *stdio.Client) error {
		return background.Serve(stop, func(ctx context.Context, in io.Reader, out io.Writer) {
			ctx, leave := share.WithWindow(ctx)
			defer leave()
			client := newClient()
			client.Server = shared.WithRestartHint(client.Server)
			client.Load, client.SharesServer = bridge.NewLoad(o.middle.maxMessage), true // so a window that lags holds up no other
			_ = client.Serve(keep.WithClient(ctx, new(keep.Client)), in, out)            // it fails if the copy was killed
		})
	})
}
