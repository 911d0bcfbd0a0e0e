package cli

import (
	"cmp"
	"encoding/json"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/term"

	"mcp-bridge/internal/cli/logqueue"
)

// A clientEntry is a server in a client's config file.
type clientEntry struct {
	Type    string            `json:"type,omitempty"`
	URL     string            `json:"url,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
	Command string            `json:"command,omitempty"`
	Args    []string          `json:"args,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
}

// entryFor returns the address of the endpoint at path, and the config entry by which a client reaches
// it. The token may be empty.
func (h *host) entryFor(address net.Addr, path, token string) (place string, entry clientEntry) {
	if address.Network() != "unix" {
		entry = clientEntry{Type: "http", URL: "http://" + address.String() + path}
		if token != "" {
			entry.Headers = map[string]string{"Authorization": "Bearer " + token}
		}
		return entry.URL, entry
	}
	// Clients cannot dial a socket themselves, and they start commands in any folder, with any PATH.
	socket, _ := filepath.Abs(address.String())
	self, _ := os.Executable()
	place = "unix:" + cmp.Or(socket, address.String())
	if path != "/mcp" {
		place += ":" + path
	}
	entry = clientEntry{Command: cmp.Or(self, "mcp-bridge"), Args: []string{"connect", place}}
	switch {
	case token == "":
	case h.publishedIn != "": // connect finds a token in that folder, but desktop clients drop the variables that lead to it
		entry.Env = map[string]string{"MCP_BRIDGE_HOME": h.publishedIn}
	default: // the token goes in a variable, since other users can see arguments
		entry.Args = append(entry.Args, "--header", "Authorization:${MCP_BRIDGE_AUTH}")
		entry.Env = map[string]string{"MCP_BRIDGE_AUTH": "Bearer " + token}
	}
	return place, entry
}

// notFound answers 404. It lists the right paths, but only to a caller who could use them.
func (h *host) notFound(w http.ResponseWriter, r *http.Request) {
	admitted := h.auth == nil
	if !admitted {
		_, admitted = h.auth.Authenticate(noResponse{}, r)
	}
	advice := "the Streamable HTTP endpoint's path ends in /mcp"
	if admitted {
		var paths []string
		for _, e := range h.endpoints {
			paths = append(paths, e.path)
		}
		advice = "use " + strings.Join(paths, " or ")
	}
	http.Error(w, "mcp-bridge: nothing is at this path; "+advice, http.StatusNotFound)
}

// noResponse discards an Authenticator's refusal: a client that looks for OAuth's documents must get
// 404, not 401.
type noResponse struct{}

func (noResponse) Header() http.Header         { return http.Header{} }
func (noResponse) Write(p []byte) (int, error) { return len(p), nil }
func (noResponse) WriteHeader(int)             {}

// announce prints each URL on stderr, and a config to paste on stdout. The token is filled
// in only on a terminal: anywhere else, the output may end up in a log.
func (h *host) announce(address net.Addr) {
	token := h.options.launch.token
	withheld := token != "" && !term.IsTerminal(int(os.Stdout.Fd()))
	if withheld {
		token = "${" + tokenVariable + "}"
	}
	entries := map[string]clientEntry{}
	for _, e := range h.endpoints {
		place, entry := h.entryFor(address, e.path, token)
		entries[cmp.Or(e.name, "local")] = entry
		h.logging.say("serving " + place)
	}
	if withheld && (address.Network() != "unix" || h.publishedIn == "") {
		h.logging.say(`clients need the token that "mcp-bridge token" prints`)
	}
	stderr.Flush()                    // on a terminal, those lines come first
	stdout := logqueue.New(os.Stdout) // a stdout that is closed or full must not keep us from serving
	defer stdout.Flush()
	out := json.NewEncoder(stdout)
	out.SetIndent("", "  ")
	_ = out.Encode(map[string]any{"mcpServers": entries}) // neither the value nor the writer can fail
}
