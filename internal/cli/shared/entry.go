// Package shared lets the copies of one config entry use one server process: connect --shared.
//
// Start with [Copy], which is what a client starts. It talks to a [Background], which it starts
// if there is none, on a unix socket. A connection carries plain JSON-RPC lines, unless its first
// byte asks for something else (look.go).
//
// A socket's path may have only about 100 bytes, and a home folder can be longer. So both sides
// change into the socket's folder, and use its bare name.
package shared

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"

	"mcp-bridge/internal/cli/running"
)

// windowVariables only name a terminal, a window or a login. They differ between any two copies.
var windowVariables = strings.Fields(`
	_ OLDPWD SHLVL COLUMNS LINES GPG_TTY SSH_TTY SSH_CLIENT SSH_CONNECTION XDG_SESSION_ID SECURITYSESSIONID
	TERM TERM_PROGRAM TERM_PROGRAM_VERSION TERM_SESSION_ID COLORTERM COLORFGBG LC_TERMINAL LC_TERMINAL_VERSION
	WINDOW WINDOWID STY TMUX TMUX_PANE ZELLIJ ZELLIJ_PANE_ID ZELLIJ_SESSION_NAME STARSHIP_SESSION_KEY ATUIN_SESSION ATUIN_HISTORY_ID
	ITERM_SESSION_ID ITERM_PROFILE KITTY_PID KITTY_WINDOW_ID WEZTERM_PANE ALACRITTY_WINDOW_ID WT_SESSION WT_PROFILE_ID
	GNOME_TERMINAL_SCREEN GNOME_TERMINAL_SERVICE VTE_VERSION KONSOLE_DBUS_SERVICE KONSOLE_DBUS_SESSION KONSOLE_DBUS_WINDOW SHELL_SESSION_ID
	VSCODE_PID VSCODE_IPC_HOOK VSCODE_IPC_HOOK_CLI VSCODE_GIT_IPC_HANDLE CLAUDE_CODE_SSE_PORT CLAUDE_CODE_SESSION_ID
	CLAUDE_CODE_LAUNCHED_BY_SESSION_IDS CLAUDE_CODE_CHILD_NOTES_DIR CLAUDE_CODE_MESSAGING_SOCKET CLAUDE_CODE_MESSAGING_TOKEN
	CLAUDE_CODE_ENTRYPOINT GHOSTTY_SURFACE_ID`)

// projectVariables name the folder in which a client starts its servers.
var projectVariables = []string{"PWD", "CLAUDE_PROJECT_DIR"}

// An Entry is how a copy was started. Copies share a background only if all of it is the same.
type Entry struct {
	Version string   // the bridge's
	Dir     string   // the working folder
	Args    []string // the bridge's own: its flags, and the server's command
	Env     []string // what the server would inherit
	Given   []string // the names in Env that a flag asks for, which are kept even if they seem to name a window

	// Paths is set if --dir gives the server a folder of its own. It holds the full paths of that
	// folder and of each file that Args name. It is compared in place of Dir, so that different
	// projects can share a background.
	Paths []string
}

// environment returns what the background, and so the server, inherits.
func (e Entry) environment() []string {
	return slices.DeleteFunc(slices.Clone(e.Env), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		namesWindow := slices.Contains(windowVariables, name) || e.Paths != nil && slices.Contains(projectVariables, name)
		return name == "" || namesWindow && !slices.Contains(e.Given, name) // Windows keeps each drive's folder as "=C:"
	})
}

// socket returns the name of the entry's socket. The part before the dash is the same for entries that
// differ only in their variables.
func (e Entry) socket() string {
	place := digest(e.Dir)
	if e.Paths != nil {
		place = digest(e.Paths...)
	}
	return digest(append([]string{running.Machine(), e.Version, place}, e.Args...)...) + "-" + digest(slices.Sorted(slices.Values(e.environment()))...)
}

// digests stand for the values of variables, by name.
type digests map[string]string

func digestsOf(env []string) digests {
	d := digests{}
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		d[name] = digest(value)
	}
	return d
}

// differences returns the names of the variables that are not the same in both.
func (d digests) differences(other digests) []string {
	all := maps.Clone(d)
	maps.Copy(all, other)
	maps.DeleteFunc(all, func(name, _ string) bool { return d[name] == other[name] })
	return slices.Sorted(maps.Keys(all))
}

// digest hashes texts. It separates them with a NUL, which no argument or variable can hold.
func digest(texts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(texts, "\x00")))
	return hex.EncodeToString(sum[:8])
}
