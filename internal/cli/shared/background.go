package shared

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"mcp-bridge/internal/cli/logqueue"
	"mcp-bridge/internal/cli/running"
)

// linger is how long a background runs after its last copy, so that a window that is reopened finds the server running.
const linger = 10 * time.Second

// A Background is the bridge that copies join. It must be closed, once its server has ended.
type Background struct {
	door      *door
	variables digests
	ownStderr *logqueue.Queue // our own stderr, which the copy that started us reads

	mu    sync.Mutex
	users int                      // open connections, other than those that only ask for a summary
	idle  *time.Timer              // runs while there are none
	feeds map[*logqueue.Queue]bool // to the stderr of each window
}

// Listen makes this process the background. It returns nil if another process is that already. It
// briefly changes the working folder, so nothing else may be running.
func Listen(entry Entry, socket string, record running.Record, stderr *logqueue.Queue) (*Background, error) {
	door, err := openDoor(socket, record)
	if errors.Is(err, running.ErrClaimed) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	b := &Background{door: door, variables: digestsOf(entry.environment()), ownStderr: stderr, feeds: map[*logqueue.Queue]bool{}}
	return b, os.Chdir(entry.Dir)
}

// Close frees the socket for a successor.
func (b *Background) Close() { b.door.close() }

// Write passes lines to the stderr of each window, or to our own while there is none. It waits for
// windows that are reading, as a server's own stderr would.
func (b *Background) Write(lines []byte) (int, error) {
	b.mu.Lock()
	feeds := slices.Collect(maps.Keys(b.feeds))
	b.mu.Unlock()
	if len(feeds) == 0 {
		feeds = append(feeds, b.ownStderr)
	}
	for _, feed := range feeds {
		_, _ = feed.Waiting().Write(lines) // it never fails
	}
	return len(lines), nil
}

// A Talk holds one conversation with a copy.
type Talk func(ctx context.Context, in io.Reader, out io.Writer)

// Serve gives each conversation to talk, until ctx ends or there has been no copy for a while.
func (b *Background) Serve(ctx context.Context, talk Talk) error {
	var connections sync.WaitGroup
	defer connections.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	b.idle = time.AfterFunc(linger, stop)
	for {
		conn, err := b.door.accept(ctx, func() bool { return b.summary().Windows > 0 })
		if ctx.Err() != nil && err != nil {
			return nil
		} else if err != nil {
			return err
		}
		connections.Go(func() { b.serveConnection(ctx, conn, talk) })
	}
}

func (b *Background) serveConnection(ctx context.Context, conn net.Conn, talk Talk) {
	defer conn.Close()
	unwatch := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer unwatch()
	in := bufio.NewReader(conn)
	first, err := in.Peek(1)
	if err != nil {
		return
	}
	if first[0] == asksToLook {
		_ = json.NewEncoder(conn).Encode(b.summary()) // whoever asked may have given up
		return
	}
	b.addUsers(1)
	defer b.addUsers(-1)
	if first[0] == asksToJoin {
		b.feed(in, conn)
		return
	}
	unwatch() // talk ends with ctx by itself, after a grace for open calls
	talk(ctx, in, conn)
}

func (b *Background) addUsers(change int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.users += change
	b.idle.Stop()
	if b.users == 0 {
		b.idle.Reset(linger)
	}
}

func (b *Background) summary() summary {
	b.mu.Lock()
	defer b.mu.Unlock()
	return summary{Windows: len(b.feeds), Variables: b.variables}
}

// feed greets a copy, and passes on our stderr until the copy has left.
func (b *Background) feed(in io.Reader, out io.Writer) {
	queue := logqueue.New(out)
	b.mu.Lock()
	_, _ = io.WriteString(queue, greeting) // it never fails
	b.feeds[queue] = true
	b.mu.Unlock()
	_, _ = io.Copy(io.Discard, in)
	b.mu.Lock()
	delete(b.feeds, queue)
	b.mu.Unlock()
	queue.Flush()
}
