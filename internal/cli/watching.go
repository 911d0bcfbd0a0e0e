package cli

import (
	"context"
	"os"
	"slices"

	"mcp-bridge/bridge/child"
	"mcp-bridge/internal/cli/watch"
)

// newWatcher returns the Watcher of --watch, which fires m.reloads at each change.
func (m *middle) newWatcher(paths []string) (*watch.Watcher, error) {
	own := []string{os.Stderr.Name(), os.Stdout.Name(), m.logging.file, m.traceFile, m.guardConfig.AuditFile, m.guardConfig.PinFile}
	own = slices.DeleteFunc(own, func(path string) bool { return path == "" })
	return watch.New(watch.Config{Paths: paths, Own: own, Changed: m.reloads.Fire, Log: m.log})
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
	_ = m.watching.Go(func() { m.watcher.Run(m.watching, build, servers) }) // which fails only once m is closed
}
