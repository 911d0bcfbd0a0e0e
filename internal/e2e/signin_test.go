package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"mcp-bridge/testdata/authmock"
	"mcp-bridge/testdata/kit"
)

// A gated server is the fixture behind the mock's sign-in.
type gated struct {
	*authmock.Mock
	t *testing.T
}

func startGated(t *testing.T, opts authmock.Options, fixtureFlags ...string) gated {
	t.Parallel()
	target, err := url.Parse(kit.StartRemote(t, fixtureFlags...).URL)
	if err != nil {
		t.Fatal(err)
	}
	opts.MCP = &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host, r.Out.Host = target.Scheme, target.Host, ""
			if r.In.URL.Path != "/messages" {
				r.Out.URL.Path = target.Path
			}
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}
	return gated{authmock.Start(t, opts), t}
}

// connect starts a copy. Leading NAME=VALUE arguments set variables. No secret may reach its log.
func (g gated) connect(era kit.Era, args ...string) *kit.Client {
	c := kit.Connect(g.t, era, slices.Concat(g.Env(), args, []string{g.URL})...)
	g.t.Cleanup(func() { g.holdsNoSecret(c.Process.Stderr()) })
	return c
}

func (g gated) holdsNoSecret(text string) {
	g.t.Helper()
	if strings.Contains(text, "secret-") || strings.Contains(text, authmock.ClientSecret) {
		g.t.Errorf("a secret shows in:\n%s", text)
	}
}

// run runs login or logout, and checks its status and its words.
func (g gated) run(status int, says string, args ...string) {
	g.t.Helper()
	stdout, stderr, got := kit.Run(g.t, slices.Concat(g.Env(), args[:1], []string{g.URL}, args[1:])...)
	g.holdsNoSecret(stdout + stderr)
	if got != status || !strings.Contains(stdout+stderr, says) {
		g.t.Fatalf("%q ended with %d, want %d and %q:\n%s%s", args, got, status, says, stdout, stderr)
	}
}

func sayHi(c *kit.Client) *kit.Call { return c.StartTool("say", `{"text":"hi"}`) }

func (g gated) answered(call *kit.Call) {
	g.t.Helper()
	if got := call.Wait(); got.Text() != "hi" {
		g.t.Fatalf("the call gave %v", got)
	}
}

func (g gated) works(c *kit.Client) *kit.Client {
	g.t.Helper()
	g.answered(sayHi(c))
	return c
}

func (g gated) fails(c *kit.Client, words ...string) {
	g.t.Helper()
	problem := sayHi(c).Wait().Problem()
	g.holdsNoSecret(problem)
	if strings.Contains(problem, "may have run") {
		g.t.Errorf("a refused call is said to have run: %s", problem)
	}
	for _, word := range words {
		if !strings.Contains(problem, word) {
			g.t.Errorf("the error %q does not say %q", problem, word)
		}
	}
}

func (g gated) storeFiles() []string {
	files, _ := filepath.Glob(filepath.Join(kit.Home(g.t), "oauth", "*.json"))
	return files
}

func TestSignInAcrossEras(t *testing.T) {
	for _, client := range kit.Eras {
		for _, server := range kit.Eras {
			t.Run(fmt.Sprint(client, "-", server), func(t *testing.T) {
				g := startGated(t, authmock.Options{}, "-era", string(server))
				c := g.works(g.connect(client, "--log-level=debug").Open())
				c.Process.AwaitStderr(g.Requests("tab")[0].Body)
				g.ExpireTokens()
				g.works(c).Process.Stop()
				g.works(g.connect(client).Open())
				g.Expect("tab", 1)
				g.Expect("refresh_token", 1)
			})
		}
	}
}

func TestSignInOverHTTPAndSSE(t *testing.T) {
	g := startGated(t, authmock.Options{}, "-sse", "-era", "legacy")
	c := g.works(g.connect(kit.Legacy).Open())
	g.ExpireTokens()
	g.works(c)
	g.Expect("tab", 1)
	g.Expect("refresh_token", 1)
}

func TestSignInBeginsAtAnyRequest(t *testing.T) {
	for _, era := range kit.Eras {
		t.Run(string(era), func(t *testing.T) {
			g := startGated(t, authmock.Options{Scope: "read", Needs: func(body string) string {
				if strings.Contains(body, "tools/call") {
					return "write"
				}
				return "-"
			}})
			c := g.connect(era).Open()
			kit.Succeeded(t, c.Call("tools/list", "{}"))
			g.Expect("tab", 0)
			g.works(c)
			if scope := g.Expect("tab", 2)[1].Form.Get("scope"); scope != "read write" {
				t.Errorf("the step-up asked for %q", scope)
			}
		})
	}
}

func TestFiveCopiesOpenOneTab(t *testing.T) {
	g := startGated(t, authmock.Options{Manual: true})
	var copies []*kit.Client
	var calls []*kit.Call
	for range 5 {
		c := g.connect(kit.Modern)
		copies, calls = append(copies, c), append(calls, sayHi(c))
	}
	for _, c := range copies {
		c.Process.AwaitStderr("sign")
	}
	g.Approve(g.NextTab())
	for _, call := range calls {
		g.answered(call)
	}
	g.Expect("tab", 1)
	g.Expect("register", 1)
}

func TestTenCopiesSendOneRefresh(t *testing.T) {
	for _, lapse := range []string{"before the start", "while they run"} {
		t.Run(lapse, func(t *testing.T) {
			g := startGated(t, authmock.Options{ExpiresIn: map[string]int{"before the start": -1}[lapse]})
			g.run(0, "Signed in", "login")
			g.Set(func(o *authmock.Options) { o.ExpiresIn = 0 })
			var copies []*kit.Client
			for range 10 {
				copies = append(copies, g.connect(kit.Modern))
				if lapse == "while they run" {
					g.works(copies[len(copies)-1])
				}
			}
			g.ExpireTokens()
			var calls []*kit.Call
			for _, c := range copies {
				calls = append(calls, sayHi(c))
			}
			for _, call := range calls {
				g.answered(call)
			}
			g.Expect("refresh_token", 1)
			g.Expect("tab", 1)
		})
	}
}

func TestLoginSurvivesAKilledCopy(t *testing.T) {
	for _, next := range []string{"waiting", "started later"} {
		t.Run(next, func(t *testing.T) {
			g := startGated(t, authmock.Options{Manual: true})
			throwaway := g.connect(kit.Modern)
			throwaway.Start("server/discover", "{}")
			tab := g.NextTab()
			if next == "started later" {
				throwaway.Process.Kill()
			}
			c := g.connect(kit.Modern)
			call := sayHi(c)
			c.Process.AwaitStderr(tab)
			if next == "waiting" {
				throwaway.Process.Kill()
				kit.Eventually(t, "the second copy's turn", func() bool { return strings.Count(c.Process.Stderr(), tab) == 2 })
			}
			g.Approve(tab)
			g.answered(call)
			g.Expect("tab", 1)
		})
	}
}

func TestClientThatGivesUpDuringTheLogin(t *testing.T) {
	g := startGated(t, authmock.Options{Manual: true})
	c := g.connect(kit.Modern)
	probe := c.Start("server/discover", "{}")
	tab := g.NextTab()
	probe.Cancel()
	c.Era, c.Revision = kit.Legacy, kit.LegacyRevision
	first := c.Start("initialize", c.InitializeParams())
	g.Approve(tab)
	kit.Succeeded(t, first.Wait())
	g.Expect("tab", 1)
}

func TestEndOfInputEndsTheLogin(t *testing.T) {
	g := startGated(t, authmock.Options{Manual: true})
	c := g.connect(kit.Legacy)
	hello := c.Start("initialize", c.InitializeParams())
	tab, _ := url.Parse(g.NextTab())
	c.Process.Stdin.Close()
	if problem := hello.Wait().Problem(); !strings.Contains(problem, "mcp-bridge login") {
		t.Errorf("the error %q does not name the login command", problem)
	}
	c.Process.Wait()
	callback, _ := url.Parse(tab.Query().Get("redirect_uri"))
	if conn, err := net.Dial("tcp", callback.Host); err == nil {
		conn.Close()
		t.Error("the callback port is still open")
	}
	g.Set(func(o *authmock.Options) { o.Manual = false })
	g.run(0, "Signed in", "login")
}

func TestClosingASessionOpensNoTab(t *testing.T) {
	g := startGated(t, authmock.Options{}, "-era", "legacy")
	c := g.works(g.connect(kit.Legacy).Open())
	g.RevokeGrants()
	if status := c.Process.Stop(); status != 0 {
		t.Errorf("the status is %d", status)
	}
	g.Expect("register", 1)
	if strings.Count(c.Process.Stderr(), "/authorize?") != 1 {
		t.Errorf("a second login began:\n%s", c.Process.Stderr())
	}
}

func TestSignInFailuresDoNotOpenTheBreaker(t *testing.T) {
	g := startGated(t, authmock.Options{})
	c := g.works(g.connect(kit.Modern))
	g.ExpireTokens()
	g.Set(func(o *authmock.Options) {
		o.Intercept = func(w http.ResponseWriter, r *http.Request) bool {
			if r.URL.Path == "/token" {
				http.Error(w, r.Form.Encode(), http.StatusServiceUnavailable)
			}
			return r.URL.Path == "/token"
		}
	})
	for range 12 {
		g.fails(c, "refresh the token", "503")
	}
	g.Set(func(o *authmock.Options) { o.Intercept = nil })
	g.works(c)
	g.Expect("tab", 1)
}

// Each token is born expired, so a copy is always refreshing or writing the store when it is
// killed. Every fourth round starts with a login instead. MCP_BRIDGE_TEST_FULL=1 runs 200 rounds.
func TestKillsNeverBreakTheStore(t *testing.T) {
	rounds := kit.Size(12, 200)
	g := startGated(t, authmock.Options{ExpiresIn: -1, Reusable: true})
	random := rand.New(rand.NewPCG(1, 2))
	for round := range rounds {
		if round%4 == 0 {
			g.run(0, "", "logout")
		}
		before := len(g.Requests(""))
		victim := g.connect(kit.Modern)
		var calling sync.WaitGroup
		calling.Go(func() {
			for !victim.Process.Exited() {
				sayHi(victim).Within(2 * time.Millisecond)
			}
		})
		kit.Eventually(t, "the first request", func() bool { return len(g.Requests("")) > before })
		time.Sleep(time.Duration(random.Int64N(int64(30 * time.Millisecond))))
		victim.Process.Kill()
		calling.Wait()

		for _, file := range g.storeFiles() {
			if data, err := os.ReadFile(file); err != nil || !json.Valid(data) {
				t.Fatalf("round %d left %q, %v", round, data, err)
			}
		}
		if round%4 == 0 { // the user of a killed login may have met a closed port
			g.run(0, "Signed in", "login")
			continue
		}
		next := g.works(g.connect(kit.Modern)).Process
		next.Stop()
		if strings.Contains(victim.Process.Stderr()+next.Stderr(), "to sign in") {
			t.Fatalf("round %d lost the sign-in", round)
		}
	}
	t.Logf("%d kills among %d refreshes", rounds, len(g.Requests("refresh_token")))
	if files, _ := os.ReadDir(filepath.Join(kit.Home(t), "oauth")); len(files) > 4 {
		t.Errorf("files pile up: %v", files)
	}
}

func TestLoginAndLogout(t *testing.T) {
	g := startGated(t, authmock.Options{})
	g.run(0, "Not signed in", "logout")
	g.run(0, "Signed in", "login")
	g.run(0, "Signed in", "login", "--profile", "work")
	bearer := func(args ...string) string {
		g.works(g.connect(kit.Modern, args...))
		calls := g.Requests("mcp")
		return calls[len(calls)-1].Header.Get("Authorization")
	}
	work := bearer("--profile", "work")
	if bearer() == work {
		t.Error("two profiles share a token")
	}
	for _, file := range g.storeFiles() {
		if info, err := os.Stat(file); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
			t.Errorf("%s: %v, %v", file, info.Mode(), err)
		}
	}
	g.run(0, "revoked", "logout")
	g.Expect("revoke", 2)
	if len(g.storeFiles()) != 1 || bearer("--profile", "work") != work {
		t.Errorf("logout left %v, or ended the other profile", g.storeFiles())
	}
	g.Expect("tab", 2)
}

func TestLogoutSaysWhenTokensMayStillWork(t *testing.T) {
	g := startGated(t, authmock.Options{Intercept: func(w http.ResponseWriter, r *http.Request) bool {
		return r.URL.Path == "/revoke" && kit.Respond(w, http.StatusServiceUnavailable, "text/plain", "later")
	}})
	g.run(0, "Signed in", "login")
	g.run(1, "deleted here, but may still work", "logout")
	kit.Equal(t, "stored files", len(g.storeFiles()), 0)
}

func TestVendorFlagsReachTheIssuer(t *testing.T) {
	g := startGated(t, authmock.Options{Audience: "a,b=c", IssuerPath: "/tenant", Issuer: func(m *authmock.Mock, doc map[string]any) {
		doc["issuer"] = "http://" + m.IssuerAddr
		delete(doc, "code_challenge_methods_supported")
	}})
	issuer := "http://" + g.IssuerAddr
	g.run(1, "--issuer", "login")
	g.run(1, "--assume-pkce", "login", "--issuer", issuer)
	g.run(1, "--authorize-param", "login", "--issuer", issuer, "--assume-pkce")
	port := kit.OwnPort(t)
	g.works(g.connect(kit.Modern, "MCP_BRIDGE_CLIENT_ID="+authmock.ClientID, "MCP_BRIDGE_CLIENT_SECRET="+authmock.ClientSecret,
		"--issuer", issuer, "--assume-pkce", "--authorize-param", "audience=a,b=c", "--scope", "a b", "--scope", "c",
		"--resource", "api://x", "--callback-host", "localhost", "--callback-port", port))
	form := g.Expect("tab", 2)[1].Form
	for name, want := range map[string]string{
		"client_id": authmock.ClientID, "scope": "a b c", "resource": "api://x", "redirect_uri": "http://localhost:" + port + "/callback",
	} {
		if form.Get(name) != want {
			t.Errorf("%s is %q, want %q", name, form.Get(name), want)
		}
	}
}

func TestSignInWithoutABrowser(t *testing.T) {
	t.Run("device", func(t *testing.T) {
		g := startGated(t, authmock.Options{})
		login := kit.Launch(t, kit.Command(t, append(g.Env(), "login", g.URL, "--grant", "device")...))
		login.AwaitStderr("user_code=")
		g.Approve(regexp.MustCompile(`\S+user_code=\S+`).FindString(login.Stderr()))
		if status := login.Wait(); status != 0 {
			t.Fatalf("login ended with %d:\n%s", status, login.Stderr())
		}
		g.works(g.connect(kit.Modern))
		g.Expect("tab", 0)
	})
	t.Run("client credentials, then a token command", func(t *testing.T) {
		g := startGated(t, authmock.Options{})
		g.works(g.connect(kit.Modern, "--grant", "client-credentials", "--client-id", authmock.ClientID, "--client-secret", authmock.ClientSecret))
		calls := g.Requests("mcp")
		token := strings.TrimPrefix(calls[len(calls)-1].Header.Get("Authorization"), "Bearer ")
		c := g.works(g.connect(kit.Modern, "--log-level=debug", "--token-command", "echo "+token))
		g.ExpireTokens()
		g.fails(c, "--token-command")
		g.Expect("tab", 0)
	})
	t.Run("a browser that does not start", func(t *testing.T) {
		g := startGated(t, authmock.Options{})
		c := g.connect(kit.Modern, "BROWSER=no-such-browser")
		call := sayHi(c)
		c.Process.AwaitStderr("could not start a browser")
		g.Approve(regexp.MustCompile(`\S+/authorize\S+`).FindString(c.Process.Stderr()))
		g.answered(call)
	})
	t.Run("a browser that fails", func(t *testing.T) {
		if runtime.GOOS == "windows" {
			t.Skip("there is no program named false")
		}
		g := startGated(t, authmock.Options{})
		c := g.connect(kit.Modern, "BROWSER=false")
		call := sayHi(c)
		c.Process.AwaitStderr("exit status 1")
		warning := regexp.MustCompile(`WARN.* address="(\S+)"`).FindStringSubmatch(c.Process.Stderr())
		if warning == nil {
			t.Fatalf("no warning has the address:\n%s", c.Process.Stderr())
		}
		g.Approve(warning[1])
		g.answered(call)
	})
	t.Run("switched off", func(t *testing.T) {
		g := startGated(t, authmock.Options{})
		g.fails(g.connect(kit.Modern, "--no-oauth"), "401")
		g.fails(g.connect(kit.Modern, "--log-level=debug", "--header", "authorization: Bearer secret-mine"), "401")
		g.Expect("metadata", 0)
	})
}

func TestSignInFlagMistakes(t *testing.T) {
	t.Parallel()
	for says, args := range map[string][]string{
		"device":                {"connect", "--grant", "password"},
		"--client-secret":       {"connect", "--grant", "client-credentials", "--client-id", "a"},
		"--client-id":           {"connect", "--client-secret", "secret-1"},
		"https":                 {"connect", "--client-metadata-url", "http://a.test/c.json"},
		"localhost":             {"connect", "--callback-host", "0.0.0.0"},
		"65535":                 {"connect", "--callback-port", "70000"},
		"NAME=VALUE":            {"connect", "--authorize-param", "audience"},
		"code_challenge_method": {"connect", "--authorize-param", "code_challenge_method=plain"},
		"--issuer":              {"connect", "--issuer", "auth.test"},
		"--resource":            {"connect", "--resource", "https://a.test/#x"},
		"--token-command":       {"connect", "--token-command", "echo secret-1", "--grant", "device"},
		"Authorization":         {"connect", "--header", "Authorization: secret-1", "--scope", "a"},
		"--no-oauth":            {"login", "--no-oauth"},
		"--proxy":               {"connect", "--proxy", "ftp://u:secret-1@a.test"},
		"--client-key":          {"connect", "--client-key", "key.pem"},
	} {
		_, stderr, status := kit.Run(t, append(args, "http://127.0.0.1:"+kit.OwnPort(t)+"/mcp")...)
		if status != 2 || !strings.Contains(stderr, says) || strings.Contains(stderr, "secret-1") {
			t.Errorf("%q ended with %d, want 2 and %q:\n%s", args, status, says, stderr)
		}
	}
}
