package cli

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"
)

// The scripts list the words themselves, so that nothing of the line that is being typed is run.
const (
	bashCompletion = `_mcp_bridge() {
	local choices= word=${COMP_WORDS[COMP_CWORD]}
	if ((COMP_CWORD == 1)); then
		choices=%q
	elif [[ $word == -* || ${COMP_WORDS[1]} == completion ]]; then
		case ${COMP_WORDS[1]} in
%s		esac
	fi
	COMPREPLY=($(compgen -W "$choices" -- "$word"))
}
complete -o default -F _mcp_bridge mcp-bridge
`
	zshCompletion = `#compdef mcp-bridge
_mcp-bridge() {
	local choices=
	if ((CURRENT == 2)); then
		choices=%q
	elif [[ $PREFIX == -* || $words[2] == completion ]]; then
		case $words[2] in
%s		esac
	fi
	compadd -- ${=choices} || _files
}
if [[ $funcstack[1] == _mcp-bridge ]]; then _mcp-bridge; else compdef _mcp-bridge mcp-bridge; fi
`
	powerShellCompletion = `Register-ArgumentCompleter -Native -CommandName mcp-bridge, mcp-bridge.exe -ScriptBlock {
	param($word, $line, $cursor)
	$before = @($line.CommandElements.Extent | Where-Object EndOffset -lt $cursor)
	$choices = ''
	if ($before.Count -eq 1) {
		$choices = %q
	} elseif ($word.StartsWith('-') -or $before[1].Text -eq 'completion') {
		switch ($before[1].Text) {
%s		}
	}
	-split $choices | Where-Object { $_ -and $_.StartsWith($word) }
}
`
)

func completionCommand() command {
	return newCommand(&printOptions{print: printCompletion}, &cli.Command{
		Name:        "completion",
		Usage:       "print a script that completes commands and flags in a shell",
		UsageText:   "mcp-bridge completion bash|zsh|fish|powershell",
		Description: "Examples:\n  source <(mcp-bridge completion bash)\n  mcp-bridge completion powershell | Out-String | Invoke-Expression",
	})
}

func printCompletion(args []string) error {
	name := strings.Join(args, " ")
	if name == "fish" {
		_, err := fmt.Print(fishCompletion())
		return err
	}
	const posixCase = "\t\t%s) choices=%q ;;\n"
	shell, known := map[string]struct{ script, oneCase string }{
		"bash":       {bashCompletion, posixCase},
		"zsh":        {zshCompletion, posixCase},
		"powershell": {powerShellCompletion, "\t\t%q { $choices = %q }\n"},
	}[name]
	if !known {
		return usageError("completion needs the name of a shell").WithHint("use bash, zsh, fish or powershell")
	}
	var names []string
	var cases strings.Builder
	for _, cmd := range commands() {
		names = append(names, cmd.Name)
		var choices []string
		if cmd.Name == "completion" {
			choices = []string{"bash", "zsh", "fish", "powershell"}
		}
		for _, f := range cmd.Flags {
			choices = append(choices, "--"+f.Names()[0])
		}
		fmt.Fprintf(&cases, shell.oneCase, cmd.Name, strings.Join(choices, " ")+" --help")
	}
	_, err := fmt.Printf(shell.script, strings.Join(names, " ")+" help", cases.String())
	return err
}

// fishCompletion has a line for each word, since fish shows what each means.
func fishCompletion() string {
	quote := strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace
	script := "complete -c mcp-bridge -n '__fish_seen_subcommand_from completion' -f -a 'bash zsh fish powershell'\n"
	for _, cmd := range commands() {
		script += fmt.Sprintf("complete -c mcp-bridge -n __fish_use_subcommand -f -a %s -d '%s'\n", cmd.Name, quote(cmd.Usage))
		for _, f := range cmd.Flags {
			described := f.(cli.DocGenerationFlag)
			usage := strings.ReplaceAll(described.GetUsage(), "`", "")
			spec := strings.Join(spellings(f), " -s ")
			if described.TakesValue() {
				spec += " -r"
			}
			script += fmt.Sprintf("complete -c mcp-bridge -n '__fish_seen_subcommand_from %s' -l %s -d '%s'\n", cmd.Name, spec, quote(usage))
		}
	}
	script += "complete -c mcp-bridge -n __fish_use_subcommand -f -a help -d 'show help'\n"
	return script + "complete -c mcp-bridge -l help -s h -d 'show help'\ncomplete -c mcp-bridge -n __fish_use_subcommand -l version -d 'print the version'\n"
}
