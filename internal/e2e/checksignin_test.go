package e2e

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"mcp-bridge/testdata/authmock"
	"mcp-bridge/testdata/kit"
)

// gatedFixture starts the fixture behind a mock that wants OAuth.
func gatedFixture(t *testing.T, options authmock.Options) *authmock.Mock {
	remote, err := url.Parse(kit.StartRemote(t).URL)
	if err != nil {
		t.Fatal(err)
	}
	options.MCP = &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL, r.Out.Host = remote, "" }}
	return authmock.Start(t, options)
}

func TestCheckReportsOAuthAndUsesAStoredToken(t *testing.T) {
	t.Parallel()
	mock := gatedFixture(t, authmock.Options{Scope: "files", Issuer: func(_ *authmock.Mock, doc map[string]any) {
		delete(doc, "client_id_metadata_document_supported")
	}})
	report := runCheck(t, []string{"warning deprecated-registration", "error sign-in"}, append(mock.Env(), "check", mock.URL)...)
	if fact := report.Get("facts", "sign-in").Str(); !strings.Contains(fact, mock.Issuer) || !strings.Contains(fact, "files") ||
		!strings.Contains(report.Get("findings", 1, "fix").Str(), "mcp-bridge login") {
		t.Errorf("got %s", string(report))
	}
	mock.Expect("register", 0)
	mock.Expect("tab", 0)

	if _, stderr, status := kit.Run(t, append(mock.Env(), "login", mock.URL)...); status != 0 {
		t.Fatal(stderr)
	}
	mock.ExpireTokens()
	report = runCheck(t, []string{loggingNote, "warning deprecated-registration"}, append(mock.Env(), "check", mock.URL)...)
	if strings.Contains(string(report), "secret-") {
		t.Errorf("a token is in %s", string(report))
	}
	mock.Expect("tab", 1)
}

func TestCheckReportsOAuthThatListingDoesNotNeed(t *testing.T) {
	t.Parallel()
	mock := gatedFixture(t, authmock.Options{Needs: func(string) string { return "-" }})
	report := runCheck(t, []string{loggingNote, "warning deprecated-registration"}, append(mock.Env(), "check", mock.URL)...)
	kit.Holds(t, report.Get("facts", "sign-in").Str(), mock.Issuer, "not for every request")
}

func TestCheckReportsBadOAuthMetadata(t *testing.T) {
	t.Parallel()
	mock := gatedFixture(t, authmock.Options{Issuer: func(_ *authmock.Mock, doc map[string]any) { doc["issuer"] = "https://other.example" }})
	runCheck(t, []string{"error oauth-metadata", "error sign-in"}, append(mock.Env(), "check", mock.URL)...)
}

func TestCheckReportsAFixedToken(t *testing.T) {
	t.Parallel()
	address := kit.Serve(t, "MCP_BRIDGE_HOME="+t.TempDir(), "--", kit.Fixture(t)).URL // so it is not our own
	if fix := runCheck(t, []string{"error sign-in"}, "check", address).Get("findings", 0, "fix").Str(); !strings.Contains(fix, "mcp-bridge token") {
		t.Errorf("the fix is %q", fix)
	}
	runCheck(t, []string{"error sign-in"}, "check", address, "--header", "Authorization: Bearer "+checkSecret)
	runCheck(t, []string{loggingNote}, "check", address, "--header", "Authorization: Bearer "+kit.Token)
}

func TestCheckBlamesNoTokenForAFailureOnTheWay(t *testing.T) {
	t.Parallel()
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
	defer proxy.Close()
	for want, args := range map[string][]string{
		"answered HTTP 502": {"https://mcp.test/mcp", "--proxy", proxy.URL},
		"HTTP 502":          {"https://mcp.test/mcp", "--proxy", proxy.URL, "--no-oauth"},
		"exit status 7":     {kit.StartRemote(t).URL, "--token-command", "exit 7"},
	} {
		report := runCheck(t, []string{"error no-answer"}, append([]string{"check"}, args...)...)
		kit.Holds(t, report.Get("findings", 0, "cause").Str(), want)
	}
}
