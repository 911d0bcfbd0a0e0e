package e2e

import (
	"net/http"
	"strings"
	"testing"

	"mcp-bridge/testdata/kit"
)

// Most clients show only a refusal's status, so its cure has to be in the log.
func TestServeLogsEachKindOfRefusalOnce(t *testing.T) {
	t.Parallel()
	const wrong = "wrong-secret-0123456789"
	for name, test := range map[string]struct {
		method, path, header, value string
		words                       []string
	}{
		"wrong token":   {"POST", "/mcp", "Authorization", "Bearer " + wrong, []string{"wrong token", "mcp-bridge token"}},
		"no token":      {"POST", "/mcp", "Authorization", "", []string{"no token", "Authorization: Bearer"}},
		"a variable":    {"POST", "/mcp", "Authorization", "Bearer ${MCP_BRIDGE_TOKEN}", []string{"did not expand"}},
		"HTTP+SSE":      {"GET", "/mcp", "Accept", "text/event-stream", []string{"HTTP+SSE", "Streamable HTTP"}},
		"HTTP+SSE path": {"GET", "/sse", "Accept", "text/event-stream", []string{"HTTP+SSE", "/mcp"}},
		"origin":        {"POST", "/mcp", "Origin", "http://page.test", []string{"page.test", "--allow-origin"}},
		"host":          {"POST", "/mcp", "Host", "proxy.test", []string{"proxy.test", "--allow-host"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := kit.Serve(t, "--", kit.Fixture(t))
			for range 3 {
				req := s.NewRequest(s.Dial(kit.Legacy), test.method, "")
				req.URL.Path = test.path
				req.Header.Set(test.header, test.value)
				if test.header == "Host" {
					req.Host = test.value
				}
				kit.Equal(t, "refused", s.Do(req).Status >= 400, true)
			}
			s.Stop()
			kit.Equal(t, "warnings", strings.Count(s.Stderr(), "level=WARN"), 1)
			_, warning, _ := strings.Cut(s.Stderr(), "level=WARN")
			kit.Holds(t, warning, test.words...)
			kit.Lacks(t, warning, wrong, kit.Token)
		})
	}
}

func TestServeLogsNoRefusalOfAClientThatWorks(t *testing.T) {
	t.Parallel()
	s := kit.Serve(t, "--", kit.Fixture(t))
	c := s.Dial(kit.Legacy).Open()
	s.Stream(c)
	for _, path := range []string{"/healthz", "/.well-known/oauth-protected-resource"} {
		req, _ := http.NewRequest(http.MethodGet, strings.TrimSuffix(s.URL, "/mcp")+path, nil)
		s.Do(req)
	}
	s.Stop()
	kit.Lacks(t, s.Stderr(), "WARN")
}
