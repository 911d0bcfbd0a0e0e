package shared

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"math"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sync/singleflight"

	"mcp-bridge/bridge"
	"mcp-bridge/bridge/stdio"
	"mcp-bridge/framing"
	"mcp-bridge/internal/wait"
)

const (
	joinWithin   = time.Minute // which covers the end of an earlier background, and of its server
	greetWithin  = 5 * time.Second
	retryAfter   = 10 * time.Millisecond
	maxLastWords = 4096
)

var (
	errGone   = framing.Errorf(framing.CodeUnavailable, "the shared bridge in the background ended; the call may have run")
	errSilent = framing.Failf("the shared bridge in the background does not answer").WithHint("end that mcp-bridge process, and a new one will start")
)

// A Copy is one client's way to the background. It changes the working folder, and must be closed.
type Copy struct {
	entry  Entry
	folder string    // of the sockets
	socket string    // its name there
	stderr io.Writer // gets the background's, and so the server's
	log    *slog.Logger

	life    context.Context
	end     context.CancelCauseFunc
	joining singleflight.Group
	running sync.WaitGroup
	left    <-chan struct{} // closed when the background has ended; nil before the first; joining guards it
}

// NewCopy begins to join the entry's background. A failure shows in the first Dial.
func NewCopy(entry Entry, folder string, stderr io.Writer, log *slog.Logger) *Copy {
	c := &Copy{entry: entry, folder: folder, socket: entry.socket(), stderr: stderr, log: log}
	c.life, c.end = context.WithCancelCause(context.Background())
	c.running.Go(func() { _, _ = wait.Share(context.Background(), &c.joining, "", c.join) })
	return c
}

// Close leaves the background running, for the other copies.
func (c *Copy) Close() {
	c.end(bridge.ErrShutdown)
	_, _ = wait.Share(context.Background(), &c.joining, "", c.join) // waits for one that is under way
	c.running.Wait()
}

// Dial is a bridge.Dial: each conversation is a connection of its own.
func (c *Copy) Dial(ctx context.Context, unsolicited bridge.Caller) (bridge.Conn, error) {
	for {
		left, err := wait.Share(ctx, &c.joining, "", c.join)
		if err != nil {
			return nil, framing.Errorf(framing.CodeUnavailable, "%w", err)
		}
		conn, err := net.Dial("unix", c.socket)
		if err == nil {
			return c.converse(conn, unsolicited), nil
		}
		if !wait.ClosedWithin(left, greetWithin) {
			return nil, framing.Errorf(framing.CodeUnavailable, "%w: %w", errSilent, err)
		}
	}
}

// join makes sure that there is a background, and returns a channel that is closed when it ends.
func (c *Copy) join() (<-chan struct{}, error) {
	if c.life.Err() != nil || c.left != nil && !wait.IsClosed(c.left) {
		return c.left, context.Cause(c.life)
	}
	// Only the folder's owner can change its mode.
	if err := errors.Join(os.MkdirAll(c.folder, 0o700), os.Chmod(c.folder, 0o700), os.Chdir(c.folder)); err != nil {
		return nil, framing.Failf("--shared needs a private folder: %w", err).WithHint("set MCP_BRIDGE_HOME to a folder that you can write to")
	}
	ctx, cancel := context.WithTimeoutCause(c.life, joinWithin, errSilent)
	defer cancel()
	var lastWords <-chan string // of a background that we have started
	for {
		f, err := follow(c.socket)
		if err == nil {
			c.left = c.relay(f)
			c.running.Go(c.explainSiblings)
			return c.left, nil
		}
		if lastWords == nil && isFree(c.socket) {
			lastWords, err = c.startBackground()
			if err != nil {
				return nil, framing.Failf("start the shared bridge: %w", err)
			}
		}
		select {
		case words := <-lastWords:
			if words != "" {
				return nil, framing.Failf("the shared bridge could not start: %s", words)
			}
			lastWords = nil // another copy's came first
		case <-time.After(retryAfter):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// isFree only spares us starting backgrounds in vain: they take the lock for themselves.
func isFree(socket string) bool {
	lock := flock.New(socket + lockSuffix)
	defer lock.Close()
	locked, err := lock.TryRLock()
	return locked || err != nil // the background will report the error
}

// startBackground returns a channel that gets the start of its own stderr, once it has ended.
func (c *Copy) startBackground() (<-chan string, error) {
	output, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	if err := startDetached(c.entry, filepath.Join(c.folder, c.socket), theirs); err != nil {
		return nil, errors.Join(err, output.Close())
	}
	lastWords := make(chan string, 1)
	c.running.Go(func() {
		defer output.Close()
		defer context.AfterFunc(c.life, func() { _ = output.Close() })()
		var words strings.Builder
		_, _ = io.CopyN(io.MultiWriter(c.stderr, &words), output, maxLastWords)
		_, _ = io.Copy(c.stderr, output)
		lastWords <- strings.TrimSpace(strings.TrimPrefix(words.String(), "mcp-bridge: "))
	})
	return lastWords, nil
}

// A feed is a connection that brings a background's stderr.
type feed struct {
	net.Conn
	lines    *bufio.Reader
	greeting []byte // the digests of its variables, as JSON
}

func follow(socket string) (*feed, error) {
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return nil, err
	}
	f := &feed{Conn: conn, lines: bufio.NewReader(conn)}
	_ = conn.SetDeadline(time.Now().Add(greetWithin))
	_, _ = io.WriteString(conn, "\n") // a failure shows in the read
	f.greeting, err = f.lines.ReadBytes('\n')
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	_ = conn.SetDeadline(time.Time{})
	return f, nil
}

// relay passes on f's lines, and returns a channel that is closed at their end.
func (c *Copy) relay(f *feed) <-chan struct{} {
	left := make(chan struct{})
	c.running.Go(func() {
		defer close(left)
		defer f.Close()
		defer context.AfterFunc(c.life, func() { _ = f.Close() })()
		_, _ = f.lines.WriteTo(c.stderr)
	})
	return left
}

// explainSiblings says why this copy does not share with those that have the same command.
func (c *Copy) explainSiblings() {
	family, _, _ := strings.Cut(c.socket, "-")
	sockets, _ := filepath.Glob(family + "-*") // the pattern is valid
	for _, socket := range sockets {
		if socket == c.socket || strings.HasSuffix(socket, lockSuffix) {
			continue
		}
		if f, err := follow(socket); err == nil {
			var theirs digests
			_, _ = f.Close(), json.Unmarshal(f.greeting, &theirs) // a damaged one differs in all
			c.log.Info("another copy of this entry has a server process of its own, because their environments differ",
				"variables", strings.Join(digestsOf(c.entry.environment()).differences(theirs), ","),
				"hint", "give them the same values, or use --clean-env, with --env NAME for each variable that the server needs")
		}
	}
}

// A conversation is a bridge.Conn on a socket.
type conversation struct{ *stdio.Pipe }

func (c conversation) Close() { c.End(bridge.ErrShutdown) }

func (c *Copy) converse(conn net.Conn, unsolicited bridge.Caller) conversation {
	pipe := stdio.NewPipe(conn, unsolicited, c.log)
	context.AfterFunc(pipe.Life(), func() {
		pipe.CloseWrite()
		_ = conn.SetWriteDeadline(time.Now().Add(time.Second))
	})
	c.running.Go(func() { _, _ = pipe.Write(), conn.Close() })
	c.running.Go(func() {
		defer context.AfterFunc(c.life, conversation{pipe}.Close)()
		_ = pipe.Read(conn, math.MaxInt/2, func(string) {}) // the background has applied the limit
		if pipe.Life().Err() == nil {
			c.log.Warn("the shared bridge in the background ended")
		}
		pipe.End(errGone.WithOutcome(framing.Rejected))
	})
	return conversation{pipe}
}
