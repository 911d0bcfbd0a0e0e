package main

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"mcp-bridge/testdata/bench/wire"
)

const (
	staticToken = "bench-token-0123456789abcdef"
	// patience bounds a start, or a case beyond its own duration.
	patience = 30 * time.Second
)

// A running row is a bridge that has given its first answer, and the server behind it.
type running struct {
	*row
	bench     *bench
	vars      map[string]string
	process   *exec.Cmd
	target    *httpTarget // when it serves
	pipe      *pipe       // when it connects
	startTime time.Duration
	cleanups  []func()
}

// start runs the row's bridge, and times it from then to the result of a first call.
func (b *bench) start(row *row) (*running, error) {
	r := &running{row: row, bench: b, vars: map[string]string{"SERVER": b.program("echo"), "ISSUER": b.issuer.URL}}
	if err := r.launch(); err != nil {
		err = r.explain(err)
		r.stop()
		return nil, err
	}
	return r, nil
}

func (r *running) launch() error {
	dir, err := os.MkdirTemp(r.bench.work, "row")
	if err != nil {
		return err
	}
	r.vars["DIR"] = dir
	r.cleanups = append(r.cleanups, func() { os.RemoveAll(dir) })
	prepare := r.prepareToServe
	if r.direction == "connect" {
		prepare = r.startRemote
	}
	if err := prepare(); err != nil {
		return err
	}
	if err := r.prepareProcess(); err != nil {
		return err
	}
	began := time.Now()
	if err := r.spawn(r.process); err != nil {
		return err
	}
	err = r.within(patience, func() error { return r.firstAnswer(began) })
	r.startTime = time.Since(began)
	return err
}

func (r *running) serverFlags() (flags []string) {
	if r.modernServer {
		flags = append(flags, "-modern")
	}
	if r.bench.wide {
		flags = append(flags, "-tools", strconv.Itoa(wideToolCount))
	}
	return flags
}

func (r *running) prepareToServe() error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	address, token := listener.Addr().String(), staticToken
	_, r.vars["PORT"], _ = strings.Cut(address, ":")
	if r.jwt {
		token, err = r.bench.issuer.token("http://" + address + r.path)
	}
	r.target = &httpTarget{address: address, path: r.path, modern: r.modernClient, header: "Authorization: Bearer " + token + "\r\n"}
	return errors.Join(err, listener.Close())
}

func (r *running) startRemote() error {
	if r.remote == tlsRemote || r.remote == http2Remote {
		server := httptest.NewUnstartedServer(&wire.Server{})
		server.EnableHTTP2 = r.remote == http2Remote
		server.StartTLS()
		r.cleanups = append(r.cleanups, server.Close)
		r.vars["URL"] = server.URL + "/mcp"
		return os.WriteFile(r.file("ca.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600)
	}
	echo := exec.Command(r.vars["SERVER"], append(r.serverFlags(), "-http")...)
	if r.remote == signInRemote {
		echo.Args = append(echo.Args, "-issuer", r.vars["ISSUER"])
	}
	stdout, err := echo.StdoutPipe()
	if err != nil {
		return err
	}
	if err := r.spawn(echo); err != nil {
		return err
	}
	url, err := bufio.NewReader(stdout).ReadString('\n')
	r.vars["URL"] = strings.TrimSpace(url)
	return err
}

func (r *running) file(name string) string { return filepath.Join(r.vars["DIR"], name) }

// command fills in the row's variables, which the process also gets in its environment.
func (r *running) command(argv ...string) *exec.Cmd {
	cmd := exec.Command(argv[0])
	for _, word := range argv[1:] {
		cmd.Args = append(cmd.Args, os.Expand(word, func(name string) string { return r.vars[name] }))
		if word == "$SERVER" {
			cmd.Args = append(cmd.Args, r.serverFlags()...)
		}
	}
	cmd.Env = append(os.Environ(), "HOME="+r.vars["DIR"], "MCP_BRIDGE_HOME="+r.vars["DIR"], "BROWSER=true")
	if r.direction == "serve" && !r.jwt && !slices.Contains(argv, "--no-auth") {
		cmd.Env = append(cmd.Env, "MCP_BRIDGE_TOKEN="+staticToken)
	}
	for name, value := range r.vars {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}

func (r *running) prepareProcess() error {
	r.process = r.command(r.argv...)
	log, err := os.Create(r.file("stderr"))
	if err != nil {
		return err
	}
	r.cleanups = append(r.cleanups, func() { log.Close() })
	r.process.Stderr = log
	stdin, err := r.process.StdinPipe() // Some serving bridges exit when their stdin ends.
	if err != nil || r.direction == "serve" {
		return err
	}
	stdout, err := r.process.StdoutPipe()
	if err == nil {
		r.pipe = newPipe(stdin, stdout)
	}
	return err
}

// spawn starts a process in a group of its own, which stop kills.
func (r *running) spawn(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return err
	}
	r.cleanups = append(r.cleanups, func() {
		killGroup(cmd)
		_ = cmd.Wait() // It reports the kill.
	})
	return nil
}

func killGroup(cmd *exec.Cmd) {
	_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // It fails only if the group is gone.
}

func (r *running) stop() {
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
}

// within kills a bridge that holds work up for too long, which ends the work with an error.
func (r *running) within(limit time.Duration, work func() error) error {
	watchdog := time.AfterFunc(limit, func() { killGroup(r.process) })
	err := work()
	if !watchdog.Stop() {
		return fmt.Errorf("no end after %v", limit)
	}
	return err
}

// explain adds the end of the bridge's stderr.
func (r *running) explain(err error) error {
	log, _ := os.ReadFile(r.file("stderr"))
	return fmt.Errorf("%w; stderr ends %q", err, log[max(0, len(log)-300):])
}

// firstAnswer tries again while a serving bridge is not listening, or not yet routing.
func (r *running) firstAnswer(began time.Time) error {
	for {
		c := r.newCaller()
		err := c.open()
		if err == nil {
			_, err = c.call("small")
			c.close()
			return err
		}
		c.close()
		if r.pipe != nil || time.Since(began) > patience/3 {
			return err
		}
		// Go's own timers would round so short a pause up to a millisecond.
		pause := unix.NsecToTimespec(int64(100*time.Microsecond + time.Since(began)/100))
		_ = unix.Nanosleep(&pause, nil)
	}
}

func (r *running) newCaller() *caller {
	return &caller{row: r.row, link: r.newLink(), side: r.newLink()}
}

func (r *running) newLink() link {
	if r.pipe != nil {
		return &pipeLink{pipe: r.pipe, done: make(chan struct{}, 1)}
	}
	return &httpLink{httpTarget: r.target}
}

// cpu returns the time that the bridge's own process has run, without its children.
func (r *running) cpu() (time.Duration, error) {
	var spent unix.Timespec
	clock := int32(^r.process.Process.Pid<<3 | 2) // What clock_getcpuclockid(3) gives.
	err := unix.ClockGettime(clock, &spent)
	return time.Duration(spent.Nano()), err
}

// memory returns a line of /proc/PID/status, in MB: VmRSS is resident now, and VmHWM at most.
func (r *running) memory(key string) (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", r.process.Process.Pid))
	_, rest, _ := bytes.Cut(status, []byte(key+":"))
	var kibibytes float64
	_, scanErr := fmt.Sscan(string(rest), &kibibytes)
	return kibibytes * 1024 / 1e6, cmp.Or(err, scanErr)
}
