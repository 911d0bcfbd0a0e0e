package shared

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"

	"mcp-bridge/internal/cli/running"
)

// mendEvery is how often a background makes sure that its files are still there.
const mendEvery = time.Second

// A door is how copies find a background: its socket, its record, and its claim on both. The claim
// also keeps a successor from starting while our server holds a port or a file.
type door struct {
	socket   string // its full path
	record   running.Record
	claim    *running.Claim
	listener *net.UnixListener
	givenUp  bool // mend has failed for good
}

// openDoor claims the socket and listens on it. It changes the working folder.
func openDoor(socket string, record running.Record) (*door, error) {
	if err := os.Chdir(filepath.Dir(socket)); err != nil {
		return nil, err
	}
	d := &door{socket: socket, record: record}
	return d, d.open(filepath.Base(socket))
}

// open listens at name, which is a path to the socket. It changes nothing in d if it fails.
func (d *door) open(name string) error {
	claim, err := running.NewClaim(d.socket)
	if err != nil {
		return err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: name})
	if err != nil {
		claim.Release()
		return err
	}
	listener.SetUnlinkOnClose(false) // by then the name may be a successor's
	if err := claim.Publish(d.record); err != nil {
		claim.Release()
		return errors.Join(err, listener.Close())
	}
	d.claim, d.listener = claim, listener
	return nil
}

func (d *door) close() {
	_ = d.listener.Close()
	d.claim.Release()
}

// accept returns the next connection. While it waits, it calls mend now and then, if inUse reports
// true. Once ctx has ended, the door takes no more connections.
func (d *door) accept(ctx context.Context, inUse func() bool) (net.Conn, error) {
	for {
		listener := d.listener
		_ = listener.SetDeadline(time.Now().Add(mendEvery)) // a failure shows in Accept
		unwatch := context.AfterFunc(ctx, func() { _ = listener.Close() })
		conn, err := listener.Accept()
		unwatch()
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return conn, err
		}
		if inUse() {
			d.mend()
		}
	}
}

// mend makes the door's files anew if they have been deleted, so that the next window starts no second
// server. It fails while a successor holds them. It fails for good if the socket's full path is too
// long, since the working folder is in use by now and cannot be changed. Either way, the windows that
// have joined keep their server.
func (d *door) mend() {
	_, err := os.Lstat(d.socket)
	if d.givenUp || err == nil && d.claim.IsCurrent() {
		return
	}
	old := d.listener
	d.claim.Release()
	err = d.open(d.socket)
	if err == nil {
		_ = old.Close()
	}
	d.givenUp = err != nil && !errors.Is(err, running.ErrClaimed)
}
