package clientconfig

import (
	"maps"
	"slices"
	"strings"
)

// A Client describes an application that starts MCP servers. Each known client is a row of the table
// in clients.go.
//
// A rule that its source does not confirm is left at the zero value, and leads to no finding.
// A path inside a file is written with slashes, as in "mcp/allowed".
type Client struct {
	Name   string
	Source string // where the row comes from

	// Where its files are.
	userFiles    []string // below one of the folders of [folderNamed]; they may hold *
	projectFiles []string // below a project; one with * is recognized, but not searched for
	otherFiles   []string // path endings of files that belong to no project, wherever they are
	markerFile   string   // if clients share a file name, this file beside it shows that it is this client's
	markerText   string   // this text inside the file shows the same

	// What its parser refuses.
	noComments, noTrailingCommas, noBOM bool

	// Where its servers stand.
	sections    []string // the first of these that the file has is used; "" is the top of the file
	perProject  string   // holds a further section for each project, by folder
	onlyServers string   // lists the only servers that run
	notServers  string   // lists servers that do not run

	// Its keys and types.
	keys          map[string]Role // beyond commonKeys, or in their place
	nested        string          // a key that may hold further keys of the entry
	checksShape   bool            // refuses a number for a string, and a command that holds arguments
	splitsCommand bool            // takes the command and its arguments as one string or one list
	oneKind       bool            // refuses an entry with both a command and a url
	partial       bool            // another file or an extension may supply an entry's command
	LocalTypes    []string        // those it takes with a command; "" is none
	RemoteTypes   []string        // likewise with a url
	StdioOnly     bool            // takes no remote entry in this file
	NoSSE         bool            // does not speak HTTP+SSE
	ShortPath     bool            // is started by the desktop, whose PATH is not a shell's

	// What switches tools off, outside the entries.
	toolRules      []string
	toolPrefixes   []string // what those rules put before a tool's name; SERVER is the server's
	includesByGlob bool     // its list of allowed tools may hold * and ?

	// Its variables.
	variables      []string // the forms that it expands; the first names an environment variable
	moreVariables  bool     // it may expand other forms too
	emptyIsUnset   bool     // the default in ${NAME:-default} also replaces an empty value
	runsInProject  bool     // a server with no cwd starts in the project's folder
	cwdFromFile    bool     // a relative cwd begins at the file's folder
	defaultCwd     string   // with cwdFromFile, that of an entry with none
	exportsFolders bool     // a server's environment has the folders that its variables name

	// The environment that it passes on.
	passes           func(name, value string) bool  // nil stands for the basic variables
	alsoPassed       string                         // lists variables that are passed in any case
	neverPassed      string                         // lists variables that are not
	refusedVariables []string                       // an entry cannot set these
	appendsPath      bool                           // an entry's PATH is added to the inherited one
	parseEnvFile     func(string) ([]string, error) // nil stands for the rules of --env-file
}

// A Role is what a key of an entry means.
type Role int

// The roles. An entry with an Unknown key is not served, since the key may restrict it.
const (
	Unknown       Role = iota
	Harmless           // ignoring it lifts no restriction on the server
	HarmlessIfOff      // a restriction that only the client can enforce, so it must be false
	Ignored            // means something to other clients, and nothing to this one

	Type
	Enabled
	Disabled

	Command
	CommandLine // the command and its arguments, as one list
	Args
	Dir
	Env
	EnvFile
	Forwarded // lists variables to pass on

	URL
	Headers
	HeaderVariables // maps a header to the variable that holds its value
	TokenVariable   // names the variable that holds a bearer token

	AllowTools
	AllowToolsOrAll // the same, but "*" allows all
	DenyTools
)

// commonKeys returns the keys that most clients share. The keys about approval are harmless to ignore,
// because whichever client calls the tool asks for approval itself.
func commonKeys() map[string]Role {
	return withHarmless(map[string]Role{
		"type": Type, "enabled": Enabled, "disabled": Disabled, "command": Command, "args": Args,
		"cwd": Dir, "env": Env, "envFile": EnvFile, "url": URL, "headers": Headers,
	}, "name title description note notes comment _comment $comment // icon version timeout autoApprove alwaysAllow oauth")
}

// allKeys returns every key that the client's entries may have.
func (c *Client) allKeys() map[string]Role {
	keys := commonKeys()
	maps.Copy(keys, c.keys)
	return keys
}

// KeyFor returns the client's usual key for a role, or "" if it has none.
func (c *Client) KeyFor(role Role) (usual string) {
	keys := c.allKeys()
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		if keys[key] == role && (usual == "" || len(key) < len(usual)) {
			usual = key
		}
	}
	return usual
}

// meantRole guesses what a key was meant as, if it is misspelt or another client's.
func meantRole(key string) Role {
	return map[string]Role{
		"cmd": Command, "command": Command, "arg": Args, "args": Args, "arguments": Args,
		"env": Env, "envs": Env, "environment": Env, "cwd": Dir, "workingdirectory": Dir,
		"url": URL, "serverurl": URL, "httpurl": URL, "header": Headers, "headers": Headers, "httpheaders": Headers,
		"includetools": AllowTools, "enabledtools": AllowTools, "allowedtools": AllowTools,
		"excludetools": DenyTools, "disabledtools": DenyTools,
	}[plainSpelling(key)]
}

func plainSpelling(key string) string {
	return strings.ToLower(strings.NewReplacer("_", "", "-", "").Replace(key))
}

// Section returns the key under which the client's servers usually stand.
func (c *Client) Section() string {
	key, _, _ := strings.Cut(c.sections[0], "/")
	return key
}

// Reference returns the client's way to name an environment variable, such as ${env:NAME}, or "" if it has none.
func (c *Client) Reference() string {
	if len(c.variables) == 0 {
		return ""
	}
	return c.variables[0]
}

// MayPass reports whether the client could hand its own variable of this name to a server.
func (c *Client) MayPass(name string) bool { return c.passes == nil || c.passes(name, "") }
