package clientconfig

import (
	"slices"
	"strings"

	"mcp-bridge/internal/cli/envfile"
)

// Clients returns the clients whose files are known. Where several share a file name, the usual one
// comes first. It is a function, not a variable, so that other commands do not pay for it at start.
func Clients() []*Client {
	editorVariables := []string{
		"${env:NAME}", "${userHome}", "${workspaceFolder}", "${workspaceFolderBasename}", "${pathSeparator}", "${/}",
	}
	editors := slices.Concat(vsCodeFolders, forkFolders)
	claudeKeys := map[string]Role{"cwd": Ignored, "envFile": Ignored, "headersHelper": Harmless, "alwaysLoad": Harmless}
	claudeRemoteTypes := []string{"http", "streamable-http", "sse", "ws"}
	codexKeys := withHarmless(map[string]Role{
		"env_vars": Forwarded, "envFile": Ignored, "headers": Unknown, "http_headers": Headers,
		"env_http_headers": HeaderVariables, "bearer_token_env_var": TokenVariable,
		"enabled_tools": AllowTools, "disabled_tools": DenyTools,
	}, "startup_timeout_sec startup_timeout_ms tool_timeout_sec required supports_parallel_tool_calls "+
		"default_tools_approval_mode tools scopes oauth_resource")
	geminiKeys := withHarmless(map[string]Role{"httpUrl": URL, "envFile": Ignored, "includeTools": AllowTools, "excludeTools": DenyTools},
		"trust authProviderType targetAudience targetServiceAccount")
	return []*Client{{
		Name:         "Claude Code",
		Source:       "@anthropic-ai/claude-code 2.1.358, run",
		userFiles:    []string{"$CLAUDE_CONFIG_DIR/.claude.json", "~/.mcp.json"},
		projectFiles: []string{".mcp.json"},
		otherFiles:   []string{".claude.json"},
		noComments:   true, noTrailingCommas: true,
		sections: []string{"mcpServers"}, perProject: "projects", notServers: "disabledMcpServers",
		keys: claudeKeys, checksShape: true, LocalTypes: []string{"stdio", ""}, RemoteTypes: claudeRemoteTypes,
		variables:     []string{"${NAME}"},
		runsInProject: true, exportsFolders: true,
		passes: allBut("CLAUDE_CODE_OAUTH_TOKEN"),
	}, {
		Name:          "Visual Studio",
		Source:        `Microsoft's "Use MCP servers" for Visual Studio`,
		userFiles:     []string{"~/.mcp.json"},
		projectFiles:  []string{".mcp.json", ".vs/mcp.json"},
		sections:      []string{"servers"},
		variables:     append(slices.Clone(editorVariables), "${input:NAME}"),
		moreVariables: true,
	}, {
		Name:       "a Claude Code plugin",
		Source:     "@anthropic-ai/claude-code 2.1.358, run with --plugin-dir",
		otherFiles: []string{".mcp.json"},
		markerFile: ".claude-plugin/plugin.json", markerText: "${CLAUDE_PLUGIN_ROOT}",
		sections: []string{"mcpServers", ""},
		keys:     claudeKeys, checksShape: true, LocalTypes: []string{"stdio", ""}, RemoteTypes: claudeRemoteTypes,
		variables:      []string{"${NAME}", "${CLAUDE_PLUGIN_ROOT}", "${CLAUDE_PROJECT_DIR}", "${CLAUDE_PLUGIN_DATA}", "${user_config:NAME}"},
		exportsFolders: true,
		passes:         allBut("CLAUDE_CODE_OAUTH_TOKEN"),
	}, {
		Name:   "Claude Desktop",
		Source: "modelcontextprotocol.io, docs/tools/debugging.mdx; DEFAULT_INHERITED_ENV_VARS of the TypeScript SDK",
		userFiles: []string{
			"$CONFIG/Claude/claude_desktop_config.json",
			"$LOCALAPPDATA/Packages/Claude_*/LocalCache/Roaming/Claude/claude_desktop_config.json",
		},
		otherFiles: []string{"claude_desktop_config.json"},
		noComments: true, noTrailingCommas: true, noBOM: true,
		sections: []string{"mcpServers"}, StdioOnly: true, ShortPath: true,
		passes: sdkPasses,
	}, {
		Name:         "Cursor",
		Source:       "cursor.com/docs/mcp",
		userFiles:    []string{"~/.cursor/mcp.json"},
		projectFiles: []string{".cursor/mcp.json", ".cursor/*.json"},
		sections:     []string{"mcpServers"},
		keys:         map[string]Role{"auth": Harmless},
		variables:    editorVariables,
	}, {
		Name:         "VS Code",
		Source:       "microsoft/vscode, extHostMcpNode.ts and envfile.ts; microsoft/vscode-docs, mcp-configuration.md",
		userFiles:    inEditors(vsCodeFolders, "mcp.json", "profiles/*/mcp.json"),
		projectFiles: []string{".vscode/mcp.json", ".vscode/*.json"},
		otherFiles:   []string{"User/mcp.json"},
		sections:     []string{"servers", "mcp/servers"},
		keys:         map[string]Role{"dev": Harmless, "gallery": Harmless, "sandbox": Harmless, "sandboxEnabled": HarmlessIfOff},
		variables: append(slices.Clone(editorVariables), "~", "${workspaceRoot}", "${input:NAME}",
			"${config:NAME}", "${command:NAME}", "${workspaceFolder:NAME}"),
		runsInProject: true,
		passes:        allBut(), appendsPath: true, parseEnvFile: envfile.ParseAsVSCode,
	}, {
		Name:         "Codex",
		Source:       "openai/codex, config/src/mcp_types.rs and rmcp-client/src/utils.rs; @openai/codex 0.177.4, run",
		userFiles:    []string{"$CODEX_HOME/config.toml"},
		projectFiles: []string{".codex/config.toml", ".codex/*.toml"},
		otherFiles:   []string{"[^.]*/config.toml"}, // in a folder with a dot, it is another tool's
		sections:     []string{"mcp_servers"},
		keys:         codexKeys,
		checksShape:  true, oneKind: true, partial: true, NoSSE: true,
		runsInProject: true,
		passes:        codexPasses,
	}, {
		Name:       "a Codex plugin",
		Source:     "Codex's source, parse_plugin_mcp_config",
		otherFiles: []string{".mcp.json"},
		markerFile: ".codex-plugin/plugin.json",
		sections:   []string{"mcpServers", ""},
		keys:       codexKeys, checksShape: true, oneKind: true, NoSSE: true,
		moreVariables: true, cwdFromFile: true,
		passes: codexPasses,
	}, {
		Name:             "Gemini CLI",
		Source:           "google-gemini/gemini-cli, mcp-client.ts and environmentSanitization.ts; @google/gemini-cli 0.72.0, run",
		userFiles:        []string{"~/.gemini/settings.json"},
		projectFiles:     []string{".gemini/settings.json"},
		noTrailingCommas: true, noBOM: true,
		sections: []string{"mcpServers"}, onlyServers: "mcp/allowed", notServers: "mcp/excluded",
		keys:        geminiKeys,
		checksShape: true,
		toolRules:   []string{"tools/exclude"}, toolPrefixes: []string{"mcp_SERVER_", ""},
		variables: []string{"${NAME}", "$NAME"}, emptyIsUnset: true,
		runsInProject: true,
		passes:        geminiPasses, refusedVariables: geminiRefuses(),
		alsoPassed:  "security/environmentVariableRedaction/allowed",
		neverPassed: "security/environmentVariableRedaction/blocked",
	}, {
		Name:       "a Gemini CLI extension",
		Source:     "google-gemini/gemini-cli, docs/extensions/reference.md; @google/gemini-cli 0.72.0, run",
		userFiles:  []string{"~/.gemini/extensions/*/gemini-extension.json"},
		otherFiles: []string{"gemini-extension.json"},
		noComments: true, noTrailingCommas: true, noBOM: true,
		sections:  []string{"mcpServers"},
		keys:      geminiKeys,
		toolRules: []string{"excludeTools"}, toolPrefixes: []string{"mcp_SERVER_", ""},
		variables: []string{"${NAME}", "$NAME", "${extensionPath}", "${workspacePath}", "${pathSeparator}", "${/}"}, emptyIsUnset: true,
		passes: geminiPasses, refusedVariables: geminiRefuses(),
	}, {
		Name:         "opencode",
		Source:       "anomalyco/opencode, config/mcp.ts, config/variable.ts and docs/mcp-servers.mdx",
		userFiles:    []string{"$XDG_CONFIG_HOME/opencode/opencode.json", "$XDG_CONFIG_HOME/opencode/opencode.jsonc"},
		projectFiles: []string{".opencode/opencode.json", ".opencode/opencode.jsonc", "opencode.json", "opencode.jsonc"},
		sections:     []string{"mcp/servers", "mcp"},
		keys:         map[string]Role{"command": CommandLine, "args": Unknown, "env": Unknown, "environment": Env, "envFile": Ignored},
		checksShape:  true, partial: true, LocalTypes: []string{"local"}, RemoteTypes: []string{"remote"},
		toolRules: []string{"tools", "permission", "permissions"}, toolPrefixes: []string{"SERVER_"},
		variables:     []string{"{env:NAME}", "{file:NAME}"},
		runsInProject: true,
		passes:        allBut(),
	}, {
		Name:         "Zed",
		Source:       "zed-industries/zed, ContextServerSettingsContent, context_server_store.rs and stdio_transport.rs",
		userFiles:    []string{"$XDG_CONFIG_HOME/zed/settings.json", "$APPDATA/Zed/settings.json"},
		projectFiles: []string{".zed/settings.json"},
		otherFiles:   []string{"zed/settings.json"},
		sections:     []string{"context_servers"},
		keys:         withHarmless(map[string]Role{"command/path": Command, "cwd": Ignored, "envFile": Ignored}, "source settings remote"),
		nested:       "command", partial: true,
		runsInProject: true,
		passes:        allBut(),
		moreVariables: true, // it starts a command through a shell
	}, {
		Name:       "Windsurf",
		Source:     "docs.windsurf.com/windsurf/cascade/mcp",
		userFiles:  []string{"~/.codeium/windsurf/mcp_config.json"},
		otherFiles: []string{"windsurf/mcp_config.json"},
		sections:   []string{"mcpServers"},
		keys:       map[string]Role{"serverUrl": URL, "disabledTools": DenyTools},
		variables:  []string{"${env:NAME}", "${file:NAME}"},
	}, {
		Name:   "Cline",
		Source: "cline/cline, services/mcp/schemas.ts, McpHub.ts and utils/envExpansion.ts",
		userFiles: append(inEditors(editors, "globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json"),
			"~/.cline/data/settings/cline_mcp_settings.json"),
		otherFiles: []string{"cline_mcp_settings.json"},
		sections:   []string{"mcpServers"},
		keys:       withHarmless(map[string]Role{"envFile": Ignored}, "transportType remoteConfigured metadata"),
		nested:     "transport", checksShape: true,
		LocalTypes: []string{"stdio", ""}, RemoteTypes: []string{"streamableHttp", "sse", ""},
		variables: []string{"${env:NAME}"},
		passes:    sdkPasses,
	}, {
		Name:         "Roo Code",
		Source:       "RooCodeInc/Roo-Code, services/mcp/McpHub.ts and utils/config.ts",
		userFiles:    inEditors(editors, "globalStorage/rooveterinaryinc.roo-cline/settings/mcp_settings.json"),
		otherFiles:   []string{"rooveterinaryinc.roo-cline/settings/mcp_settings.json"},
		projectFiles: []string{".roo/mcp.json"},
		noComments:   true, noTrailingCommas: true, noBOM: true,
		sections:    []string{"mcpServers"},
		keys:        map[string]Role{"envFile": Ignored, "disabledTools": DenyTools, "watchPaths": Harmless},
		checksShape: true, oneKind: true, LocalTypes: []string{"stdio", ""}, RemoteTypes: []string{"streamable-http", "sse", ""},
		variables:     []string{"${env:NAME}", "${workspaceFolder}"},
		runsInProject: true,
		passes:        sdkPasses,
	}, {
		Name:          "Kiro",
		Source:        "kiro.dev/docs/mcp/configuration",
		userFiles:     []string{"~/.kiro/settings/mcp.json"},
		projectFiles:  []string{".kiro/settings/mcp.json"},
		sections:      []string{"mcpServers"},
		keys:          map[string]Role{"disabledTools": DenyTools},
		variables:     []string{"${NAME}"},
		moreVariables: true,
	}, {
		Name:          "Copilot CLI",
		Source:        "github/docs, add-mcp-servers.md; microsoft/vscode-docs, mcp-configuration.md",
		userFiles:     []string{"$COPILOT_HOME/mcp-config.json"},
		projectFiles:  []string{".github/mcp.json"},
		otherFiles:    []string{".copilot/mcp-config.json"},
		sections:      []string{"mcpServers", ""},
		keys:          map[string]Role{"tools": AllowToolsOrAll},
		variables:     []string{"${NAME}"},
		moreVariables: true,
	}, {
		Name:         "mcporter",
		Source:       "mcporter 0.12.3, config-schema.js, config-normalize.js and env.js",
		userFiles:    []string{"~/.mcporter/mcporter.json", "~/.mcporter/mcporter.jsonc"},
		projectFiles: []string{"config/mcporter.json"},
		otherFiles:   []string{"mcporter.json", "mcporter.jsonc"},
		sections:     []string{"mcpServers"},
		keys: withHarmless(map[string]Role{
			"baseUrl": URL, "base_url": URL, "serverUrl": URL, "server_url": URL, "executable": Command, "envFile": Ignored,
			"allowedTools": AllowTools, "allowed_tools": AllowTools, "blockedTools": DenyTools, "blocked_tools": DenyTools,
		}, "auth lifecycle logging clientName client_name tokenCacheDir token_cache_dir oauthCommand oauth_command"),
		splitsCommand: true,
		variables:     []string{"${NAME}", "$env:NAME"}, emptyIsUnset: true,
		cwdFromFile: true, defaultCwd: ".",
		passes: allBut(),
	}, {
		Name:         "Amp",
		Source:       "ampcode.com/news/mcp-permissions; its users' settings files",
		userFiles:    []string{"$XDG_CONFIG_HOME/amp/settings.json", "$XDG_CONFIG_HOME/amp/settings.jsonc"},
		projectFiles: []string{".amp/settings.json", ".amp/settings.jsonc"},
		sections:     []string{"amp.mcpServers"},
		keys:         map[string]Role{"includeTools": AllowTools}, includesByGlob: true,
		toolRules: []string{"amp.tools.disable", "amp.mcpPermissions", "amp.permissions"}, toolPrefixes: []string{"mcp__SERVER__", ""},
		variables: []string{"${NAME}"}, moreVariables: true,
	}}
}

// The folders of VS Code's builds, and of the editors made from it. They are listed by name, because a
// search of the config folder would open other applications' folders, and macOS would ask the user for
// permission.
var (
	vsCodeFolders = []string{"Code", "Code - Insiders", "Code - Exploration", "Code - OSS"}
	forkFolders   = []string{"VSCodium", "Cursor", "Windsurf", "Kiro", "Trae", "Positron", "Antigravity"}
)

// inEditors returns the user files with these names, in each of the editors' folders.
func inEditors(folders []string, names ...string) (files []string) {
	for _, folder := range folders {
		for _, name := range names {
			files = append(files, "$CONFIG/"+folder+"/User/"+name)
		}
	}
	return files
}

// unknownClient stands for every other client, and for a file written for serve --config itself.
func unknownClient() *Client {
	return &Client{
		Name:     "an unknown client",
		sections: []string{"mcpServers"}, onlyServers: "mcp/allowed", notServers: "mcp/excluded",
		keys: map[string]Role{
			"serverUrl": URL, "httpUrl": URL, "baseUrl": URL, "includeTools": AllowTools, "excludeTools": DenyTools, "disabledTools": DenyTools,
		},
		variables: []string{
			"${NAME}", "${env:NAME}", "${input:NAME}",
			"${userHome}", "${workspaceFolder}", "${workspaceFolderBasename}", "${pathSeparator}", "${/}",
		},
	}
}

func withHarmless(keys map[string]Role, harmless string) map[string]Role {
	for key := range strings.FieldsSeq(harmless) {
		keys[key] = Harmless
	}
	return keys
}
