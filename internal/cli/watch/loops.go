package watch

import (
	"log/slog"
	"maps"
	"path/filepath"
	"time"
)

const (
	// loopWindow is how soon after a restart, or after the file's own last change, a change may be the
	// server's doing.
	loopWindow = 5 * time.Second

	// These say how many restarts in a row such a file may cause without delay. Source code gets more,
	// because autosave and agents save it again and again, and a server seldom writes it.
	maxStreak       = 3
	maxSourceStreak = 300

	// trials is how many more restarts the file may cause after that, each only once it has been
	// unchanged for loopWindow.
	trials = 2
)

// A change describes what happened to one file between two looks.
type change struct {
	path       string
	cameOrWent bool
	byHand     bool // it is code, and holds other code than before
	named      bool // it has a --watch of its own
}

// key returns what the changes of one streak have in common. For a file that came or went that is
// only the extension, since its name may never repeat.
func (c change) key() change {
	if c.cameOrWent && !c.byHand {
		return change{path: filepath.Ext(c.path), cameOrWent: true}
	}
	return change{path: c.path, byHand: c.byHand}
}

// loops keeps a server that writes into its own folder from restarting for ever. No system says who
// wrote a file, so loops looks for a file that changes again after each restart. The restart for such
// a file is first put off until the file rests. If a person was saving it, that restart applies the
// last save. A file that a timer writes never rests, and one that the server writes at its start
// changes again after each trial, so both end up ignored.
type loops struct {
	log       *slog.Logger
	restarted time.Time
	streaks   map[change]*streak // by key
}

func newLoops(log *slog.Logger) loops {
	return loops{log: log, restarted: time.Now(), streaks: map[change]*streak{}}
}

// A streak is a run of changes to one file, each of which may have been caused by the restart before it.
type streak struct {
	excess int           // the restarts that it has asked for, less those that it may cause without delay
	path   string        // of the last change
	last   time.Time     // the time of the last change
	period time.Duration // the last pause that was longer than loopWindow
}

// suspects reports whether changes like c are put off or ignored, and so should delay no call.
func (l *loops) suspects(c change) bool {
	s := l.streaks[c.key()]
	return !c.named && s != nil && s.excess > 0 && time.Since(s.last) < loopWindow
}

// edits takes the changes of one look, and returns the paths that are a reason to restart now.
func (l *loops) edits(changes []change) []string {
	var paths []string
	for _, c := range changes {
		if c.byHand && c.cameOrWent {
			// New code is back in its old place, so it was a build that removed files, and not the server.
			maps.DeleteFunc(l.streaks, func(key change, _ *streak) bool { return key.cameOrWent })
		}
		if c.named || c.byHand && l.counts(c) {
			paths = append(paths, c.path)
		}
	}
	if len(paths) > 0 {
		return paths // files that changed along with these, such as a source map, are no sign of a loop
	}
	for _, c := range changes {
		if !c.byHand && l.counts(c) {
			paths = append(paths, c.path)
		}
	}
	return append(paths, l.rested()...)
}

// counts reports whether a change is a reason to restart now.
func (l *loops) counts(c change) bool {
	s := l.streakOf(c)
	isFirstSinceRestart := !s.last.After(l.restarted)
	s.path, s.last = c.path, time.Now()
	if !isFirstSinceRestart {
		return s.excess <= 0
	}
	s.excess++
	switch {
	case s.excess <= 0:
	case s.excess <= trials:
		l.log.Info("this keeps changing, so the restart waits until it has rested for "+loopWindow.String(), "path", c.path)
	case s.excess == trials+1:
		l.log.Warn("this changes after every restart, so it is taken for the server's own, and ignored while that goes on",
			"path", c.path, "hint", "if you are editing it, save it again after "+loopWindow.String()+", or name it with a --watch of its own")
	}
	return s.excess <= 0
}

// streakOf returns the streak that c carries on, or a new one.
func (l *loops) streakOf(c change) *streak {
	s := l.streaks[c.key()]
	if s == nil {
		s = new(streak)
	}
	pause := min(time.Since(s.last), time.Since(l.restarted))
	isRegular := (pause - s.period).Abs() < pause/10 // as a slow timer is, or a slow build
	if s.last.IsZero() || pause >= loopWindow && !isRegular {
		*s = streak{excess: firstExcess(c, s)}
	}
	if pause >= loopWindow {
		s.period = pause
	}
	l.streaks[c.key()] = s
	return s
}

func firstExcess(c change, before *streak) int {
	switch {
	case c.byHand:
		return -maxSourceStreak
	case before.excess > trials: // the file was the server's, and one trial will show whether it still is
		return trials - 1
	}
	return -maxStreak
}

// noteRestart records a restart. It also ends the streak of each file that the last server had the
// time to write, and did not.
func (l *loops) noteRestart() {
	ran := time.Since(l.restarted)
	maps.DeleteFunc(l.streaks, func(_ change, s *streak) bool {
		return s.last.Before(l.restarted) && ran >= loopWindow && (s.excess <= 0 || ran > s.period)
	})
	l.restarted = time.Now()
}

// rested returns the files whose restart was put off, and is now due.
func (l *loops) rested() (paths []string) {
	for _, s := range l.streaks {
		putOff := s.excess > 0 && s.excess <= trials && s.last.After(l.restarted)
		if putOff && time.Since(s.last) >= loopWindow {
			paths = append(paths, s.path)
		}
	}
	return paths
}
