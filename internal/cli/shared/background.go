package shared

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"mcp-bridge/internal/cli/logqueue"
)

const (
	linger     = 10 * time.Second // after the last copy, so that a window that is reopened finds the server running
	lockSuffix = ".lock"
)

// A Background is the bridge that copies join. It must be closed, once its server has ended.
type Background struct {
	socket   string
	greeting digests
	lock     *flock.Flock // keeps a successor from starting while our server holds a port or a file
	listener *net.UnixListener

	mu          sync.Mutex
	connections int
	idle        *time.Timer              // runs while there are none
	feeds       map[*logqueue.Queue]bool // to the copies' stderr
}

// Listen returns nil if another process is the background already. It leaves the working folder
// for a moment, so nothing else may be running.
func Listen(entry Entry, socket string) (*Background, error) {
	b := &Background{socket: socket, greeting: digestsOf(entry.environment()), lock: flock.New(socket + lockSuffix), feeds: map[*logqueue.Queue]bool{}}
	locked, err := b.lock.TryLock()
	if !locked || !b.lockIsCurrent() {
		return nil, err
	}
	_ = os.Remove(socket) // of a background that was killed; a failure shows below
	if err := os.Chdir(filepath.Dir(socket)); err != nil {
		return nil, err
	}
	b.listener, err = net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: filepath.Base(socket)})
	if err != nil {
		return nil, err
	}
	b.listener.SetUnlinkOnClose(false) // which would use the bare name
	return b, os.Chdir(entry.Dir)
}

// lockIsCurrent is false if the last holder removed the file after we had opened it.
func (b *Background) lockIsCurrent() bool {
	held, _ := b.lock.Stat()
	current, _ := os.Stat(b.lock.Path())
	return os.SameFile(held, current)
}

// Close makes room for a successor. What cannot be removed does no harm.
func (b *Background) Close() {
	_, _ = b.listener.Close(), os.Remove(b.socket)
	err := os.Remove(b.lock.Path())
	_ = b.lock.Close()
	if err != nil { // Windows removes no open file, and so not a successor's either
		_ = os.Remove(b.lock.Path())
	}
}

// Write passes lines to the stderr of each copy. Until one has joined, they go to our own, which
// the copy that started us reads.
func (b *Background) Write(lines []byte) (int, error) {
	b.mu.Lock()
	for feed := range b.feeds {
		_, _ = feed.Write(lines) // it neither blocks nor fails
	}
	heard := len(b.feeds) > 0
	b.mu.Unlock()
	if heard {
		return len(lines), nil
	}
	return os.Stderr.Write(lines)
}

// Serve gives each conversation to talk, until ctx ends or there has been no copy for a while.
func (b *Background) Serve(ctx context.Context, talk func(ctx context.Context, in io.Reader, out io.Writer)) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	context.AfterFunc(ctx, func() { _ = b.listener.Close() })
	b.idle = time.AfterFunc(linger, stop)
	for {
		conn, err := b.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return nil
		} else if err != nil {
			return err
		}
		b.count(1)
		running.Go(func() {
			defer b.count(-1)
			defer conn.Close()
			in := bufio.NewReader(conn)
			unwatch := context.AfterFunc(ctx, func() { _ = conn.Close() })
			defer unwatch()
			if first, _ := in.Peek(1); string(first) == "\n" {
				b.feed(in, conn)
				return
			}
			unwatch() // talk gives open calls their time
			talk(ctx, in, conn)
		})
	}
}

func (b *Background) count(change int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.connections += change
	b.idle.Stop()
	if b.connections == 0 {
		b.idle.Reset(linger)
	}
}

// feed greets a copy, and passes on our stderr until the copy has gone.
func (b *Background) feed(in io.Reader, out io.Writer) {
	queue := logqueue.New(out)
	b.mu.Lock()
	_ = json.NewEncoder(queue).Encode(b.greeting) // neither the value nor the writer can fail
	b.feeds[queue] = true
	b.mu.Unlock()
	_, _ = io.Copy(io.Discard, in)
	b.mu.Lock()
	delete(b.feeds, queue)
	b.mu.Unlock()
}
