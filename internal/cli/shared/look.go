package shared

import (
	"context"
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"mcp-bridge/internal/cli/running"
)

// The first byte of a connection that is no conversation.
const (
	asksToJoin = '\n' // the copy gets the greeting, and then the background's stderr
	asksToLook = '?'  // the answer is a summary; this keeps no background alive
)

const (
	greeting = "{}\n"

	// listWithin is how long List waits for all backgrounds together.
	listWithin = 700 * time.Millisecond
)

// A summary is what a background says of itself.
type summary struct {
	Windows   int     `json:"windows"`
	Variables digests `json:"variables"`
}

// dial connects to socket from within its folder. It changes the working folder each time, since the
// folder may have been made anew.
func dial(socket string) (*net.UnixConn, error) {
	if err := os.Chdir(filepath.Dir(socket)); err != nil {
		return nil, err
	}
	return net.DialUnix("unix", nil, &net.UnixAddr{Net: "unix", Name: filepath.Base(socket)})
}

// ask opens a connection with request, and has read take the answer within the limit.
func ask(ctx context.Context, socket string, request byte, limit time.Duration, read func(*net.UnixConn) error) (*net.UnixConn, error) {
	conn, err := dial(socket)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	unwatch := context.AfterFunc(ctx, func() { _ = conn.Close() })
	_, _ = conn.Write([]byte{request}) // a failure shows in the read
	err = read(conn)
	unwatch()
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

func look(ctx context.Context, socket string, limit time.Duration) (s summary, err error) {
	conn, err := ask(ctx, socket, asksToLook, limit, func(conn *net.UnixConn) error { return json.NewDecoder(conn).Decode(&s) })
	if err == nil {
		_ = conn.Close()
	}
	return s, err
}

// A Listed is a background that runs.
type Listed struct {
	running.Record
	Answers bool
	Windows int // if it answers
}

// List returns the backgrounds in folder, which is a full path. It changes the working folder.
func List(folder string) []Listed {
	records := running.List(folder)
	listed := make([]Listed, len(records))
	var looks sync.WaitGroup
	for i, record := range records {
		looks.Go(func() {
			s, err := look(context.Background(), record.Stem, listWithin)
			listed[i] = Listed{record, err == nil, s.Windows}
		})
	}
	looks.Wait()
	return listed
}
