package cli

import (
	"fmt"
	"io"
	"log/slog"
	"os"

	"github.com/urfave/cli/v2"

	"mcp-bridge/framing"
)

const loggingHeading = "Logging"

// logOptions say where the log goes, and how much of it.
type logOptions struct {
	level slog.Level
	json  bool
	file  string // empty means stderr
}

func (o *logOptions) flags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "log-level", Category: loggingHeading, Action: o.setLevel, DefaultText: "info",
			Usage: "`LEVEL` is debug, info, warn or error; debug has a line for each message, with no payload"},
		&cli.StringFlag{Name: "log-format", Category: loggingHeading, Action: o.setFormat, DefaultText: "text",
			Usage: "`FORMAT` is text or json"},
		&cli.StringFlag{Name: "log-file", Category: loggingHeading, Destination: &o.file,
			Usage: "append the log to `FILE`, not to stderr"},
	}
}

func (o *logOptions) setLevel(_ *cli.Context, level string) error {
	if err := o.level.UnmarshalText([]byte(level)); err != nil {
		return usageError("unknown --log-level %q", level).WithHint("use debug, info, warn or error")
	}
	return nil
}

func (o *logOptions) setFormat(_ *cli.Context, format string) error {
	if format != "text" && format != "json" {
		return usageError("unknown --log-format %q", format).WithHint("use text or json")
	}
	o.json = format == "json"
	return nil
}

// open returns the log. Its file stays open until the exit.
func (o *logOptions) open() (*slog.Logger, error) {
	if o.file == "" {
		return o.loggerTo(stderr, o.level), nil
	}
	file, err := os.OpenFile(o.file, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, framing.Wrap(err).WithHint("--log-file needs a folder that exists and that you can write to")
	}
	return o.loggerTo(neverBlocking(file), o.level), nil
}

func (o *logOptions) loggerTo(out io.Writer, level slog.Level) *slog.Logger {
	options := &slog.HandlerOptions{Level: level, ReplaceAttr: sentKeys.maskCause}
	if o.json {
		return slog.New(slog.NewJSONHandler(out, options))
	}
	return slog.New(slog.NewTextHandler(out, options))
}

// prompt returns the writer for what a person has to read. That goes to stderr whatever the log's
// level and file, but in the log's format.
func (o *logOptions) prompt() io.Writer {
	if o.json {
		return slog.NewLogLogger(o.loggerTo(stderr, slog.LevelInfo).Handler(), slog.LevelInfo).Writer()
	}
	return stderr
}

// say writes one line to the prompt.
func (o *logOptions) say(text string) {
	if !o.json {
		text = "mcp-bridge: " + text
	}
	fmt.Fprintln(o.prompt(), text)
}
