package cli

import (
	"cmp"
	"flag"
	"io"
	"maps"
	"slices"
	"strings"
)

// A commandLine is the program's arguments, parsed for one command.
type commandLine struct {
	command
	sections  map[string]section // by heading; "" has the few flags that most people need
	given     map[string]bool    // the flags that were set
	args      []string           // the rest, and any "--" among it
	wantsHelp bool
	printout  string           // the help or the version, if that is all that is wanted
	badValues map[string]error // by flag; nil for a good one
}

// A section is the flags under one heading of the help.
type section struct {
	*flag.FlagSet
	line *commandLine
}

func (c *commandLine) under(heading string) section {
	if _, known := c.sections[heading]; !known {
		c.sections[heading] = section{new(flag.FlagSet), c}
	}
	return c.sections[heading]
}

// value defines a flag that read takes, and whose last value counts. Unlike Func, it keeps the
// error's hint, and does not quote the value, which may be a secret.
func (s section) value(name, usage string, read func(value string) error) {
	s.Func(name, usage, func(value string) error {
		s.line.badValues[name] = read(value)
		return nil
	})
}

// each is value for a flag that may be repeated, and of which every value counts.
func (s section) each(name, usage string, read func(value string) error) {
	s.value(name, usage+"; repeatable", func(value string) error { return cmp.Or(s.line.badValues[name], read(value)) })
}

func newCommandLine(cmd command, groups ...func(*commandLine)) *commandLine {
	c := &commandLine{command: cmd, sections: map[string]section{}, given: map[string]bool{}, badValues: map[string]error{}}
	for _, define := range groups {
		define(c)
	}
	return c
}

// flags returns those of all sections, by name.
func (c *commandLine) flags() (all []*flag.Flag) {
	for _, s := range c.sections {
		s.VisitAll(func(f *flag.Flag) { all = append(all, f) })
	}
	slices.SortFunc(all, func(a, b *flag.Flag) int { return strings.Compare(a.Name, b.Name) })
	return all
}

// refuse reports a flag of these groups that was given to no purpose. format takes its name.
func (c *commandLine) refuse(format, hint string, groups ...func(*commandLine)) error {
	for _, f := range newCommandLine(c.command, groups...).flags() {
		if c.given[f.Name] {
			return usageError(format, f.Name).WithHint("%s", hint)
		}
	}
	return nil
}

// read names a bad value first, since other mistakes may follow from it.
func (c *commandLine) read() error {
	err := c.options.read(c)
	for _, name := range slices.Sorted(maps.Keys(c.badValues)) {
		err = cmp.Or(c.badValues[name], err)
	}
	return err
}

// parse finds the command, and sets its flags.
func parse(args []string) (*commandLine, error) {
	c := newCommandLine(program)
	if err := c.parse(args); err != nil {
		return nil, err
	}
	name, rest := "", c.args
	if len(rest) > 0 {
		name, rest = rest[0], rest[1:]
	}
	switch {
	case name == "help" || name == "h":
		return parse(append([]string{"--help"}, rest...))
	case c.wantsHelp && name != "":
		rest = []string{"--help"}
	case c.printout != "":
		return c, nil
	}
	for _, cmd := range commands() {
		if cmd.name == name {
			c = newCommandLine(cmd, cmd.define)
			return c, c.parse(rest)
		}
	}
	return nil, noSuchCommand(name)
}

func (c *commandLine) parse(args []string) error {
	version := c.under("").Bool("version", false, "print the version")
	set := flag.NewFlagSet("", flag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.BoolVar(&c.wantsHelp, "help", false, "")
	set.BoolVar(&c.wantsHelp, "h", false, "")
	for _, f := range c.flags() {
		set.Var(f.Value, f.Name, "")
		if short := c.shortName(f.Name); short != "" {
			set.Var(f.Value, short, f.Name) // its usage is the long name, for given
		}
	}
	err := c.sortWords(set, args)
	set.Visit(func(f *flag.Flag) { c.given[cmp.Or(f.Usage, f.Name)] = true })
	switch {
	case c.wantsHelp: // whatever follows it
		c.printout = c.help()
	case err != nil:
		return c.explain(err)
	case *version:
		c.printout = "mcp-bridge version " + currentVersion() + "\n"
	}
	return nil
}

func (c *commandLine) shortName(flag string) string {
	switch {
	case flag == "header":
		return "H"
	case flag == "version" && c.name == program.name:
		return "v"
	}
	return ""
}

// sortWords gives the flags to set, and keeps the other words. Flags may follow a URL or a file,
// but not a command: neither one of ours, nor the server's.
func (c *commandLine) sortWords(set *flag.FlagSet, args []string) error {
	if c.name == program.name || c.name == "serve" {
		err := set.Parse(args)
		c.args = set.Args()
		return err
	}
	for len(args) > 0 && args[0] != "--" {
		// Parse gets one flag at a time, since it would stop at a word, and drop a "--".
		count := 1
		if strings.HasPrefix(args[0], "-") && takesValue(set.Lookup(strings.TrimLeft(args[0], "-"))) {
			count = min(2, len(args))
		}
		if err := set.Parse(args[:count]); err != nil {
			return err
		}
		c.args, args = append(c.args, set.Args()...), args[count:]
	}
	c.args = append(c.args, args...)
	return nil
}

// takesValue is false for a switch, and for nil. Every switch is off by default.
func takesValue(f *flag.Flag) bool { return f != nil && f.DefValue != "false" }
