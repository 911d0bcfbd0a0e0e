package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// briefly runs the benchmark for long enough to check replies, and too briefly to mean anything.
func briefly(t *testing.T, args ...string) string {
	t.Helper()
	args = append([]string{"run", ".", "-rounds", "1", "-duration", "1ms", "-settle", "10ms", "-longest-pause", "0s"}, args...)
	out, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return string(out)
}

func TestCasesRun(t *testing.T) {
	for want, args := range map[string][]string{
		"| idle copy MB |":          {"-rows", "legacy-legacy|http1|guards|shared", "-cases", "load|latency|MiB|peak|start|afterwards|copies"},
		"| a call with a question ": {"-wide", "-rows", "legacy-legacy|modern-modern|jwt|signed-in|unix"},
	} {
		if out := briefly(t, args...); !strings.Contains(out, want) {
			t.Errorf("%q printed no %q:\n%s", args, want, out)
		}
	}
}

// A slow machine can only add to these figures.
func TestRelayChargesForEachRoundTrip(t *testing.T) {
	out := briefly(t, "-rows", "connect bare", "-cases", "round-trips")
	figures := regexp.MustCompile(`\| bare net/http \| ([\d.]+) \| ([\d.]+) \|`).FindStringSubmatch(out)
	if figures == nil {
		t.Fatalf("no figures in:\n%s", out)
	}
	list, _ := strconv.ParseFloat(figures[1], 64)
	call, _ := strconv.ParseFloat(figures[2], 64)
	if list < 5 || call < 1 {
		t.Errorf("%v round trips for TCP, TLS, initialize, initialized and the list, and %v for a call", list, call)
	}
}

func TestAlteredReplyFailsOnlyItsCell(t *testing.T) {
	dir := t.TempDir()
	script, page := filepath.Join(dir, "alter.sh"), filepath.Join(dir, "page.md")
	const marks = "above\n<!-- The benchmark's output starts here. -->\nstale\n<!-- The benchmark's output ends here. -->\nbelow\n"
	for file, text := range map[string]string{script: `"$BENCH_WORK/bare" connect "$URL" | stdbuf -oL sed s/señor/senor/2`, page: marks} {
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	out := briefly(t, "-connect", "altering sh "+script, "-rows", "altering", "-cases", "8MiB|start", "-page", page)
	if !strings.Contains(out, "wrong reply") {
		t.Errorf("the altered reply was accepted:\n%s", out)
	}
	written, err := os.ReadFile(page)
	want := regexp.MustCompile(`(?s)^above\n.*\| altering \| fails \| [\d.,]+ \|.*\nbelow\n$`)
	if err != nil || !want.Match(written) || strings.Contains(string(written), "stale") {
		t.Errorf("%v; the page is:\n%s", err, written)
	}
}

func TestHostGetsWhatARealServerOffers(t *testing.T) {
	out := briefly(t, "-rows", "local bare$", "-cases", "asleep")
	if want := "| " + capableTools + " | 16 |"; !strings.Contains(out, want) {
		t.Errorf("no %q in:\n%s", want, out)
	}
}
