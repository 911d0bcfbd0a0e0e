//go:build unix

package shell

import (
	"context"
	"os/exec"
)

// Command returns a command that runs script in /bin/sh.
func Command(ctx context.Context, script string) *exec.Cmd {
	return exec.CommandContext(ctx, "/bin/sh", "-c", script)
}
