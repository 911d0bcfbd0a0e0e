package cli

import (
	"strings"

	"github.com/urfave/cli/v2"
)

const developingHeading = "Developing"

// processOptions are for the commands that keep a stdio server running for clients.
type processOptions struct {
	watched     []string
	build       string // the script of --build
	shared      bool
	maxChildren int
	maxRequest  int    // no more than --max-message
	limitFlag   string // the flag that sets maxRequest
}

func (o *processOptions) flags(command string) []cli.Flag {
	sharedUsage := "run one process for all the windows that have this same entry"
	if command == "serve" {
		sharedUsage = "run exactly one process for all clients, for a server that holds a port or a lock"
	}
	return []cli.Flag{
		&cli.BoolFlag{Name: "shared", Destination: &o.shared, Usage: sharedUsage},
		repeatable(o.addWatched, cli.GenericFlag{Name: "watch", Category: developingHeading,
			Usage: "restart the server when a file at or under `PATH` changes; clients stay connected"}),
		&cli.StringFlag{Name: "build", Category: developingHeading, Action: o.setBuild,
			Usage: "with --watch, run `COMMAND` in the shell at the start and after each change; calls wait for it"},
		sizeFlag(&o.maxRequest, "max-request", "10MB", "the largest request to a stdio server, as a `SIZE`"),
		&cli.IntFlag{Name: "max-children", Category: limitsHeading, Destination: &o.maxChildren, Value: 32,
			Usage: "run at most `N` server processes"},
	}
}

func (o *processOptions) addWatched(path string) error {
	if path == "" {
		return usageError("--watch needs a file or a folder").WithHint("--watch . is the current folder")
	}
	o.watched = append(o.watched, path)
	return nil
}

func (o *processOptions) setBuild(_ *cli.Context, script string) error {
	if strings.TrimSpace(script) == "" || script[0] == '-' {
		return usageError("--build needs a command").WithHint("write it as --build 'npm run build'")
	}
	o.build = script
	return nil
}

func (o *processOptions) read(middle *middleOptions) error {
	switch {
	case o.shared && middle.noTranslate:
		return usageError("--shared works by translating, so it cannot go with --no-translate").WithHint(leaveOutOne)
	case o.build != "" && len(o.watched) == 0:
		return usageError("--build needs --watch").WithHint("add --watch . for the current folder")
	case o.maxChildren < 1:
		return usageError("--max-children must be above zero").WithHint("leave it out for the default")
	case o.shared:
		o.maxChildren = 1
	}
	o.limitFlag = "--max-request"
	if middle.maxMessage < o.maxRequest {
		o.maxRequest, o.limitFlag = middle.maxMessage, "--max-message"
	}
	return nil
}
