package e2e

import (
	"os/exec"
	"strings"
	"testing"

	"mcp-bridge/testdata/kit"
)

func TestCompletionInPowerShell(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("pwsh"); err != nil {
		t.Skip("needs PowerShell's pwsh on PATH")
	}
	script := "& '" + kit.Binary(t) + "' completion powershell | Out-String | Invoke-Expression\n"
	var want string
	for typed, choices := range map[string]string{
		"che": "check", "serve --conf": "--config --confirm", "completion p": "powershell", "check a": "", "nonsense --x": "",
		"completion ": "bash zsh fish powershell --version --help", "check --he": "--header --help",
	} {
		script += "$line = 'mcp-bridge " + typed + "'; $line + ': ' + (TabExpansion2 $line $line.Length).CompletionMatches.CompletionText\n"
		want += "mcp-bridge " + typed + ": " + choices + "\n"
	}
	cmd := exec.Command("pwsh", "-NoProfile", "-NonInteractive", "-File", kit.File(t, "complete.ps1", script))
	cmd.Dir = t.TempDir() // With no choice it offers files, and there are none here.
	cmd.Env = append(cmd.Environ(), "HOME="+t.TempDir(), "POWERSHELL_TELEMETRY_OPTOUT=1", "POWERSHELL_UPDATECHECK=Off")
	got, err := cmd.CombinedOutput()
	if err != nil {
		t.Error(err)
	}
	kit.Equal(t, "completions", strings.ReplaceAll(string(got), "\r", ""), want)
}
