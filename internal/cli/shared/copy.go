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
	joinWithin   = time.Minute // long enough for an earlier background and its server to end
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
	stderr io.Writer // receives the background's stderr, and so the server's
	load   *bridge.Load
	log    *slog.Logger

	life    context.Context
	end     context.CancelCauseFunc
	looking singleflight.Group
	running sync.WaitGroup

	mu   sync.Mutex
	stay *stay // nil while nothing holds one
}

// A stay is a time in which a copy counts as one of the background's windows, and so keeps it running.
type stay struct {
	life    context.Context
	end     context.CancelCauseFunc
	holds   int // Copy.mu guards it
	joining singleflight.Group
	feed    *feed // nil before the first background; joining guards it
}

// NewCopy starts and joins nothing. Without [Copy.Stay], it joins a background only while it has a conversation.
func NewCopy(entry Entry, folder string, stderr io.Writer, load *bridge.Load, log *slog.Logger) *Copy {
	c := &Copy{entry: entry, socket: filepath.Join(folder, entry.socket()), stderr: stderr, load: load, log: log}
	c.life, c.end = context.WithCancelCause(context.Background())
	return c
}

// Stay begins to join the entry's background, until Close. A failure shows in the first Dial.
func (c *Copy) Stay() {
	s := c.hold()
	c.running.Go(func() {
		defer c.release(s)
		_, _ = c.awaitFeed(c.life, s)
		<-c.life.Done()
	})
}

// Close leaves the background running, for the other copies. No Dial may be under way.
func (c *Copy) Close() {
	c.end(bridge.ErrShutdown)
	c.running.Wait()
}

// hold returns the current stay, or begins one. release must follow.
func (c *Copy) hold() *stay {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stay == nil {
		c.stay = new(stay)
		c.stay.life, c.stay.end = context.WithCancelCause(c.life)
	}
	c.stay.holds++
	return c.stay
}

// release ends the stay after its last hold.
func (c *Copy) release(s *stay) {
	c.mu.Lock()
	s.holds--
	isLast := s.holds == 0
	if isLast {
		c.stay = nil
	}
	c.mu.Unlock()
	if isLast {
		s.end(bridge.ErrShutdown)
		_, _ = c.awaitFeed(context.Background(), s) // waits for a join that is under way
	}
}

func (c *Copy) awaitFeed(ctx context.Context, s *stay) (*feed, error) {
	return wait.Share(ctx, &s.joining, "", func() (*feed, error) { return c.join(s) })
}

// Dial is a bridge.Dial: each conversation is a connection of its own.
func (c *Copy) Dial(ctx context.Context, unsolicited bridge.Caller) (bridge.Conn, error) {
	s := c.hold()
	conn, err := c.connect(ctx, s)
	if err != nil {
		c.release(s)
		return nil, err
	}
	talk := c.converse(conn, unsolicited)
	c.running.Go(func() {
		<-talk.Life().Done()
		c.release(s)
	})
	return talk, nil
}

func (c *Copy) connect(ctx context.Context, s *stay) (net.Conn, error) {
	for {
		f, err := c.awaitFeed(ctx, s)
		if err != nil {
			return nil, framing.Errorf(framing.CodeUnavailable, "%w", err)
		}
		conn, err := dial(c.socket)
		if err != nil && !wait.ClosedWithin(f.ended, 2*mendEvery) {
			conn, err = dial(c.socket)
		}
		switch {
		case err == nil:
			return conn, nil
		case wait.IsClosed(f.ended):
		case errors.Is(err, fs.ErrNotExist): // its socket was deleted for good, so join another
			_ = f.conn.Close()
		default:
			return nil, framing.Errorf(framing.CodeUnavailable, "%w: %w", errSilent, err)
		}
	}
}

// join makes sure that there is a background, and returns its feed.
func (c *Copy) join(s *stay) (*feed, error) {
	if s.life.Err() != nil || s.feed != nil && !wait.IsClosed(s.feed.ended) {
		return s.feed, context.Cause(s.life)
	}
	// Only the folder's owner can change its mode.
	folder := filepath.Dir(c.socket)
	if err := errors.Join(os.MkdirAll(folder, 0o700), os.Chmod(folder, 0o700)); err != nil {
		return nil, framing.Failf("--shared needs a private folder: %w", err).WithHint("set MCP_BRIDGE_HOME to a folder that you can write to")
	}
	ctx, cancel := context.WithTimeoutCause(s.life, joinWithin, errSilent)
	defer cancel()
	var lastWords <-chan string // of a background that we have started
	for {
		f, err := c.follow(ctx, s)
		if err == nil {
			s.feed = f
			c.running.Go(c.explainSiblings)
			return f, nil
		}
		// IsClaimed only saves needless starts. A race does no harm, since a background claims the
		// socket itself.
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
			lastWords = nil // another copy's background came first
		case <-time.After(retryAfter):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// startBackground starts a background. Once that has ended, the returned channel gets the beginning of
// its stderr.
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

// follow joins the background as one of its windows, and passes on its stderr until the stay ends.
func (c *Copy) follow(ctx context.Context, s *stay) (*feed, error) {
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
		defer context.AfterFunc(s.life, f.leave)()
		_, _ = lines.WriteTo(c.stderr)
	})
	return f, nil
}

// leave ends the feed, but lets the lines that are on their way arrive.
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
