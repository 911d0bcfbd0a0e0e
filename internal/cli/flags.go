package cli

import (
	"cmp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// arrange returns args in the form that the library reads.
func arrange(app *cli.App, args []string) []string {
	longNames := map[string]string{"-h": "--help", "-v": "--version"} // the library refuses a mix of the two
	var arranged []string
	for i, arg := range args {
		arranged = append(arranged, cmp.Or(longNames[arg], arg))
		if cmd := app.Command(arg); cmd != nil {
			return append(arranged, flagsFirst(cmd, args[i+1:])...)
		}
	}
	return arranged
}

// flagsFirst lets flags follow a URL or a file. The library stops reading flags at the first other
// word, so this returns the flags, then "--", then the other words with any "--" of their own.
func flagsFirst(cmd *cli.Command, args []string) []string {
	var flags, words []string
	for len(args) > 0 && args[0] != "--" {
		arg := args[0]
		name := strings.TrimPrefix(strings.TrimPrefix(arg, "-"), "-")
		isWord := !strings.HasPrefix(arg, "-") || arg == "-"
		switch {
		case isWord && cmd.Name == "serve": // the server's command begins, and later flags are the server's
			return slices.Concat(flags, args)
		case isWord:
			words, args = append(words, arg), args[1:]
		case name == "help" || name == "h": // the library would take a word for a topic
			return []string{arg}
		case !takesValue(cmd, name):
			flags, args = append(flags, arg), args[1:]
		case len(args) == 1: // the value is missing, which the library reports
			return append(flags, arg)
		default:
			flags, args = append(flags, arg, args[1]), args[2:]
		}
	}
	if cmd.Name == "serve" { // serve takes only a command, so it needs no "--" to tell that from a URL
		return slices.Concat(flags, args)
	}
	return slices.Concat(flags, []string{"--"}, words, args)
}

func takesValue(cmd *cli.Command, name string) bool {
	return slices.ContainsFunc(cmd.Flags, func(f cli.Flag) bool {
		return slices.Contains(spellings(f), name) && f.(cli.DocGenerationFlag).TakesValue()
	})
}

// spellings returns a flag's name, and then its short name if it has one.
func spellings(f cli.Flag) []string {
	if list, ok := f.(listFlag); ok {
		return list.GenericFlag.Names()
	}
	return f.Names()
}

// repeatable makes a flag that may be given many times, and calls add with each value.
// Unlike the library's slice flags, it neither splits a value at commas nor trims it.
func repeatable(add func(value string) error, f cli.GenericFlag) cli.Flag {
	values := new(valueList)
	f.Value = values
	f.Usage += "; repeatable"
	f.Action = func(*cli.Context, any) error {
		for _, value := range *values {
			if err := add(value); err != nil {
				return err
			}
		}
		return nil
	}
	return listFlag{&f, values}
}

// appendTo is the add function of a repeatable flag whose values are checked later.
func appendTo(values *[]string) func(string) error {
	return func(value string) error {
		*values = append(*values, value)
		return nil
	}
}

type listFlag struct {
	*cli.GenericFlag
	values *valueList
}

// Names leaves out the short name, because the library refuses a command line that uses two of
// a flag's names, as in "-H A:1 --header B:2". The short name is still parsed and shown in the help.
func (f listFlag) Names() []string { return []string{f.Name} }

func (f listFlag) IsSet() bool { return len(*f.values) > 0 }

// A valueList accepts every value, because an error from Set would quote it, and it may be a secret.
type valueList []string

func (l *valueList) Set(value string) error {
	*l = append(*l, value)
	return nil
}

func (l *valueList) String() string { return "" }
