package cli

import (
	"context"
	"os"
	"slices"

	"mcp-bridge/bridge/child"
	"mcp-bridge/bridge/keep"
	"mcp-bridge/internal/cli/watch"
)

// watch prepares --watch.
func (m *middle) watch(paths []string) (err error) {
	m.watcher, err = watch.New(watch.Config{Paths: paths, Own: m.ownFiles(), Log: m.log})
	if err != nil {
		return err
	}
	m.code = keep.NewCode(m.watcher)
	m.code.OnChange(m.guards.Forget)
	return nil
}

// ownFiles returns the files that the bridge writes, which are no part of a server's code.
func (o *middleOptions) ownFiles() []string {
	own := []string{os.Stderr.Name(), os.Stdout.Name(), o.logging.file, o.traceFile, o.guardConfig.AuditFile, o.guardConfig.PinFile}
	return slices.DeleteFunc(own, func(path string) bool { return path == "" })
}

// startWatching runs the Watcher until m is closed. script is that of --build, or "". It gets the
// directory and the environment that launch gives to a server.
func (m *middle) startWatching(abort context.Context, script string, launch *launchOptions, servers ...child.Command) {
	var build watch.Build
	if script != "" {
		command := launch.command(nil)
		command.Stderr, command.Log, command.Abort = stderr, m.log, abort
		build = func(ctx context.Context) error { return command.RunScript(ctx, script) }
	}
	_ = m.watching.Go(func() { m.watcher.Run(m.watching, build, servers) }) // Go fails only once m is closed
}
