package check

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"mcp-bridge/framing"
	"mcp-bridge/internal/cli/clientconfig"
)

// isOwn reports whether the entry runs this program.
func (e entry) isOwn() bool {
	program := e.launch.Argv[0]
	return program == e.Self || strings.TrimSuffix(strings.ToLower(filepath.Base(program)), ".exe") == "mcp-bridge"
}

// checkOwnEntry runs our own flag parser on an entry that runs this program. A variable with no value
// here may have one for the client. So the entry is parsed with two different stand-ins, and a failure
// counts only if it is the same for both.
func (e entry) checkOwnEntry() {
	if !e.isOwn() {
		return
	}
	e.checkKeysInArguments()
	err, again := e.parseWith("1"), e.parseWith("https://example.com")
	if err == nil || again == nil || err.Error() != again.Error() {
		return
	}
	at := e.Command
	if len(e.Args) > 0 {
		at = e.Args[0]
	}
	// A file that is named by a relative path may well exist in the client's folder.
	missing, isPathError := errors.AsType[*fs.PathError](err)
	inDoubt := isPathError && !filepath.IsAbs(missing.Path) && !e.launch.DirKnown
	e.add(errorIf(!inDoubt), "own-entry", at, "mcp-bridge would not start: "+e.conceal(err.Error()),
		cmp.Or(e.conceal(framing.HintOf(err)), `"mcp-bridge connect --help" lists the flags`))
}

const keyInVariable = "mcp-bridge takes --env NAME, --env-file FILE, and ${NAME} for a variable that only the entry or that file sets"

// checkKeysInArguments warns of an argument that names a variable with a key in it. The client fills
// that in before it starts us, so the list of processes shows the key.
func (e entry) checkKeysInArguments() {
	options := e.Options
	options.StandIn = "1"
	filled := e.Resolve(options).Argv[1:]
	for i, arg := range e.Args {
		if arg.Text == "--" {
			return // what follows is the server's
		}
		isSecretsFlag := i > 0 && secretName().MatchString(e.Args[i-1].Text)
		namesKey := isSecretsFlag || slices.ContainsFunc(namesIn().FindAllStringSubmatch(arg.Text, -1), func(match []string) bool {
			return secretName().MatchString(match[1] + match[2])
		})
		if namesKey && filled[i] != arg.Text && !e.file.Guessed {
			e.add(Warning, "key-in-arguments", arg,
				fmt.Sprintf("%s fills in the variable of argument %d, so the list of processes shows its value", e.file.Client.Name, i+1), keyInVariable)
		}
	}
}

var (
	// namesIn matches the name of a header or of a parameter, or the last word of a variable.
	namesIn = lazy(`([\w-]+)[:=]|\$(?:\{(?:\w+:)?)?([\w-]+)`)
	// namedByUs matches a variable that connect looks up itself, in arguments that are joined by NULs.
	namedByUs = lazy(`\$\{(\w+)\}|--env[=\x00](\w+)\x00`)
)

// parseWith parses the entry's arguments, with standIn for each value that is not known here.
func (e entry) parseWith(standIn string) error {
	options := e.Options
	options.StandIn = standIn
	launch := e.Resolve(options)
	var perhaps []string // variables that connect may inherit; the entry's own come later, and win
	for _, match := range namedByUs().FindAllStringSubmatch(strings.Join(launch.Argv, "\x00"), -1) {
		if name := match[1] + match[2]; e.file.Client.MayPass(name) {
			perhaps = append(perhaps, name+"="+standIn)
		}
	}
	return e.Parse(launch.Argv[1:], slices.Concat(perhaps, launch.Env), launch.Dir)
}

// conceal masks each argument that message quotes, if it may be a secret: if it came from a variable,
// or is not a plain word.
func (e entry) conceal(message string) string {
	return Redact(jsonString().ReplaceAllStringFunc(message, func(literal string) string {
		text, _ := strconv.Unquote(literal) // if it is no Go string, it is none of the arguments
		i := slices.Index(e.launch.Argv[1:], text)
		if i >= 0 && (clientconfig.HoldsVariable(e.Args[i].Text) || !plainWord().MatchString(text)) {
			return mask
		}
		return literal
	}))
}
