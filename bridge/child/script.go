package child

import (
	"context"
	"errors"
	"strings"

	"mcp-bridge/internal/shell"
	"mcp-bridge/internal/wait"
)

// RunScript runs a shell's command line to its end, in the server's directory and environment. Both
// of its streams go to Stderr, and the error of a script that fails quotes their last lines.
// Its whole tree is stopped when the shell exits or ctx ends.
func (c Command) RunScript(ctx context.Context, script string) error {
	output := &tail{next: c.Stderr}
	cmd := shell.Command(context.Background(), script) // ctx has to stop more than the shell
	cmd.Env, cmd.Dir = append([]string{}, c.Env...), c.Dir
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = output, output, exitLag/2 // a descendant may hold the pipe
	tree, err := startTree(cmd, c)
	if err != nil {
		return err
	}
	defer tree.release()
	unwatchAbort := context.AfterFunc(c.Abort, tree.kill)
	defer unwatchAbort()

	p := &Process{command: c, tree: tree, exited: make(chan struct{})}
	go func() {
		defer close(p.exited)
		wait.Blocking(func() { _ = cmd.Wait() }) // ProcessState has the outcome
	}()
	interruption := wait.For(ctx, p.exited)
	tree.terminate()
	if !p.treeEnds() {
		tree.kill()
	}
	<-p.exited

	if interruption != nil || cmd.ProcessState.Success() {
		return interruption
	}
	return errors.New(strings.TrimSpace(cmd.ProcessState.String() + "\n" + output.String()))
}
