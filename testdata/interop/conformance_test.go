package interop

import (
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"mcp-bridge/testdata/interop/npm"
	"mcp-bridge/testdata/kit"
)

const goEverythingServer = "github.com/modelcontextprotocol/go-sdk/conformance/everything-server"

// Versions of the Go SDK. The server of the older one speaks only the legacy era.
const (
	legacyGoSDK = "v1.6.1"
	newestGoSDK = "v1.9.1"
)

var newestRevisions = []string{kit.LegacyRevision, kit.ModernRevision}

func TestConformanceServer(t *testing.T) {
	for revision, scored := range map[string]int{kit.LegacyRevision: 30, kit.ModernRevision: 37} {
		t.Run(revision, func(t *testing.T) {
			t.Parallel()
			scoreServer(t, newestGoSDK, revision, scored, scored, nil)
		})
	}
}

func TestConformanceServerTranslated(t *testing.T) {
	t.Parallel()
	scoreServer(t, legacyGoSDK, kit.ModernRevision, 26, 37, failsAroundLegacyServer)
}

// scoreServer runs a revision's server set through serve, around the Go SDK's conformance server.
// A link is a command that stands before that server's.
func scoreServer(t *testing.T, sdkVersion, revision string, passing, scored int, expected map[string]shortfall, link ...string) {
	flags := []string{"--no-auth"}
	if sdkVersion == legacyGoSDK {
		flags = append(flags, "--translate")
	}
	server := kit.Serve(t, slices.Concat(flags, []string{"--"}, link, []string{goProgram(t, goEverythingServer+"@"+sdkVersion)})...)
	dir := t.TempDir()
	// The exit status says only that something failed; the saved checks say what.
	out, _ := node(t, npmBin(t, "conformance"), "server", "--url", server.URL, "--requirements", revision, "-o", dir).CombinedOutput()
	results := savedChecks(t, dir)
	if len(results) == 0 {
		t.Fatalf("the suite saved no results:\n%s", out)
	}
	scenarios := scoredScenarios(t, revision, "Server", scored)
	for _, scenario := range append(scenarios, unscoredServerScenarios[revision+" "+sdkVersion]...) {
		expected[scenario].compare(t, scenario, results["server-"+scenario])
	}
	failed := func(check suiteCheck) bool { return check.Status == "FAILURE" }
	passed := slices.DeleteFunc(scenarios, func(name string) bool { return slices.ContainsFunc(results["server-"+name], failed) })
	if len(passed) != passing {
		t.Errorf("%d of %d scored scenarios passed, want %d", len(passed), scored, passing)
	}
}

// TestConformanceClient runs each revision's client set through connect, with a driver of each era:
//
//	go test ./testdata/interop -run 'ConformanceClient/2026-07-28/driver_2025-11-25/auth/scope-step-up'
func TestConformanceClient(t *testing.T) {
	scored := map[string]int{kit.LegacyRevision: 18, kit.ModernRevision: 32}
	for _, revision := range newestRevisions {
		t.Run(revision, func(t *testing.T) {
			scenarios := append(scoredScenarios(t, revision, "Client", scored[revision]), unscoredClientScenarios...)
			for _, driver := range newestRevisions {
				t.Run("driver_"+driver, func(t *testing.T) {
					for _, scenario := range scenarios {
						t.Run(scenario, func(t *testing.T) { scoreClient(t, kit.Binary(t), revision, driver, scenario) })
					}
				})
			}
		})
	}
}

func scoreClient(t *testing.T, bridge, revision, driver, scenario string) {
	if scenario != "sse-retry" { // It times a reconnection, so it runs alone.
		t.Parallel()
	}
	dir := t.TempDir()
	argv, _ := npm.Isolated("node", npmBin(t, "conformance"), "client", "--command", "node driver.mjs",
		"--scenario", scenario, "--spec-version", revision, "--force", "-o", dir)
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	cmd.Env = append(kit.Command(t).Env, "DRIVER_BRIDGE="+bridge, "DRIVER_REVISION="+driver)
	out, err := cmd.CombinedOutput()
	var expected shortfall
	if driver != revision {
		expected = failsWithOtherDriver[revision+" "+scenario]
	}
	expected.compare(t, scenario, savedChecks(t, dir)[scenario])
	if err != nil && expected.reason == "" {
		t.Errorf("the suite: %v", err)
	}
	// The suite's status would not show a driver that failed beside an expected shortfall.
	if expected.reason != "" && strings.Contains(string(out), "Client exited with code") {
		t.Error("the driver failed")
	}
	if t.Failed() {
		t.Logf("the suite printed:\n%s", out)
	}
}

// scoredScenarios asks the suite for a revision's "Server" or "Client" set.
func scoredScenarios(t *testing.T, revision, role string, want int) []string {
	t.Helper()
	out, err := node(t, npmBin(t, "conformance"), "list", "--requirements", revision).Output()
	if err != nil {
		t.Fatal(err)
	}
	_, list, _ := strings.Cut(string(out), role+" scenarios")
	list, _, _ = strings.Cut(list, "\n\n")
	names := strings.Split(list, "\n  - ")[1:]
	if len(names) != want {
		t.Fatalf("the suite lists %d scenarios, want %d:\n%s", len(names), want, out)
	}
	return names
}

type suiteCheck struct{ ID, Status, ErrorMessage string }

var resultSuffix = regexp.MustCompile(`-\d{4}-\d\d-\d\dT[\d-]+Z/checks\.json$`)

// savedChecks reads the suite's output folder, by scenario.
func savedChecks(t *testing.T, dir string) map[string][]suiteCheck {
	t.Helper()
	results := map[string][]suiteCheck{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !resultSuffix.MatchString(name) {
			return err
		}
		data, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		var checks []suiteCheck
		err = json.Unmarshal(data, &checks)
		results[resultSuffix.ReplaceAllString(name, "")] = checks
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return results
}

// A shortfall is what a scenario is known to fail or warn of. The zero value expects a clean pass.
type shortfall struct {
	checks []string
	reason string
}

// compare fails the test unless exactly the expected checks fell short.
func (s shortfall) compare(t *testing.T, scenario string, checks []suiteCheck) {
	t.Helper()
	short := map[string]string{}
	passed := false
	for _, check := range checks {
		passed = passed || check.Status == "SUCCESS"
		if check.Status == "FAILURE" || check.Status == "WARNING" {
			short[check.ID] = check.Status + ": " + check.ErrorMessage
		}
	}
	if !passed && len(short) == 0 {
		t.Errorf("%s: no check ran", scenario)
	}
	for _, id := range slices.Sorted(maps.Keys(short)) {
		if !slices.Contains(s.checks, id) {
			t.Errorf("%s: %s: %s", scenario, id, short[id])
		}
	}
	for _, id := range s.checks {
		if short[id] == "" {
			t.Errorf("%s: %s no longer falls short; it did because %s", scenario, id, s.reason)
		}
	}
}
