package shared

import (
	"os"
	"os/exec"
	"strings"

	"mcp-bridge/framing"
)

// Variable makes a process the background. It holds the path of the socket.
const Variable = "MCP_BRIDGE_BACKGROUND"

// goBetween prefixes the value of Variable for a process that only starts the background, and exits. The
// background is then no descendant of the copy, so a client that kills a copy's whole tree spares it.
const goBetween = "start:"

func startDetached(entry Entry, socket string, stderr *os.File) error {
	cmd, err := startSelf(entry, goBetween+socket, stderr)
	if err == nil {
		_ = cmd.Wait() // a failure shows on its stderr
	}
	return err
}

// Role returns the socket that this process has to serve, or "" for a copy. In a go-between it starts
// the background, and reports done.
func Role(entry Entry) (socket string, done bool, err error) {
	socket, done = strings.CutPrefix(os.Getenv(Variable), goBetween)
	if done {
		_, err = startSelf(entry, socket, os.Stderr)
	}
	return socket, done, err
}

func startSelf(entry Entry, role string, stderr *os.File) (cmd *exec.Cmd, err error) {
	self, err := ownProgram()
	if err != nil {
		return nil, err
	}
	for _, attributes := range detachments {
		cmd = exec.Command(self, entry.Args...)
		cmd.Args[0] = os.Args[0]
		cmd.Env = append(entry.environment(), Variable+"="+role)
		cmd.Dir, cmd.Stderr, cmd.SysProcAttr = entry.Dir, stderr, &attributes
		err = cmd.Start()
		if err == nil {
			break
		}
	}
	return cmd, err
}

// ownProgram returns the path of this program, also after an upgrade has removed its file. Linux keeps
// the file at /proc/self/exe for as long as we run. Elsewhere, the package manager's link by which we
// were started leads to the new file.
func ownProgram() (string, error) {
	self, _ := os.Executable()
	for _, path := range []string{self, "/proc/self/exe"} {
		if _, err := os.Stat(path); err == nil {
			return path, nil
		}
	}
	return "", framing.Failf("%s no longer exists", self).WithHint("if mcp-bridge was upgraded or moved, have the client reconnect this server")
}
