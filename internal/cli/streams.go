package cli

import (
	"io"
	"os"

	"mcp-bridge/internal/cli/logqueue"
)

var (
	// stderr takes all that the bridge itself writes there, so that a client that does not read it
	// holds up no call and no exit. Only a child gets os.Stderr.
	stderr = logqueue.New(blockingFile{os.Stderr})

	// queues are flushed before the exit.
	queues = []*logqueue.Queue{stderr}
)

// neverBlocking puts a queue before a log file that is a pipe or a terminal, such as /dev/stderr.
func neverBlocking(file *os.File) io.Writer {
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		return file
	}
	queue := logqueue.New(file)
	queues = append(queues, queue)
	return queue
}

func flushQueues() {
	for _, queue := range queues {
		queue.Flush()
	}
}
