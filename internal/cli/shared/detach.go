package shared

import (
	"os"
	"os/exec"
	"strings"
)

// Variable makes a process the background. It holds the path of the socket.
const Variable = "MCP_BRIDGE_BACKGROUND"

// goBetween starts that value for a process that only starts the background, and exits. The
// background is then nobody's descendant, so a client that kills a copy's whole tree spares it.
const goBetween = "start:"

func startDetached(entry Entry, socket string, stderr *os.File) error {
	cmd, err := startSelf(entry, goBetween+socket, stderr)
	if err == nil {
		_ = cmd.Wait() // a failure shows on its stderr
	}
	return err
}

// Role returns the socket that this process has to serve, or "" for a copy. A go-between does its
// work here, and is done.
func Role(entry Entry) (socket string, done bool, err error) {
	socket, done = strings.CutPrefix(os.Getenv(Variable), goBetween)
	if done {
		_, err = startSelf(entry, socket, os.Stderr)
	}
	return socket, done, err
}

func startSelf(entry Entry, role string, stderr *os.File) (cmd *exec.Cmd, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	for _, attributes := range detachments {
		cmd = exec.Command(self, entry.Args...)
		cmd.Env = append(entry.environment(), Variable+"="+role)
		cmd.Dir, cmd.Stderr, cmd.SysProcAttr = entry.Dir, stderr, &attributes
		err = cmd.Start()
		if err == nil {
			break
		}
	}
	return cmd, err
}
