package check

import (
	"cmp"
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

// checkOwnEntry has our own flag parser judge an entry that runs this program. A variable with no
// value here may have one for the client, so only a failure that no value would mend counts.
func (e entry) checkOwnEntry() {
	if !e.isOwn() {
		return
	}
	err, again := e.parseWith("1"), e.parseWith("https://example.com")
	if err == nil || again == nil || err.Error() != again.Error() {
		return
	}
	at := e.Command
	if len(e.Args) > 0 {
		at = e.Args[0]
	}
	e.add(Error, "own-entry", at, "mcp-bridge would not start: "+e.conceal(err.Error()),
		cmp.Or(e.conceal(framing.HintOf(err)), `"mcp-bridge connect --help" lists the flags`))
}

var namedInHeader = lazy(`\$\{(\w+)\}`)

// parseWith parses the entry's arguments, with standIn for each value that is not known here.
func (e entry) parseWith(standIn string) error {
	options := e.Options
	options.StandIn = standIn
	launch := e.Resolve(options)
	var perhaps []string // what connect expands itself, and may inherit; the entry's own come later, and win
	for _, match := range namedInHeader().FindAllStringSubmatch(strings.Join(launch.Argv, " "), -1) {
		if e.file.Client.MayPass(match[1]) {
			perhaps = append(perhaps, match[1]+"="+standIn)
		}
	}
	return e.Parse(launch.Argv[1:], slices.Concat(perhaps, launch.Env), launch.Dir)
}

// conceal masks a quoted value that may be a secret: one from a variable, or a word that stands
// where it should not.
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
