package shared

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"math"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"mcp-bridge/bridge"
	"mcp-bridge/bridge/stdio"
	"mcp-bridge/framing"
	"mcp-bridge/internal/cli/running"
	"mcp-bridge/internal/wait"
)

const (
	joinWithin   = time.Minute // which covers the end of an earlier background, and of its server
	greetWithin  = 5 * time.Second
	leaveWithin  = time.Second
	retryAfter   = 10 * time.Millisecond
	maxLastWords = 4096
)

var errGone = framing.Errorf(framing.CodeUnavailable, "the shared bridge in the background ended; the call may have run")

// A Copy is one client's way to the background. It changes the working folder, and must be closed.
type Copy struct {
	entry  Entry
	socket string    // its full path
	stderr io.Writer // gets the background's, and so the server's
	load   *bridge.Load
	log    *slog.Logger

	life             context.Context
	end              context.CancelCauseFunc
	joining, looking singleflight.Group
	running          sync.WaitGroup
	feed             *feed // nil before the first background; joining guards it
}

// NewCopy begins to join the entry's background. A failure shows in the first Dial.
func NewCopy(entry Entry, folder string, stderr io.Writer, load *bridge.Load, log *slog.Logger) *Copy {
	c := &Copy{entry: entry, socket: filepath.Join(folder, entry.socket()), stderr: stderr, load: load, log: log}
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
		f, err := wait.Share(ctx, &c.joining, "", c.join)
		if err != nil {
			return nil, framing.Errorf(framing.CodeUnavailable, "%w", err)
		}
		conn, err := dial(c.socket)
		if err != nil && !wait.ClosedWithin(f.ended, 2*mendEvery) {
			conn, err = dial(c.socket)
		}
		switch {
		case err == nil:
			return c.converse(conn, unsolicited), nil
		case wait.IsClosed(f.ended):
		case errors.Is(err, fs.ErrNotExist): // its socket was deleted for good, so join another
			_ = f.conn.Close()
		default:
			return nil, framing.Errorf(framing.CodeUnavailable, "%w: %w", errSilent, err)
		}
	}
}

// join makes sure that there is a background, and returns its feed.
func (c *Copy) join() (*feed, error) {
	if c.life.Err() != nil || c.feed != nil && !wait.IsClosed(c.feed.ended) {
		return c.feed, context.Cause(c.life)
	}
	// Only the folder's owner can change its mode.
	folder := filepath.Dir(c.socket)
	if err := errors.Join(os.MkdirAll(folder, 0o700), os.Chmod(folder, 0o700)); err != nil {
		return nil, framing.Failf("--shared needs a private folder: %w", err).WithHint("set MCP_BRIDGE_HOME to a folder that you can write to")
	}
	ctx, cancel := context.WithTimeoutCause(c.life, joinWithin, errSilent)
	defer cancel()
	var lastWords <-chan string // of a background that we have started
	for {
		f, err := c.follow(ctx)
		if err == nil {
			c.feed = f
			c.running.Go(c.explainSiblings)
			return f, nil
		}
		// This test only spares us starting backgrounds in vain: they claim the socket for themselves.
		if lastWords == nil && ctx.Err() == nil && !running.IsClaimed(c.socket) {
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

// startBackground returns a channel that gets the start of its own stderr, once it has ended.
func (c *Copy) startBackground() (<-chan string, error) {
	output, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	if err := startDetached(c.entry, c.socket, theirs); err != nil {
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
	conn  *net.UnixConn
	ended chan struct{} // closed when the background has ended, or we have left it
}

// follow joins the background as one of its windows, and passes on its stderr from then on.
func (c *Copy) follow(ctx context.Context) (*feed, error) {
	var lines *bufio.Reader
	conn, err := ask(ctx, c.socket, asksToJoin, greetWithin, func(conn *net.UnixConn) error {
		lines = bufio.NewReaderSize(conn, 64<<10)
		_, err := lines.ReadSlice('\n')
		return err
	})
	if err != nil {
		return nil, err
	}
	f := &feed{conn, make(chan struct{})}
	c.running.Go(func() {
		defer close(f.ended)
		defer conn.Close()
		defer context.AfterFunc(c.life, f.leave)()
		_, _ = lines.WriteTo(c.stderr)
	})
	return f, nil
}

// leave lets the lines that are on their way arrive.
func (f *feed) leave() {
	_, _ = f.conn.CloseWrite(), f.conn.SetReadDeadline(time.Now().Add(leaveWithin))
}

// explainSiblings says why this copy does not share with those that have the same command.
func (c *Copy) explainSiblings() {
	family, _, _ := strings.Cut(filepath.Base(c.socket), "-")
	for _, sibling := range running.List(filepath.Dir(c.socket)) {
		if sibling.Stem == c.socket || !strings.HasPrefix(filepath.Base(sibling.Stem), family+"-") {
			continue
		}
		if theirs, err := look(c.life, sibling.Stem, greetWithin); err == nil {
			c.log.Info("another copy of this entry has a server process of its own, because their environments differ",
				"variables", strings.Join(digestsOf(c.entry.environment()).differences(theirs.Variables), ","),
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
		paced := c.load.PaceProcess(pipe.Life(), conn)
		defer paced.Close()
		_ = pipe.Read(paced, math.MaxInt/2, func(string) {}) // the background has applied the limit
		if pipe.Life().Err() == nil {
			c.log.Warn("the shared bridge in the background ended")
		}
		pipe.End(errGone.WithOutcome(framing.Rejected))
	})
	return conversation{pipe}
}
