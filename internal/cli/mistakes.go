package cli

import (
	"bufio"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"mcp-bridge/bridge/stdio"
	"mcp-bridge/framing"
	"mcp-bridge/internal/terminal"
)

// This file corrects the usual mistakes. A hint never repeats a value, which could be a secret.

func noSuchCommand(first string) error {
	switch {
	case first == "":
		return usageError("no command given").WithHint("use \"serve -- COMMAND\" or \"connect URL\"; \"mcp-bridge --help\" has more")
	case strings.Contains(first, "://"):
		return usageError("the command is missing").WithHint("to reach a remote server, use \"mcp-bridge connect URL\"")
	case strings.Contains(first, " "):
		return usageError("the first argument holds several words").
			WithHint("in a config file, give each word as its own string: [\"connect\", \"URL\"]")
	}
	return usageError("unknown command %q", first).WithHint("\"mcp-bridge --help\" lists the commands")
}

// explainUsageError rewords an error from the parsing of flags. Such an error has no type, so it is
// recognised by its text.
func explainUsageError(c *cli.Context, err error, _ bool) error {
	text, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: -")
	name := withoutValue(text, "=: ")
	switch {
	case !unknown && strings.HasSuffix(text, "parse error"):
		return usageError("%v", err).WithHint("a duration needs its unit, as in 30s or 5m, and a number has only digits")
	case !unknown:
		return usageError("%s", withoutValue(text, "=")).WithHint("\"%s --help\" shows how flags are written", c.Command.HelpName)
	case name != text && strings.HasPrefix(name, "H"): // "-HName: value", which curl accepts
		return usageError("-H and its value are in one argument").WithHint("give them as two: -H 'Name: value'")
	case name != text:
		return usageError("--%s and its value are in one argument", name).WithHint("give them as two, or as --%s=VALUE", name)
	case otherBridgesFlag(name, c.Command.Name) != "":
		return usageError("unknown flag --%s", name).WithHint("%s", otherBridgesFlag(name, c.Command.Name))
	case c.Command.Name == programName:
		return usageError("unknown flag --%s", name).WithHint("flags go after the command, as in \"mcp-bridge serve --port 0 -- COMMAND\"")
	}
	return usageError("unknown flag --%s", name).WithHint("\"%s --help\" lists the flags; a server's own go after \"--\"", c.Command.HelpName)
}

// withoutValue cuts text at the first of the separators, since the rest may be a secret.
func withoutValue(text, separators string) string {
	if at := strings.IndexAny(text, separators); at >= 0 {
		return text[:at]
	}
	return text
}

// otherBridgesFlag returns what takes the place of a flag that another bridge has, or "".
func otherBridgesFlag(name, command string) string {
	if name == "host" && command != "serve" && command != programName {
		return "for a sign-in's callback, write: mcp-bridge " + command + " URL --callback-host localhost"
	}
	return map[string]string{
		"transport": `leave it out: "mcp-bridge connect URL" finds the server's transport, and "mcp-bridge serve -- COMMAND" speaks Streamable HTTP`,
		"debug":     "write --log-level debug, as in: mcp-bridge connect URL --log-level debug; --trace FILE also has the payloads",
		"stdio":     `give the command as separate words after "--": mcp-bridge serve -- COMMAND [ARG...]`,
		"host":      "write: mcp-bridge serve --listen 127.0.0.1:8808 -- COMMAND; other machines need a reverse proxy (docs/deployment.md)",
		"cors":      "name each origin: mcp-bridge serve --allow-origin http://localhost:6274 -- COMMAND",
	}[name]
}

// checkProgram refuses the usual mistakes in the place of a program: a variable, a URL or a config file.
func checkProgram(command, word string) error {
	name, _, assigns := strings.Cut(word, "=")
	switch {
	case assigns && name != "" && !strings.ContainsAny(name, `/\:. -`):
		return usageError("the server's command begins with a variable, and no shell is there to set it").
			WithHint("set %s in the environment or in an --env-file, and write: mcp-bridge %s -- COMMAND [ARG...]", name, command)
	case strings.Contains(word, "://"):
		return usageError("%s takes a command, not a URL", command).WithHint("to reach a remote server, use \"mcp-bridge connect URL\"")
	case slices.Contains([]string{".json", ".jsonc", ".toml"}, filepath.Ext(word)) && !strings.Contains(word, " "):
		return usageError("%s is a config file, not a program", terminal.Quote(word)).WithHint("mcp-bridge serve --config %s", terminal.Quote(word))
	}
	return nil
}

// endsInPort recognises the arguments URL PORT, which is how another bridge is told where to wait for
// the browser.
func endsInPort(args []string) bool {
	_, err := strconv.ParseUint(args[len(args)-1], 10, 16)
	return len(args) == 2 && isAddress(args[0]) && err == nil
}

// refuseStdioClient watches stdin for a client that has started serve as a stdio server, and would
// wait for an answer in vain. It sends that client an error, and then calls fail. The returned
// function stops watching.
func refuseStdioClient(fail func(error)) (stop func()) {
	info, err := os.Stdin.Stat()
	if err != nil || info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) == 0 {
		return func() {}
	}
	in := stdio.OpenStdin()
	go func() { // nothing waits for it, since not every system can interrupt the read
		line, _ := bufio.NewReader(io.LimitReader(in, 1<<20)).ReadString('\n')
		request, err := framing.Parse(strings.TrimSpace(line))
		if err != nil || !request.IsRequest() {
			return
		}
		mistake := usageError("a client has started serve, which speaks HTTP and not stdio").
			WithHint("in the client's entry, write: mcp-bridge connect -- COMMAND [ARG...]")
		fmt.Println(framing.NewError(request.ID(), mistake))
		fail(mistake)
	}()
	return in.Interrupt
}
