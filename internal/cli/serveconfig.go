package cli

import (
	"cmp"
	"strings"

	"mcp-bridge/bridge/guard"
	"mcp-bridge/framing"
	"mcp-bridge/internal/cli/clientconfig"
)

// configOptions says what the flags add to each entry of a config file.
func (o *launchOptions) configOptions() clientconfig.Options {
	return clientconfig.Options{Dir: o.dir, Inherited: o.inherited(), Env: append(o.given(), o.env...), FromFiles: o.ours.fromFiles}
}

// addConfig offers each stdio server of a client's config file. It starts none.
func (h *host) addConfig(path string) error {
	file, err := clientconfig.Read(path)
	if err != nil {
		return err
	}
	for _, fault := range file.Faults {
		if fault.Code != "strict-json" { // which matters only to the client
			h.log.Warn(fault.Cause, "place", fault.Place, "hint", fault.Fix)
		}
	}
	entries, elsewhere := file.EntriesAt(cmp.Or(h.options.launch.dir, "."))
	for _, entry := range elsewhere {
		h.log.Info("left out a server of another project; --dir names the project", "server", entry.Name, "project", entry.Project)
	}
	for _, entry := range entries {
		switch {
		case entry.Disabled || !entry.IsLocal():
			h.log.Info("left out a server that is remote, disabled or defined elsewhere", "server", entry.Name)
		case entry.Name == "" || strings.HasPrefix(entry.Name, "."):
			h.log.Warn("left out a server whose name is empty or begins with a dot; rename it", "place", entry.Place(clientconfig.Value{}))
		default:
			h.addEntry(entry.Name, entry.Resolve(h.options.launch.configOptions()))
		}
	}
	if len(h.endpoints) > 0 {
		return nil
	}
	hint := `an entry needs a "command"; "mcp-bridge check" on the file says more`
	if len(elsewhere) > 0 {
		hint = "it has servers for single projects, such as " + elsewhere[0].Project + "; start in that folder, or name it with --dir"
	}
	return framing.Failf("%s has no stdio server to offer", path).WithHint("%s", hint)
}

// addEntry offers one entry of the file. It offers a broken entry too, so that its callers learn what
// is wrong.
func (h *host) addEntry(name string, launch clientconfig.Launch) {
	if len(launch.Allow)+len(launch.Deny) > 0 {
		h.log.Info("the file limits this server's tools, as --allow-tool and --deny-tool would", "server", name)
	}
	for _, fault := range launch.Faults {
		if fault.Weight == clientconfig.Doubtful {
			h.log.Warn(fault.Cause, "server", name, "place", fault.Place)
		}
	}
	command := h.options.launch.command(launch.Argv)
	command.Env, command.Dir = launch.Env, launch.Dir
	broken := launch.Err()
	h.add(guard.Listed{Name: name, Allow: launch.Allow, Deny: launch.Deny}, command, broken)
	if broken == nil {
		_, broken = command.Find() // each start looks again, so installing the program is enough
	}
	if broken != nil {
		h.log.Warn("this server cannot start", "server", name, "cause", broken, "hint", framing.HintOf(broken))
	}
}
