package cli

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"mcp-bridge/httpout/oauth"
	"mcp-bridge/internal/cli/check"
	"mcp-bridge/internal/cli/records"
	"mcp-bridge/internal/cli/running"
	"mcp-bridge/internal/cli/shared"
	"mcp-bridge/internal/cli/status"
)

func statusCommand() command {
	return newCommand(new(statusOptions), &cli.Command{
		Name:      "status",
		Usage:     "show what is running, and where you are signed in",
		UsageText: "mcp-bridge status [--json]",
		Description: "It lists each serve, each server of connect --shared with the way to restart it, each server\n" +
			"that --lazy has a record of, and each sign-in. It starts nothing, uses no network, and prints no token.\n\n" +
			"Example:\n  mcp-bridge status",
	})
}

type statusOptions struct{ json bool }

func (o *statusOptions) flags() []cli.Flag {
	return []cli.Flag{&cli.BoolFlag{Name: "json", Destination: &o.json, Usage: "print the report as JSON"}}
}

func (o *statusOptions) read(c *invocation) error {
	if len(c.args) > 0 {
		return usageError("status takes no arguments").WithHint(`to examine one server, use "mcp-bridge check"`)
	}
	return nil
}

func (o *statusOptions) run(_, _ context.Context) error {
	home, err := stateHome()
	if err != nil {
		return err
	}
	home = absolute(home) // looking at a background changes the working folder
	report := status.Report{Version: status.Version, Serves: listServes(home), Shared: listShared(home), Lazy: listLazy(home), SignIns: listSignIns(home)}
	if o.json {
		return report.WriteJSON(os.Stdout)
	}
	return report.WriteText(os.Stdout)
}

// The lists are never nil, so that JSON shows an empty one as [].

func listServes(home string) []status.Serve {
	serves := []status.Serve{}
	for _, r := range running.List(filepath.Join(home, serveFolder)) {
		serves = append(serves, status.Serve{Addresses: r.Places, PID: r.PID, Command: r.Command, Config: r.Config, Dir: r.Dir})
	}
	slices.SortFunc(serves, func(a, b status.Serve) int { return slices.Compare(a.Addresses, b.Addresses) })
	return serves
}

func listShared(home string) []status.Shared {
	backgrounds := []status.Shared{}
	for _, b := range shared.List(filepath.Join(home, sharedFolder)) {
		background := status.Shared{Command: b.Command, Dir: b.Dir, PID: b.PID, Answers: b.Answers}
		if b.Answers {
			background.Windows = &b.Windows
		}
		backgrounds = append(backgrounds, background)
	}
	slices.SortFunc(backgrounds, func(a, b status.Shared) int { return cmp.Or(slices.Compare(a.Command, b.Command), a.PID-b.PID) })
	return backgrounds
}

func listLazy(home string) []status.Lazy {
	servers := []status.Lazy{}
	for _, s := range records.List(filepath.Join(home, lazyFolder)) {
		servers = append(servers, status.Lazy{Command: s.Command, Name: s.Name, URL: s.URL, Dir: s.Dir, Saved: s.Saved})
	}
	return servers
}

func listSignIns(home string) []status.SignIn {
	signIns := []status.SignIn{}
	for _, s := range oauth.StoredSignIns(filepath.Join(home, "oauth")) {
		signIns = append(signIns, status.SignIn{Server: check.Redact(s.Server), Flags: maskFlags(s.Flags), Expires: s.Expiry, Refreshable: s.Refreshable})
	}
	return signIns
}

// maskFlags masks what may be a secret in the flags of a sign-in. A client id stays: it looks like a
// key but is not one, and logout needs it.
func maskFlags(flags string) string {
	words := strings.Split(flags, " ")
	for i, word := range words {
		if i == 0 || words[i-1] != "--client-id" {
			words[i] = check.Redact(word)
		}
	}
	return strings.Join(words, " ")
}

// commandRecord begins the record of a process that runs args in dir.
func commandRecord(args []string, dir string) running.Record {
	record := running.Record{Dir: absolute(dir)}
	previous := ""
	for _, arg := range args {
		words := strings.Split(arg, " ") // a shell's script is one argument
		for i, word := range words {
			words[i], previous = maskWord(previous, word), word
		}
		record.Command = append(record.Command, strings.Join(words, " "))
	}
	return record
}

// maskWord masks a word that looks like a secret, or that follows one such as --api-key or Bearer.
func maskWord(previous, word string) string {
	namesValue := strings.HasPrefix(previous, "-") && !strings.Contains(previous, "=") || strings.HasSuffix(previous, ":") ||
		strings.EqualFold(previous, "Bearer") || strings.EqualFold(previous, "Basic")
	if namesValue && !strings.HasPrefix(word, "-") {
		name := strings.TrimSuffix(previous, ":")
		if strings.EqualFold(name, "Basic") {
			name = "Bearer"
		}
		if value, found := strings.CutPrefix(check.Redact(name+"="+word), name+"="); found {
			return value
		}
	}
	return check.Redact(word)
}
