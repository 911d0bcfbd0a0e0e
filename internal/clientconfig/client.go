package clientconfig

import (
	"path/filepath"
	"strings"
)

// A Client is an application that starts MCP servers, with the rules of its config file.
type Client struct {
	Name    string
	Section string // the key that holds the servers

	StrictJSON bool // refuses comments and trailing commas
	StdioOnly  bool // takes no remote entry in this file

	ShellVariables  bool // expands ${NAME} and ${NAME:-default}
	EditorVariables bool // expands ${env:NAME}, ${workspaceFolder} and their kin
}

// The clients whose files are known by name. Other stands for the rest, and accepts what any of them does.
var (
	ClaudeCode    = Client{Name: "Claude Code", Section: "mcpServers", StrictJSON: true, ShellVariables: true}
	ClaudeDesktop = Client{Name: "Claude Desktop", Section: "mcpServers", StrictJSON: true, StdioOnly: true}
	Cursor        = Client{Name: "Cursor", Section: "mcpServers", EditorVariables: true}
	VSCode        = Client{Name: "VS Code", Section: "servers", EditorVariables: true}
	Codex         = Client{Name: "Codex", Section: "mcp_servers"}
	Other         = Client{Name: "an unknown client", Section: "mcpServers", ShellVariables: true, EditorVariables: true}
)

func isTOML(path string) bool { return strings.EqualFold(filepath.Ext(path), ".toml") }

// clientOf tells whose file this is: by its absolute path if that says, else by its top-level keys.
func clientOf(path string, top map[string]any) Client {
	name, folder := strings.ToLower(filepath.Base(path)), filepath.Base(filepath.Dir(path))
	switch {
	case isTOML(path):
		return Codex
	case name == "claude_desktop_config.json":
		return ClaudeDesktop
	case name == ".mcp.json", name == ".claude.json":
		return ClaudeCode
	case folder == ".cursor":
		return Cursor
	case folder == ".vscode", top[VSCode.Section] != nil && top[Other.Section] == nil:
		return VSCode
	}
	return Other
}
