package cli

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

const headerHint = "some clients split arguments at spaces, so use a form without any: " +
	"--header 'Authorization:${AUTH}', with AUTH set to the whole value in the environment"

// readURL returns the server's URL from args. Its errors quote no argument, since any could be a piece
// of a token.
func readURL(c *invocation, args []string) (*url.URL, error) {
	args = slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return arg == "--" })
	switch {
	case len(args) == 0:
		return nil, usageError("%s needs the server's URL", c.name).WithHint("mcp-bridge %s https://mcp.example.com/mcp", c.name)
	case len(args) > 1 && c.IsSet("header"):
		return nil, usageError("%s takes one URL, but got %d arguments; was a --header split?", c.name, len(args)).WithHint(headerHint)
	case endsInPort(args):
		return nil, usageError("%s takes one URL, and no port after it", c.name).WithHint("mcp-bridge %s URL --callback-port %s", c.name, args[1])
	case len(args) > 1:
		return nil, usageError("%s takes one URL, but got %d arguments", c.name, len(args)).
			WithHint("a local server's command goes after \"--\", as in \"mcp-bridge connect -- COMMAND [ARG...]\"")
	}
	address, err := expand("the URL", args[0], c.env)
	if err != nil {
		return nil, err
	}
	target, err := url.Parse(strings.TrimSpace(address))
	if err != nil || target.Hostname() == "" || target.Scheme != "http" && target.Scheme != "https" {
		return nil, usageError("the URL must start with https:// or http://, and name a host").WithHint("mcp-bridge %s https://mcp.example.com/mcp", c.name)
	}
	return target, nil
}

func (o *remoteOptions) addHeader(line string, env environment) error {
	name, value, found := strings.Cut(line, ":")
	name = http.CanonicalHeaderKey(strings.TrimSpace(name))
	if !found || !httpguts.ValidHeaderFieldName(name) {
		return usageError("a --header is not in the form 'Name: value'").WithHint(headerHint)
	}
	value, err := expand("--header "+name, value, env)
	value = strings.TrimSpace(value)
	switch {
	case err != nil:
		return err
	case value == "" || name == "Authorization" && strings.EqualFold(value, "Bearer"):
		return usageError("--header %s has no value", name).WithHint(headerHint)
	case !httpguts.ValidHeaderFieldValue(value):
		return usageError("--header %s holds a line break or another control character", name).WithHint("remove it from the value")
	}
	o.header.Add(name, value)
	return nil
}

// expand replaces each ${VAR} in text, so that a key need not be on the command line. place names the
// argument in an error. A bare $ stays, since tokens can hold one.
func expand(place, text string, env environment) (string, error) {
	before, rest, opened := strings.Cut(text, "${")
	variable, after, closed := strings.Cut(rest, "}")
	if !opened || !closed {
		return text, nil
	}
	value := env.get(variable)
	if value == "" {
		return "", usageError("%s uses the variable %q, which is not set or is empty", place, variable).
			WithHint("set it under \"env\" in the client's config entry, or in an --env-file")
	}
	after, err := expand(place, after, env)
	return before + value + after, err
}
