package main

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

const staticToken = "bench-token-0123456789abcdef"

// A home is one user's empty home folder, and every process that is started in it.
type home struct {
	*row
	bench *bench
	dir   string
	vars  map[string]string
	log   *os.File // the stderr of all its processes

	cleanups []func()
}

// inHome runs work in a new home, and then ends all that it has started.
func (b *bench) inHome(row *row, work func(*home) error) error {
	h, err := b.newHome(row)
	if err != nil {
		return err
	}
	defer h.close()
	return h.explain(work(h))
}

func (b *bench) newHome(row *row) (*home, error) {
	dir, err := os.MkdirTemp(b.work, "")
	if err != nil {
		return nil, err
	}
	vars := map[string]string{"DIR": dir, "SERVER": b.program("echo"), "ISSUER": b.issuer.URL, "TREE": b.program("tree")}
	h := &home{row: row, bench: b, dir: dir, vars: vars}
	h.log, err = os.OpenFile(h.file("stderr"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	return h, err
}

func (h *home) file(name string) string { return filepath.Join(h.dir, name) }

func (h *home) atClose(cleanup func()) { h.cleanups = append(h.cleanups, cleanup) }

// command fills in the variables of argv, which the process also gets in its environment.
// The word $SERVER stands for all the words of server.
func (h *home) command(argv, server []string) *exec.Cmd {
	var words []string
	for _, word := range argv {
		if word == "$SERVER" {
			words = append(words, server...)
		} else {
			words = append(words, os.Expand(word, func(name string) string { return h.vars[name] }))
		}
	}
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Dir = h.dir
	cmd.Env = append(cmd.Environ(), "BROWSER=true", "DO_NOT_TRACK=1", "npm_config_offline=true", "npm_config_update_notifier=false")
	cmd.Env = append(cmd.Env, trustVariables(h.bench.program(rootsFile))...)
	for _, name := range []string{"HOME", "TMPDIR", "XDG_CACHE_HOME", "MCP_BRIDGE_HOME"} {
		cmd.Env = append(cmd.Env, name+"="+h.dir)
	}
	if h.direction == serving && !h.jwt && !slices.Contains(argv, "--no-auth") {
		cmd.Env = append(cmd.Env, "MCP_BRIDGE_TOKEN="+staticToken)
	}
	for _, name := range slices.Sorted(maps.Keys(h.vars)) {
		cmd.Env = append(cmd.Env, name+"="+h.vars[name])
	}
	return cmd
}

// A process is a copy of the row's bridge.
type process struct {
	stdin  io.WriteCloser
	stdout io.Reader
	ended  chan struct{}
}

// spawn starts a copy of the row's bridge.
func (h *home) spawn(server []string) (*process, error) {
	cmd := h.command(h.argv, server)
	cmd.Stderr, cmd.SysProcAttr = h.log, &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &process{stdin: stdin, stdout: stdout, ended: make(chan struct{})}
	go func() {
		defer close(p.ended)
		_ = cmd.Wait() // An early end shows as a closed stdout.
	}()
	return p, nil
}

// quit ends a bridge as a client does, so that it can save what it keeps.
func (p *process) quit() error {
	err := p.stdin.Close()
	<-p.ended
	return err
}

// processes returns all that run in this home, parents first. A daemon has left its parent, but
// it is our child then, and it still has this home in its environment.
func (h *home) processes() []int {
	children := readProcessTree()
	all := slices.DeleteFunc(children[os.Getpid()], func(pid int) bool {
		environment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid)) // It is empty if the process has gone.
		return !bytes.Contains(environment, []byte("HOME="+h.dir+"\x00"))
	})
	for i := 0; i < len(all); i++ {
		all = append(all, children[all[i]]...)
	}
	return all
}

func (h *home) kill() {
	for left := h.processes(); len(left) > 0; left = h.processes() {
		for _, pid := range left {
			_ = syscall.Kill(pid, syscall.SIGKILL) // It fails only if the process is gone.
		}
	}
}

func (h *home) close() {
	h.kill()
	for _, cleanup := range slices.Backward(h.cleanups) {
		cleanup()
	}
	h.log.Close()
	os.RemoveAll(h.dir)
}

// within kills a bridge that holds work up for too long, which ends the work with an error.
func (h *home) within(limit time.Duration, work func() error) error {
	watchdog := time.AfterFunc(limit, h.kill)
	err := work()
	if !watchdog.Stop() {
		return fmt.Errorf("no end after %v", limit)
	}
	return err
}

// explain adds the end of the bridge's stderr to an error.
func (h *home) explain(err error) error {
	if err == nil {
		return nil
	}
	log, _ := os.ReadFile(h.log.Name())
	return fmt.Errorf("%w; stderr ends %q", err, log[max(0, len(log)-300):])
}
