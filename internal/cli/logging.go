package cli

import (
	"fmt"
	"io"
	"log/slog"
	"os"

	"github.com/urfave/cli/v2"
)

func logFlags() []cli.Flag {
	const category = "Logging:"
	return []cli.Flag{
		&cli.StringFlag{Category: category, Name: "log-level", Value: "info",
			Usage: "`LEVEL` is debug, info, warn or error; debug has a line for each message, with no payload"},
		&cli.StringFlag{Category: category, Name: "log-format", Value: "text", Usage: "`FORMAT` is text or json"},
		&cli.StringFlag{Category: category, Name: "log-file", TakesFile: true, Usage: "append the log to `FILE`, not to stderr"},
	}
}

// newLogger returns the log that the flags ask for. Its file stays open until the exit.
func newLogger(c *cli.Context) (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(c.String("log-level"))) != nil {
		return nil, usageError("unknown --log-level %q\nhint: use debug, info, warn or error", c.String("log-level"))
	}
	if format := c.String("log-format"); format != "text" && format != "json" {
		return nil, usageError("unknown --log-format %q\nhint: use text or json", format)
	}
	out := os.Stderr
	if path := c.String("log-file"); path != "" {
		var err error
		if out, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err != nil {
			return nil, fmt.Errorf("%w\nhint: --log-file needs a folder that exists and that you can write to", err)
		}
	}
	return loggerTo(c, out, level), nil
}

func loggerTo(c *cli.Context, out io.Writer, level slog.Level) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	if c.String("log-format") == "json" {
		return slog.New(slog.NewJSONHandler(out, options))
	}
	return slog.New(slog.NewTextHandler(out, options))
}
