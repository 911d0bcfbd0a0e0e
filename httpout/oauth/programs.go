package oauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"mcp-bridge/framing"
	"mcp-bridge/internal/shell"
)

const commandTimeout = 2 * time.Minute

// runTokenCommand returns the token that the command prints. Errors show neither
// the command nor its output, since either may hold a secret.
func (cfg *Config) runTokenCommand(ctx context.Context) (*token, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	cmd := shell.Command(ctx, cfg.TokenCommand)
	cmd.Env, cmd.Stderr = cfg.Env, cfg.Prompt
	cmd.WaitDelay = time.Second // an agent that it starts may keep the pipe open
	out, err := cmd.Output()
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return nil, framing.Failf("--token-command: %w", cmp.Or(context.Cause(ctx), err)).
			WithHint("run it in a terminal to see why; desktop clients start commands with a short PATH")
	}
	value := strings.TrimSpace(string(out))
	if !printable(value) {
		return nil, framing.Failf("--token-command did not print one token").WithHint("it must print the token alone, without \"Bearer\"")
	}
	tok := newToken(value)
	tok.issued = time.Now()
	return tok, nil
}

// openBrowser starts $BROWSER, or the system's opener, with no shell. $BROWSER is a program, with optional
// arguments in which %s stands for the address. If the program starts and fails later, that is only logged.
func (cfg *Config) openBrowser(address string) error {
	browser := strings.TrimSpace(os.Getenv("BROWSER"))
	args := strings.Fields(browser)
	if browser == "" {
		args = systemOpener()
	} else if _, err := exec.LookPath(browser); err == nil {
		args = []string{browser} // its path may have spaces
	}
	if i := slices.Index(args, "%s"); i > 0 {
		args[i] = address
	} else {
		args = append(args, address)
	}
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env, cmd.SysProcAttr = cfg.Env, detached()
	if err := cmd.Start(); err != nil {
		return err
	}
	// The browser is the user's and may outlive us, so nothing waits for this.
	go func() {
		if err := cmd.Wait(); err != nil {
			cfg.warnNoBrowser(address, fmt.Errorf("%s: %w", args[0], err))
		}
	}()
	return nil
}

func (cfg *Config) warnNoBrowser(address string, err error) {
	cfg.Log.Warn("could not start a browser; open the address yourself, set BROWSER, or use --grant device", "error", err, "address", address)
}
