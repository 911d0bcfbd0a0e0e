package e2e

// The records of --lazy are a cache: one that does not fit, or is damaged, costs a start and nothing else.

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"mcp-bridge/testdata/kit"
)

const day = 24 * time.Hour

func lazyFolder(t *testing.T) string { return filepath.Join(kit.Home(t), "lazy") }

func lazyRecords(t *testing.T) []string {
	paths, _ := filepath.Glob(filepath.Join(lazyFolder(t), "*.record"))
	return paths
}

func lazyRecordsBut(t *testing.T, known []string) []string {
	return slices.DeleteFunc(lazyRecords(t), func(path string) bool { return slices.Contains(known, path) })
}

func readText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// editLazyRecords fails the test unless edit changes each record, of which there must be one.
func editLazyRecords(t *testing.T, edit func(string) string) {
	t.Helper()
	paths := lazyRecords(t)
	if len(paths) == 0 {
		t.Fatal("there is no record")
	}
	for _, path := range paths {
		text := readText(t, path)
		edited := edit(text)
		if edited == text {
			t.Fatalf("the edit does not apply to %.500s", text)
		}
		writeFile(t, path, edited)
	}
}

var savedField = regexp.MustCompile(`"saved":"[^"]+"`)

// ageLazyRecords makes the records say that they were saved this long ago.
func ageLazyRecords(t *testing.T, age time.Duration) {
	t.Helper()
	saved := `"saved":"` + time.Now().Add(-age).Format(time.RFC3339) + `"`
	editLazyRecords(t, func(text string) string { return savedField.ReplaceAllLiteralString(text, saved) })
}

func setModified(t *testing.T, path string, modified time.Time) {
	t.Helper()
	if err := os.Chtimes(path, time.Time{}, modified); err != nil {
		t.Fatal(err)
	}
}

func TestLazyKeepsARecordForEachKindOfClient(t *testing.T) {
	eachLazy(t, lazySetup.isSameEra, func(t *testing.T, e *lazyEntry) {
		kinds := []func(*kit.Client){
			nil,
			func(c *kit.Client) { c.Name = "another host" },
			func(c *kit.Client) { c.Capabilities = `{"sampling":{}}` },
		}
		if e.client == kit.Legacy {
			kinds = append(kinds, func(c *kit.Client) { c.Revision = "2025-06-18" })
		}
		var shown [][]kit.JSON
		for i, kind := range kinds {
			e.prepare = kind
			e.offer(toolWith(fmt.Sprint("only_for_kind_", i)))
			shown = append(shown, e.miss())
		}
		for i, kind := range kinds {
			e.prepare = kind
			w := e.sleeping()
			w.wantShown(shown[i])
			w.closeAsleep()
		}
	})
}

func copyOfProgram(t *testing.T, path string) string {
	t.Helper()
	copied := filepath.Join(t.TempDir(), filepath.Base(path))
	// A child that another test starts meanwhile would inherit the open file, and make it "busy".
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := os.WriteFile(copied, []byte(readText(t, path)), 0o700); err != nil {
		t.Fatal(err)
	}
	return copied
}

func TestLazyRecordIsOfOneCommandAndItsFiles(t *testing.T) {
	eachLazy(t, func(s lazySetup) bool { return s.isLocalSameEra() && s.client == kit.Legacy }, func(t *testing.T, e *lazyEntry) {
		folder := t.TempDir()
		script := filepath.Join(folder, "server.py")
		writeFile(t, script, "first")
		e.command = copyOfProgram(t, e.command)
		e.addFlags("--dir", folder)
		e.fixtureFlags = append(e.fixtureFlags, "server.py", ".")
		e.miss()

		writeFile(t, filepath.Join(folder, "notes.txt"), "This changes the time of the argument that is a folder.")
		e.variables = []string{"TMUX_PANE=%7", "CLAUDE_CODE_SESSION_ID=another"}
		e.sleeping().closeAsleep()

		yesterday := time.Now().Add(-day)
		for _, change := range []struct {
			what string
			make func()
		}{
			{"the script's time", func() { setModified(t, script, yesterday) }},
			{"the script's size", func() { writeFile(t, script, "second"); setModified(t, script, yesterday) }},
			{"the program's time", func() { setModified(t, e.command, yesterday) }},
			{"an argument", func() { e.fixtureFlags = append(e.fixtureFlags, "more") }},
			{"a variable", func() { e.variables = []string{"REGION=eu"} }},
			{"an --env", func() { e.addFlags("--env", "COLOUR=red") }},
			{"the folder", func() { e.flags[slices.Index(e.flags, folder)] = t.TempDir() }},
		} {
			t.Log("changing", change.what)
			change.make()
			e.secondWindow().closeAsleep()
		}
	})
}

func TestLazyRecordOfARemoteIsOfOneKey(t *testing.T) {
	eachLazy(t, func(s lazySetup) bool { return s.way == byURL && s.isSameEra() }, func(t *testing.T, e *lazyEntry) {
		e.addFlags("--header", "X-Key: ${KEY}")
		e.variables = []string{"KEY=hunter2-one"}
		e.secondWindow().closeAsleep()
		e.variables = []string{"KEY=hunter2-other"}
		e.secondWindow().closeAsleep()
		for _, path := range lazyRecords(t) {
			kit.Lacks(t, readText(t, path), "hunter2")
		}
	})
}

func TestLazyNamesTheVariableThatCausedAStartAndKeepsNoValue(t *testing.T) {
	eachLazy(t, lazySetup.isLocalSameEra, func(t *testing.T, e *lazyEntry) {
		e.addFlags("--env", "GIVEN=hunter2-given", "--env-file", kit.File(t, "keys.env", "FILED=hunter2-filed\n"))
		e.variables = []string{"PER_WINDOW=hunter2-one", "STEADY=hunter2-steady"}
		e.miss()
		e.variables[0] = "PER_WINDOW=hunter2-other"
		w := e.start().open()
		w.close()
		kit.Holds(t, w.bridge.Stderr(), "PER_WINDOW")
		kit.Lacks(t, w.bridge.Stderr(), "hunter2", "STEADY")

		kit.Equal(t, "has records", len(lazyRecords(t)) > 0, true)
		for _, path := range lazyRecords(t) {
			kit.Lacks(t, readText(t, path), "hunter2", kit.Token)
			info, err := os.Stat(path)
			kit.Equal(t, "the record is private", err == nil && (info.Mode().Perm() == 0o600 || runtime.GOOS == "windows"), true)
		}
	})
}

func TestLazyDamagedRecordIsAMiss(t *testing.T) {
	eachLazy(t, func(s lazySetup) bool { return s.way == byCommand && s.isSameEra() }, func(t *testing.T, e *lazyEntry) {
		want := e.miss()
		for what, damage := range map[string]func(string) string{
			"empty":           func(string) string { return "" },
			"torn early":      func(text string) string { return text[:20] },
			"torn at a line":  func(text string) string { return text[:strings.LastIndex(text[:len(text)-1], "\n")+1] },
			"torn at its end": func(text string) string { return text[:len(text)-5] },
			"zeros":           func(text string) string { return strings.Repeat("\x00", len(text)) },
			"altered":         func(text string) string { return strings.Replace(text, `"capabilities"`, `"capabilitiez"`, 1) },
			"a later version": func(text string) string { return strings.Replace(text, `"version":1,`, `"version":2,`, 1) },
		} {
			t.Log("the record is", what)
			editLazyRecords(t, damage)
			kit.Equal(t, "the opening", fmt.Sprint(e.miss()), fmt.Sprint(want))
		}
		e.sleeping().wantShown(want)
	})
}

func TestLazyWorksWhereItCannotWrite(t *testing.T) {
	eachLazy(t, lazySetup.isSameEra, func(t *testing.T, e *lazyEntry) {
		writeFile(t, lazyFolder(t), "A file in the folder's place stops root too.")
		want := e.miss()
		w := e.start().open()
		w.wantShown(want)
		w.Works()
		w.close()
		kit.Equal(t, "warnings", strings.Count(w.bridge.Stderr(), "cannot update its record"), 1)
	})
}

func TestLazyFiftyCopiesAtOnceLeaveOneWholeRecord(t *testing.T) {
	eachLazy(t, func(s lazySetup) bool { return s == lazySetup{byCommand, kit.Legacy, kit.Legacy} }, func(t *testing.T, e *lazyEntry) {
		openAll := func() (windows []*lazyWindow) {
			for range 50 {
				windows = append(windows, e.start())
			}
			var all sync.WaitGroup
			for _, w := range windows {
				all.Go(func() { w.open().close() })
			}
			all.Wait()
			return windows
		}
		first := openAll()
		files, _ := os.ReadDir(lazyFolder(t))
		kit.Equal(t, "files", len(files), 1)
		second := openAll()
		second[0].wantAsleep()
		for _, w := range slices.Concat(first, second) {
			w.wantShown(first[0].shown)
			kit.Lacks(t, w.bridge.Stderr(), "cannot update its record")
		}
	})
}

// manyTools returns n tools whose descriptions hold words.
func manyTools(n int, words string) (tools []string) {
	for i := range n {
		tools = append(tools, toolWith(fmt.Sprint("tool_", i), `"description":`+kit.Quote(words)))
	}
	return tools
}

func TestLazyKilledWhileItWritesLeavesAWholeList(t *testing.T) {
	eachLazy(t, func(s lazySetup) bool { return s == lazySetup{byCommand, kit.Legacy, kit.Legacy} }, func(t *testing.T, e *lazyEntry) {
		const count = 20
		e.fixtureFlags = []string{"-page=10"}
		edition := func(n int) string { return fmt.Sprintf("edition %d %s", n, strings.Repeat("x", 20_000+n)) }
		e.offer(manyTools(count, edition(0))...)
		e.miss()
		for round := 1; round <= kit.Size(4, 50); round++ {
			w := e.start().open()
			editions := map[kit.JSON]int{}
			for _, tool := range w.shown {
				if description := tool.Get("description"); description != "" {
					editions[description]++
				}
			}
			kit.Equal(t, "editions in one list", len(editions), 1)
			for _, tools := range editions {
				kit.Equal(t, "tools", tools, count)
			}
			w.wantAsleep()

			e.offer(manyTools(count, edition(round))...)
			before := describeFolder(lazyFolder(t))
			w.StartTool("say", "{}")
			for deadline := time.Now().Add(kit.Patience); describeFolder(lazyFolder(t)) == before; runtime.Gosched() {
				if time.Now().After(deadline) {
					t.Fatal("the new list was not written")
				}
			}
			w.bridge.Kill()
		}
		unfinished, _ := filepath.Glob(filepath.Join(lazyFolder(t), "*.tmp"))
		t.Logf("%d of the kills left an unfinished file", len(unfinished))
		e.sleeping().Works()
	})
}

// describeFolder returns a text that changes as soon as a file there is made or changes its size.
func describeFolder(folder string) (text string) {
	files, _ := os.ReadDir(folder)
	for _, file := range files {
		if info, err := file.Info(); err == nil {
			text += fmt.Sprintln(file.Name(), info.Size())
		}
	}
	return text
}

func TestLazyKeepsTenThousandTools(t *testing.T) {
	eachLazy(t, func(s lazySetup) bool { return s.way == byCommand && s.isSameEra() }, func(t *testing.T, e *lazyEntry) {
		e.fixtureFlags = []string{"-page=2500"}
		tools := manyTools(10_000, "Does one thing.")
		e.offer(tools...)
		want := e.miss()
		kit.Equal(t, "all were shown", len(want) > len(tools), true)
		w := e.sleeping()
		w.wantShown(want)
		tools[9999] = toolWith("tool_9999", newWords)
		e.offer(tools...)
		wantToolError(t, w.Tool("tool_9999", "{}"), "Sends it to everyone.")
		kit.Equal(t, "an unchanged tool", w.Tool("tool_9998", "{}").Text(), "ok")
	})
}

func TestLazyDayOldRecordAnswersAndIsRenewed(t *testing.T) {
	eachLazy(t, lazySetup.any, func(t *testing.T, e *lazyEntry) {
		e.miss()
		ageLazyRecords(t, day-time.Hour)
		e.sleeping().closeAsleep()

		ageLazyRecords(t, day+time.Hour)
		e.offer(toolWith("new"))
		w := e.start().open()
		kit.Eventually(t, "the record to be renewed", func() bool {
			return slices.ContainsFunc(lazyRecords(t), func(path string) bool { return strings.Contains(readText(t, path), `"new"`) })
		})
		if !strings.Contains(fmt.Sprint(w.shown), `"new"`) {
			w.Await(1, kit.ToolsChanged)
		}
		w.close()
		next := e.sleeping()
		kit.Holds(t, fmt.Sprint(next.shown), `"new"`)
		next.closeAsleep()
	})
}

func TestLazyDayOldRecordDoesNotWaitForItsServer(t *testing.T) {
	eachLazy(t, func(s lazySetup) bool { return s.way == byURL && s.isSameEra() }, func(t *testing.T, e *lazyEntry) {
		var stalled atomic.Bool
		e.hook = func(_ http.ResponseWriter, r *http.Request, _ kit.JSON) bool {
			if !stalled.Load() {
				return false
			}
			<-r.Context().Done()
			return true
		}
		want := e.miss()
		ageLazyRecords(t, day+time.Hour)
		stalled.Store(true)
		w := e.start().open()
		w.wantShown(want)
		kit.Eventually(t, "a connection to the server", w.isAwake)
		w.close()
	})
}

func TestLazyDayOldRecordsServerIsStoppedUnused(t *testing.T) {
	kit.Long(t)
	eachLazy(t, lazySetup.isLocalSameEra, func(t *testing.T, e *lazyEntry) {
		e.miss()
		ageLazyRecords(t, day+time.Hour)
		w := e.start().open()
		kit.Eventually(t, "the server to start", w.isAwake)
		time.Sleep(unusedLimit)
		e.journal.Await(e.contacts(), "eof", "")
		w.Works()
	})
}

func TestLazyRecordsUnusedForAMonthGo(t *testing.T) {
	eachLazy(t, func(s lazySetup) bool { return s == lazySetup{byCommand, kit.Legacy, kit.Legacy} }, func(t *testing.T, e *lazyEntry) {
		makeRecord := func(argument string) (path string) {
			before := lazyRecords(t)
			e.fixtureFlags = []string{argument}
			e.miss()
			made := lazyRecordsBut(t, before)
			if len(made) != 1 {
				t.Fatalf("new records: %q", made)
			}
			return made[0]
		}
		forgotten, recent, usedAgain := makeRecord("forgotten"), makeRecord("recent"), makeRecord("used again")
		setModified(t, forgotten, time.Now().Add(-32*day))
		setModified(t, recent, time.Now().Add(-27*day))
		setModified(t, usedAgain, time.Now().Add(-32*day))
		e.start().open().close()

		want := []string{recent, usedAgain, makeRecord("new")}
		slices.Sort(want)
		kit.Equal(t, "records", fmt.Sprint(lazyRecords(t)), fmt.Sprint(want))
	})
}
