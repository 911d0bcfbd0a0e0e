package cli

import (
	"cmp"
	"io"
	"os"
	"path/filepath"

	"mcp-bridge/framing"
	"mcp-bridge/internal/cli/check"
)

func (o *checkOptions) checkFiles(report *check.Report) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	files := check.Files{Report: report, Options: o.target.launch.configOptions(), Self: self, Parse: parseEntry}
	if o.file == "" {
		files.CheckAll(cmp.Or(o.target.launch.dir, "."))
	} else {
		files.Check(o.file)
	}
	return nil
}

// parseEntry reads the arguments of a config entry that runs this program, and does no work.
func parseEntry(args, env []string, dir string) error {
	if _, err := os.Stat(dir); err != nil {
		dir = "" // a missing folder is reported separately
	}
	c, err := parse(args, environment{variables: env, dir: dir}, io.Discard)
	switch {
	case err != nil:
		return err
	case c == nil:
		return framing.Failf("it would print its help or version, and exit").WithHint(`write "connect", and then the server's URL`)
	case c.name != "connect":
		return framing.Failf("%s does not speak MCP on stdio, as a client expects", c.name).
			WithHint("an entry runs connect; start serve by itself, and give the client its URL")
	}
	if err := c.options.read(c); err != nil {
		return err
	}
	return c.options.(*connectOptions).target.findProgram(c.env)
}

// findProgram looks for the program after "--", unless that depends on the client's folder.
func (t *target) findProgram(env environment) error {
	if t.isRemote() {
		return nil
	}
	name := t.command.Args[0]
	if filepath.Base(name) != name && !filepath.IsAbs(name) {
		return nil
	}
	command := t.command
	command.Dir = env.path(command.Dir)
	if _, err := command.Find(); err != nil { // Find's own message would show the entry's PATH
		return framing.Failf("it cannot find the server's program %q, or its folder", command.Program()).WithHint("install it, or give its full path")
	}
	return nil
}
