package cli

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"mcp-bridge/framing"
	"mcp-bridge/internal/terminal"

	"github.com/gofrs/flock"
	"github.com/natefinch/atomic"
	"github.com/urfave/cli/v2"
)

const tokenVariable = "MCP_BRIDGE_TOKEN"

func tokenCommand() command {
	return newCommand(&printOptions{print: printToken}, &cli.Command{
		Name:      "token",
		Usage:     "print the token that serve requires",
		UsageText: "mcp-bridge token",
		Description: "The token is " + tokenVariable + ", or else one that is made on first use and kept.\n\n" +
			"Example:\n  " + terminal.Export(tokenVariable, "mcp-bridge token"),
	})
}

func printToken(args []string) error {
	if len(args) > 0 {
		return usageError("token takes no arguments").WithHint("to sign in to a remote server, use \"mcp-bridge login URL\"")
	}
	token, err := serveToken()
	if err == nil {
		_, err = fmt.Println(token)
	}
	return err
}

// stateHome returns the folder for what the bridge stores. It may not exist yet.
func stateHome() (string, error) {
	if home := os.Getenv("MCP_BRIDGE_HOME"); home != "" {
		return home, nil
	}
	config, err := os.UserConfigDir()
	if err != nil {
		return "", framing.Failf("find the config folder: %w", err).WithHint("set MCP_BRIDGE_HOME to a folder for the bridge's state")
	}
	return filepath.Join(config, "mcp-bridge"), nil
}

type tokenFile struct {
	Version int    `json:"version"`
	Token   string `json:"token"`
}

func serveToken() (string, error) {
	if token := strings.TrimSpace(os.Getenv(tokenVariable)); token != "" {
		return token, nil
	}
	home, err := stateHome()
	if err != nil {
		return "", err
	}
	path := filepath.Join(home, "token.json")
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		text, err = createToken(path)
	}
	if err != nil {
		return "", framing.Failf("keep the token: %w", err).
			WithHint("set MCP_BRIDGE_HOME to a folder that you can write to, or set %s", tokenVariable)
	}
	var stored tokenFile
	if json.Unmarshal(text, &stored) != nil || stored.Version != 1 || stored.Token == "" {
		return "", framing.Failf("%s is damaged, or from a later release", path).
			WithHint("delete it to get a new token, and give that to your clients")
	}
	return stored.Token, nil
}

// createToken writes a new token file, unless another process just has. It takes a lock, so that
// processes which start together agree on one token.
func createToken(path string) ([]byte, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return nil, err
	}
	defer lock.Close()
	if text, err := os.ReadFile(path); !errors.Is(err, fs.ErrNotExist) {
		return text, err
	}
	text, err := json.Marshal(tokenFile{Version: 1, Token: rand.Text() + rand.Text()})
	if err != nil {
		return nil, err
	}
	return text, atomic.WriteFile(path, bytes.NewReader(text)) // a new file gets mode 0600
}
