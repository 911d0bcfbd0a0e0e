package e2e

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"mcp-bridge/testdata/kit"
)

// TestCommandLine runs the scripts in testdata/cli. There, "exits N ARGS" runs mcp-bridge and
// expects that exit status.
func TestCommandLine(t *testing.T) {
	t.Parallel()
	binary, fixture := kit.Binary(t), kit.Fixture(t)
	testscript.Run(t, testscript.Params{
		Dir: "testdata/cli",
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, "FIXTURE="+fixture, "MCP_BRIDGE_HOME="+env.WorkDir, "GORACE=atexit_sleep_ms=0")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				status := 0
				err := ts.Exec(binary, args[1:]...)
				if exit, ok := errors.AsType[*exec.ExitError](err); ok {
					status, err = exit.ExitCode(), nil
				}
				ts.Check(err)
				if strconv.Itoa(status) != args[0] {
					ts.Fatalf("exit status %d, want %s", status, args[0])
				}
			},
		},
	})
}

func TestHelpMayFollowAnArgument(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{{"connect", "http://127.0.0.1:1/mcp", "-h"}, {"call", "--help", "greet"}} {
		stdout, _, status := kit.Run(t, args...)
		kit.Equal(t, "status", status, 0)
		kit.Holds(t, stdout, "mcp-bridge "+args[0], "--header")
	}
}

func TestAMistakeBesideASecretDoesNotShowIt(t *testing.T) {
	t.Parallel()
	url := "http://127.0.0.1:" + kit.OwnPort(t) + "/mcp"
	for want, args := range map[string][]string{
		"-H and its value":              {"connect", url, "-HAuthorization:hunter2"},
		"--client-id and its value":     {"connect", url, "--client-id:hunter2"},
		"bad flag syntax":               {"connect", url, "---client-secret=hunter2"},
		"--client-secret and its value": {"connect", url, "--client-secret hunter2"},
		"holds several words":           {"connect --client-secret hunter2"},
		"line break":                    {"connect", url, "--header", "X-Key: hunter2\nA: b"},
		"cannot go with":                {"connect", url, "--header", "Authorization: hunter2", "--token-command", "echo hunter2"},
		"takes a command, not a URL":    {"serve", "--", url + "/hunter2"},
		"flags go after the command":    {"--client-secret=hunter2", "connect", url},
	} {
		_, stderr, status := kit.Run(t, args...)
		kit.Equal(t, "status", status, 2)
		kit.Holds(t, stderr, want, "hint:")
		kit.Lacks(t, stderr, "hunter2")
	}
}

// The library that parses flags has defaults that would change each of these.
func TestRepeatedFlagsKeepTheirValues(t *testing.T) {
	t.Parallel()
	headers := make(chan http.Header, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		select {
		case headers <- req.Header:
		default:
		}
		w.WriteHeader(http.StatusTeapot)
	}))
	defer server.Close()
	_, stderr, status := kit.Run(t, "call", "-H", "X-A: 1,2", server.URL, "--header=X-A: -3", "-H=X-B: --", "--header", "X-B: a=b")
	if status != 1 || len(headers) == 0 {
		t.Fatalf("exit status %d: %s", status, stderr)
	}
	got := <-headers
	kit.Equal(t, "X-A", strings.Join(got["X-A"], " and "), "1,2 and -3")
	kit.Equal(t, "X-B", strings.Join(got["X-B"], " and "), "-- and a=b")
}
