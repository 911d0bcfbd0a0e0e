package watch

import (
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const tick = 100 * time.Millisecond

// An outcome is what came of ten minutes of changes to one file.
type outcome struct {
	restarts   int
	slowest    time.Duration // from a change to the restart that took it in
	lastIsLost bool
	warned     bool
}

// play changes a file at each tick at which writes says so, on a fake clock.
func play(t *testing.T, c change, writes func(sinceStart, sinceRestart time.Duration) bool) (h outcome) {
	synctest.Test(t, func(*testing.T) {
		var log strings.Builder
		start := time.Now()
		l := newLoops(slog.New(slog.NewTextHandler(&log, nil)))
		var changed time.Time
		for time.Since(start) < 10*time.Minute {
			time.Sleep(tick)
			var changes []change
			if writes(time.Since(start), time.Since(l.restarted)) {
				changed, changes = time.Now(), []change{c}
			}
			if len(l.edits(changes)) > 0 {
				l.noteRestart()
				h.restarts++
				h.slowest = max(h.slowest, time.Since(changed))
			}
		}
		h.lastIsLost, h.warned = changed.After(l.restarted), strings.Contains(log.String(), "WARN")
	})
	return h
}

func TestAServersOwnWritesComeToRest(t *testing.T) {
	for name, writes := range map[string]func(_, sinceRestart time.Duration) bool{
		"at its start":       func(_, d time.Duration) bool { return d == tick },
		"twice at its start": func(_, d time.Duration) bool { return d == tick || d == 2*time.Second },
		"after a slow build": func(_, d time.Duration) bool { return d == 20*time.Second },
		"each second":        func(_, d time.Duration) bool { return d%time.Second == 0 },
		"each minute":        func(_, d time.Duration) bool { return d%time.Minute == 0 },
	} {
		if h := play(t, change{path: "state.json"}, writes); h.restarts > maxStreak+trials {
			t.Errorf("%s: %+v", name, h)
		}
	}
	atStart := func(_, d time.Duration) bool { return d == tick }
	if h := play(t, change{path: "version.py", byHand: true}, atStart); h.restarts > maxSourceStreak+trials {
		t.Errorf("source code: %+v", h)
	}
}

func TestAPersonsLastSaveTakesEffect(t *testing.T) {
	for saves := range time.Duration(8) {
		for _, pause := range []time.Duration{300 * time.Millisecond, time.Second, 4 * time.Second} {
			writes := func(d, _ time.Duration) bool { return d%pause == 0 && d <= (saves+1)*pause }
			if h := play(t, change{path: "prompt.md"}, writes); h.lastIsLost || h.warned || h.slowest > loopWindow {
				t.Errorf("%d saves, one each %v: %+v", saves+1, pause, h)
			}
		}
	}
}

func TestSourceCodeRestartsAtOnceHoweverFastItIsSaved(t *testing.T) {
	writes := func(d, _ time.Duration) bool { return d <= 200*tick }
	if h := play(t, change{path: "server.py", byHand: true}, writes); h.restarts != 200 || h.slowest != 0 {
		t.Errorf("%+v", h)
	}
}

func TestAFileThatWasTakenForTheServersCountsAgain(t *testing.T) {
	writes := func(d, sinceRestart time.Duration) bool {
		return d < time.Minute && sinceRestart == tick || d == 2*time.Minute
	}
	if h := play(t, change{path: "prompt.md"}, writes); h.lastIsLost || !h.warned {
		t.Errorf("%+v", h)
	}
}

// It writes at each message: at a call each minute or so, and at the handshake after a restart.
func TestAServerThatWritesAtEachRequestRestartsOnceForABurst(t *testing.T) {
	calls := []time.Duration{time.Minute, 3 * time.Minute, 7 * time.Minute}
	writes := func(d, sinceRestart time.Duration) bool { return sinceRestart == tick || slices.Contains(calls, d) }
	if h := play(t, change{path: "requests.jsonl"}, writes); h.restarts > maxStreak+trials+len(calls) {
		t.Errorf("%+v", h)
	}
}
