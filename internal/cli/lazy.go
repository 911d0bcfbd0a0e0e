package cli

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"mcp-bridge/bridge/child"
	"mcp-bridge/bridge/keep"
	"mcp-bridge/internal/cli/check"
	"mcp-bridge/internal/cli/records"
	"mcp-bridge/internal/cli/shared"
	"mcp-bridge/internal/cli/watch"
)

// lazyFolder holds the records of --lazy, under the state folder.
const lazyFolder = "lazy"

func lazyFlag(lazy *bool) cli.Flag {
	return &cli.BoolFlag{Name: "lazy", Destination: lazy,
		Usage: "leave the server alone until it is used, and list its tools from a record of its last run"}
}

// openRecords returns nil if there is no state folder. The server then runs as it does without --lazy.
func openRecords(server records.Server, log *slog.Logger) keep.Records {
	home, err := stateHome()
	if err != nil {
		log.Warn("--lazy has no folder for its records", "cause", err, "hint", "set MCP_BRIDGE_HOME")
		return nil
	}
	return records.Open(absolute(filepath.Join(home, lazyFolder)), server, log)
}

// records returns nil without --lazy.
func (o *connectOptions) records(log *slog.Logger) keep.Records {
	if !o.lazy {
		return nil
	}
	var server records.Server
	if o.target.isRemote() {
		server = o.target.remote.describe()
	} else {
		server = describeCommand(o.target.command, &o.target.launch, &o.process, &o.middle)
	}
	server.Settings = append(server.Settings, o.middle.recordSettings("connect")...)
	return openRecords(server, log)
}

// recordsOfCopy returns the records for a copy of --shared, or nil without --lazy. A copy gets the server's
// answers through the background's guards, so its whole command line is part of the records' key.
func (o *connectOptions) recordsOfCopy(entry shared.Entry, log *slog.Logger) keep.Records {
	if !o.lazy {
		return nil
	}
	server := describeCommand(o.target.command, &o.target.launch, &o.process, &o.middle)
	server.Variables = entry.Compared()
	server.Settings = slices.Concat([]string{entry.Version}, entry.Args, entry.Paths)
	return openRecords(server, log)
}

// records returns nil without --lazy.
func (o *serveOptions) records(command child.Command, log *slog.Logger) keep.Records {
	if !o.lazy {
		return nil
	}
	server := describeCommand(command, &o.launch, &o.process, &o.middle)
	if command.Name != "" { // its arguments may hold the values of variables
		server.Label.Name, server.Label.Command = command.Name, nil
		server.Identity = append(server.Identity, command.Name)
	}
	server.Settings = append(server.Settings, o.middle.recordSettings("serve")...)
	return openRecords(server, log)
}

// recordSettings returns the settings, other than the server's, that decide which answers a client
// gets. Guards are left out, because they stand in front of a record.
func (o *middleOptions) recordSettings(command string) []string {
	return []string{currentVersion(), command, fmt.Sprint(o.translate, o.noTranslate, o.maxMessage)}
}

// describeCommand describes a local server for its records. It makes every path absolute, since a copy
// of --shared leaves its working folder.
func describeCommand(command child.Command, launch *launchOptions, process *processOptions, middle *middleOptions) records.Server {
	command.Args, command.Dir = slices.Clone(command.Args), absolute(command.Dir)
	masked := commandRecord(command.Args, command.Dir)
	server := records.Server{
		Label:     records.Label{Command: masked.Command, Dir: masked.Dir},
		Identity:  append([]string{command.Dir}, command.Args...),
		Variables: launch.comparedVariables(command),
		Settings:  []string{fmt.Sprint(process.shared), process.build},
	}
	if filepath.Base(command.Args[0]) != command.Args[0] {
		program, _ := command.Find() // a failure shows at the start
		command.Args[0] = cmp.Or(program, command.Args[0])
	}
	watched := watch.Config{Paths: fullPaths(process.watched), Own: fullPaths(middle.ownFiles())}
	server.Stamps = func() map[string]string {
		stamps := commandStamps(command)
		switch {
		case process.build != "":
			stamps["the watched files"] = watch.Stamp(watched)
		case len(watched.Paths) > 0:
			stamps["the watched files"] = watch.Stamp(watched, command)
		}
		return stamps
	}
	return server
}

// comparedVariables returns the variables that are part of a record's key. It leaves out those that
// only name a window, unless a flag or a config entry sets them.
func (o *launchOptions) comparedVariables(command child.Command) []string {
	entry := shared.Entry{Env: lastOfEachName(command.Env), Given: o.givenNames()}
	inherited := o.inherited()
	for _, variable := range entry.Env {
		if !slices.Contains(inherited, variable) {
			entry.Given = append(entry.Given, nameOf(variable))
		}
	}
	return entry.Compared()
}

// commandStamps has the size and time of the program, and of each argument that is a file.
func commandStamps(command child.Command) map[string]string {
	stamps := map[string]string{}
	add := func(name, path string) {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			stamps[name] = fmt.Sprint(info.Size(), info.ModTime().UnixNano())
		}
	}
	program, _ := command.Find() // a program that has gone has no stamp, which counts as a change
	add("the program", program)
	for i, arg := range command.Args[1:] {
		add(fmt.Sprint("argument ", i+1), environment{dir: command.Dir}.path(arg))
	}
	return stamps
}

func fullPaths(paths []string) (full []string) {
	for _, path := range paths {
		full = append(full, absolute(path))
	}
	return full
}

// dropRecords deletes the server's records after a change of sign-in, since another user may get
// other tools.
func (o *remoteOptions) dropRecords(log *slog.Logger) {
	if kept := openRecords(o.describe(), log); kept != nil {
		kept.Drop()
	}
}

// describe describes a remote server for its records. Its identity is the same under all sign-ins, so
// that logout finds each of its records.
func (o *remoteOptions) describe() records.Server {
	server := records.Server{Label: records.Label{URL: check.Redact(o.typedURL)}, Identity: []string{o.url.String()}}
	if socket := o.network.Socket; socket != "" {
		server.Label.URL = "unix:" + absolute(socket) + ":" + o.url.Path
		server.Identity = append(server.Identity, absolute(socket))
	}
	for name, values := range o.header {
		server.Variables = append(server.Variables, name+"="+strings.Join(values, "\n"))
	}
	in := o.signIn
	server.Settings = []string{
		in.ownCredentials(), in.TokenCommand, in.Profile, string(in.Grant), in.ClientID, in.ClientSecret, in.ClientMetadataURL,
		in.Scope, in.Resource, in.Issuer, in.AuthorizeParams.Encode(), o.network.certFile,
	}
	return server
}
