package check

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
)

// checkOtherBridge offers our entry in place of one that runs mcp-remote, supergateway or mcp-proxy.
func (e entry) checkOtherBridge() {
	other, args := e.otherBridge()
	if other == "" {
		return
	}
	if other == "supergateway" && slices.Contains(args, "--stdio") {
		e.add(Error, "other-bridge", e.Command, "supergateway --stdio serves HTTP, but the client expects stdio",
			"put the server's own command here; to offer it over HTTP, run mcp-bridge serve -- COMMAND")
		return
	}
	r := e.newReplacement()
	r.translate(args)
	if _, ok := r.env["NODE_EXTRA_CA_CERTS"]; ok {
		r.flags = append(r.flags, "--ca-file", r.env["NODE_EXTRA_CA_CERTS"])
		delete(r.env, "NODE_EXTRA_CA_CERTS")
	}
	if _, ok := r.env["API_ACCESS_TOKEN"]; ok && other == "mcp-proxy" {
		r.header("Authorization", "Bearer ${API_ACCESS_TOKEN}")
	}
	if r.url != "" {
		r.offer(e.add(Note, "other-bridge", e.Command, "mcp-bridge connect can do the work of "+other, ""))
	}
}

// otherBridge returns the bridge that the entry runs, also through a launcher, and its arguments.
func (e entry) otherBridge() (name string, args []string) {
	argv := []string{e.Command.Text}
	for _, arg := range e.Args {
		argv = append(argv, arg.Text)
	}
	for i, arg := range argv {
		namesPackage := i > 0 && slices.Contains([]string{"--from", "--with", "--package", "-p"}, argv[i-1])
		if !namesPackage && slices.Contains([]string{"mcp-remote", "supergateway", "mcp-proxy"}, programName(arg)) {
			return programName(arg), argv[i+1:]
		}
	}
	return "", nil
}

// ourFlags gives connect's flags for those of the other bridges.
// A final "=" marks a flag that takes a value; nothing is needed for one that maps to "".
var ourFlags = map[string]string{
	"--allow-http": "--allow-http", "--no-oauth": "--no-oauth",
	"--debug": "--log-level debug", "--silent": "--log-level error",
	"--device-code": "--grant device", "--client-credentials": "--grant client-credentials",
	"--disable-resource-parameter": "--resource none", "--resource=": "--resource",
	"--client-metadata-url=": "--client-metadata-url", "--client-id=": "--client-id",
	"--host=": "--callback-host", "--ignore-tool=": "--deny-tool",
	"--enable-proxy": "", "--transport=": "", "--protocol=": "", "--outputTransport=": "",
}

// otherSwitches are the flags without a value that connect has no use for.
var otherSwitches = []string{
	"--ipv4", "--keep-alive", "--disable-cookies", "--use-id-token", "--skip-issuer-metadata-validation", "--no-verify-ssl",
}

// translate converts the other bridge's arguments to those of connect.
func (r *replacement) translate(args []string) {
	for i := 0; i < len(args); i++ {
		flag, value, joined := strings.Cut(args[i], "=")
		ours, isSwitch := ourFlags[flag]
		switch {
		case flag == "--":
			return // a command follows, which the bridge serves
		case (flag == "--headers" || flag == "-H") && i+2 < len(args): // mcp-proxy takes a name and a value
			r.header(args[i+1], args[i+2])
			i += 2
		case !strings.HasPrefix(flag, "--"):
			r.positional(args[i])
		case isSwitch:
			r.flags = append(r.flags, strings.Fields(ours)...)
		default:
			if !joined && i+1 < len(args) && !strings.HasPrefix(args[i+1], "--") && !slices.Contains(otherSwitches, flag) {
				i++
				value = args[i]
			}
			if !r.option(flag, value) {
				r.left = append(r.left, strings.Fields(flag)[0])
			}
		}
	}
}

// positional takes the URL, and mcp-remote's callback port. Any other word may be part of a secret.
func (r *replacement) positional(arg string) {
	if _, err := strconv.ParseUint(arg, 10, 16); err == nil {
		r.flags = append(r.flags, "--callback-port", arg)
	} else if r.url == "" && (strings.HasPrefix(arg, "http://") || strings.HasPrefix(arg, "https://") || startsWithVariable().MatchString(arg)) {
		r.setURL(arg)
	}
}

var startsWithVariable = lazy(`^(\$|\{env:)`)

// option converts a flag that has a value, and reports whether it could. A client secret is still passed by
// flag: one from MCP_BRIDGE_CLIENT_SECRET would be sent only with --issuer, which the entry does not name.
func (r *replacement) option(flag, value string) (ok bool) {
	switch flag {
	case "--sse", "--streamableHttp":
		r.positional(value)
	case "--header":
		name, text, ok := strings.Cut(value, ":")
		if !ok {
			return false
		}
		r.header(name, text)
	case "--oauth2Bearer":
		r.header("Authorization", "Bearer "+value)
	case "--authorize-param":
		r.flags = append(r.flags, flag, redactQuery(value))
	case "--client-secret": // mcp-proxy has no other grant
		r.clientSecret(value)
		r.flags = append(r.flags, "--grant", "client-credentials")
	case "--static-oauth-client-info", "--static-oauth-client-metadata":
		return r.oauthClient(value)
	default:
		ours, ok := ourFlags[flag+"="]
		if ours != "" {
			r.flags = append(r.flags, ours, Redact(value))
		}
		return ok
	}
	return true
}

func (r *replacement) oauthClient(text string) bool {
	var client struct {
		ID     string `json:"client_id"`
		Secret string `json:"client_secret"`
		Scope  string `json:"scope"`
	}
	if json.Unmarshal([]byte(text), &client) != nil {
		return false
	}
	if client.ID != "" {
		r.flags = append(r.flags, "--client-id", client.ID)
	}
	if client.ID != "" && client.Secret != "" {
		r.clientSecret(client.Secret)
	}
	if client.Scope != "" {
		r.flags = append(r.flags, "--scope", client.Scope)
	}
	return client.ID != "" || client.Scope != ""
}
