package check

import (
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"mcp-bridge/internal/terminal"
)

var (
	// lostBackslash is a Windows path in which \t, \n or the like was read as an escape.
	lostBackslash = lazy(`^([\w-]+=)?([A-Za-z]:|\.\.?)(\\.*)?[\x08\f\n\r\t]`)
	cmdWithMore   = lazy(`^/[cC] +\S`)
)

// checkWindowsPitfalls looks for mistakes that are common on Windows, and reports whether it found
// one. Such a mistake explains the command's other faults.
func (e entry) checkWindowsPitfalls() bool {
	before := e.Report.Count(Error)
	e.checkBackslashes()
	e.checkCmdArguments()
	e.checkPowerShellScript()
	return e.Report.Count(Error) > before
}

func (e entry) checkBackslashes() {
	for _, v := range e.Strings() {
		if lostBackslash().MatchString(v.Text) && redact(v.Name, v.Text) == v.Text {
			typed := terminal.Escape(v.Text)
			e.add(Error, "backslash", v, fmt.Sprintf(`in "%s", a single backslash is read as an escape: \t is a tab, and \n a line break`, Redact(typed)),
				fmt.Sprintf("double each backslash: %q", Redact(typed)))
		}
	}
}

func (e entry) checkCmdArguments() {
	if !strings.EqualFold(programName(e.Command.Text), "cmd") || len(e.Args) == 0 || !cmdWithMore().MatchString(e.Args[0].Text) {
		return
	}
	words := strings.Fields(e.Args[0].Text)
	shown := 2 // "/c" and the program; what follows may be secret
	if len(words) > 3 && words[2] == "-y" {
		shown = 4
	}
	e.add(Error, "unsplit-arguments", e.Args[0], "argument 1 is several, joined by spaces",
		"give each its own string: "+argumentList(words[:shown], len(words) > shown || len(e.Args) > 1))
}

func (e entry) checkPowerShellScript() {
	if runtime.GOOS == "windows" && strings.EqualFold(filepath.Ext(e.Command.Text), ".ps1") {
		e.add(Error, "needs-interpreter", e.Command, "Windows cannot start a .ps1 file as a program",
			`write "command": "powershell", `+argumentList([]string{"-NoProfile", "-File", e.Command.Text}, len(e.Args) > 0))
	}
}

// argumentList writes the setting "args". An ellipsis stands for more of them.
func argumentList(words []string, more bool) string {
	items := slices.Clone(words)
	for i, word := range words {
		items[i] = fmt.Sprintf("%q", Redact(word))
	}
	if more {
		items = append(items, "…")
	}
	return `"args": [` + strings.Join(items, ", ") + "]"
}
