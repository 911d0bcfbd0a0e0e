package stdio

import (
	"bufio"
	"errors"
	"io"
	"os"

	"mcp-bridge/framing"
)

const (
	// maxUnreadInMemory is how much a client that shares its server may leave unread before
	// responses of at least minSpilled bytes go to disk.
	maxUnreadInMemory = 32 << 20
	minSpilled        = 32 << 10
)

// keep counts resp against the Load until written is called. It returns what to queue for the client:
// resp itself, or a temporary file that holds it.
func (c *Client) keep(resp framing.Message) (_ io.WriterTo, written func()) {
	size := resp.Len() + framing.Overhead
	release := c.Load.Hold(size)
	if !c.SharesServer {
		return resp, release
	}
	if size < minSpilled || c.unread.Load() < maxUnreadInMemory {
		c.unread.Add(int64(size))
		return resp, func() { c.unread.Add(-int64(size)); release() }
	}
	file, err := spill(resp)
	if err != nil {
		return framing.NewError(resp.ID().Clone(), framing.Errorf(framing.CodeOverloaded,
			"the call has run, but the client is not reading, and the response could not be kept on disk: %w", err)), release
	}
	return file, func() { discard(file); release() }
}

// spill returns a private temporary file that holds resp, ready to be read.
func spill(resp framing.Message) (*os.File, error) {
	file, err := os.CreateTemp("", "mcp-bridge-response-")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(file.Name()) // at once where the system allows it, in case we are killed
	out := bufio.NewWriter(file)
	_, _ = resp.WriteTo(out) // out keeps its first error for Flush
	writeErr := out.Flush()
	_, seekErr := file.Seek(0, io.SeekStart)
	if err := errors.Join(writeErr, seekErr); err != nil {
		discard(file)
		return nil, err
	}
	return file, nil
}

func discard(file *os.File) { _, _ = file.Close(), os.Remove(file.Name()) }
