package watch

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"mcp-bridge/bridge/child"
)

// A project is a folder, and a running Watcher of it.
type project struct {
	*Watcher
	t   testing.TB
	dir string
}

// newProject makes files from pairs of a name and a content.
func newProject(t testing.TB, files ...string) *project {
	p := &project{t: t, dir: resolve(t.TempDir())}
	for pair := range slices.Chunk(files, 2) {
		p.save(pair[0], pair[1])
	}
	return p
}

func (p *project) path(name string) string { return filepath.Join(p.dir, name) }

func (p *project) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p *project) save(name, text string) {
	p.t.Helper()
	p.must(os.MkdirAll(filepath.Dir(p.path(name)), 0o700))
	p.must(os.WriteFile(p.path(name), []byte(text), 0o600))
}

// watch starts to watch one path, for a server with these words as its command.
func (p *project) watch(name string, build Build, command ...string) *project {
	var err error
	p.Watcher, err = New(Config{Paths: []string{p.path(name)}, Log: slog.New(slog.DiscardHandler)})
	p.must(err)
	var running sync.WaitGroup
	running.Go(func() { p.Run(p.t.Context(), build, []child.Command{{Dir: p.dir, Args: command}}) })
	p.t.Cleanup(running.Wait)
	p.version()
	return p
}

func (p *project) version() context.Context {
	version, err := p.Version(p.t.Context())
	p.must(err)
	return version
}

// endsVersion reports whether a look right after edit ends the version.
func (p *project) endsVersion(edit func()) bool {
	version := p.version()
	edit()
	p.Look()
	return version.Err() != nil
}

// counts reports whether new content in a file ends the version.
func (p *project) counts(name string) bool {
	return p.endsVersion(func() { p.save(name, fmt.Sprint(rand.Int())) })
}

func TestEachOfManyLooksAtOnceSeesASaveThatCameBeforeIt(t *testing.T) {
	t.Parallel()
	p := newProject(t, "a.py", "0", "b.py", "0", "c.py", "0").watch(".", nil)
	var editors sync.WaitGroup
	for _, name := range []string{"a.py", "b.py", "c.py"} {
		editors.Go(func() {
			for round := range 5 {
				if !p.counts(name) {
					t.Errorf("save %d of %s was missed", round, name)
				}
			}
		})
	}
	editors.Wait()
}

func TestASaveThatKeepsTheSizeAndTheTimeIsSeen(t *testing.T) {
	t.Parallel()
	saveAt := func(p *project, name, text string, at time.Time) {
		p.save(name, text)
		p.must(os.Chtimes(p.path(name), at, at))
	}
	t.Run("within one step of a coarse clock", func(t *testing.T) {
		p, at := newProject(t), time.Now().Add(time.Second).Truncate(time.Second)
		saveAt(p, "a.py", "0", at)
		tree := newTree(Config{Paths: []string{p.dir}})
		before := tree.walk(nil)
		saveAt(p, "a.py", "1", at)
		if len(changedPaths(before, tree.walk(before))) != 1 {
			t.Error("it was missed")
		}
	})
	t.Run("as another file", func(t *testing.T) {
		if runtime.GOOS == "windows" {
			t.Skip("not every file system of Windows lists identities")
		}
		p, at := newProject(t), time.Unix(1e9, 0)
		saveAt(p, "a.py", "0", at)
		saveAt(p, "a.py~", "1", at)
		if !p.watch(".", nil).endsVersion(func() { p.must(os.Rename(p.path("a.py~"), p.path("a.py"))) }) {
			t.Error("it was missed")
		}
	})
}

func TestWhatGitIgnoresIsNoSource(t *testing.T) {
	t.Parallel()
	files := []string{
		".git/HEAD", "", ".gitignore", "/dist\ntarget/\n.env*\n*.gen.ts\nout/*\nlib/*.js\n",
		"dist/index.js", "0", "target/debug/server", "0", "src/a.ts", "0", "out/a.js", "0", "lib/index.js", "0",
	}
	build := func(context.Context) error { return nil }
	for name, c := range map[string]struct {
		watched         string
		build           Build
		command         []string
		counts, ignored []string
	}{
		"a project":         {".", nil, nil, []string{"src/a.ts", ".env", ".env.local"}, []string{"dist/index.js", "target/debug/server", "src/b.gen.ts"}},
		"a part of it":      {"src", nil, nil, []string{"src/a.ts"}, []string{"src/b.gen.ts", "src/target/x"}},
		"an ignored folder": {"dist", nil, nil, []string{"dist/index.js", "dist/a.gen.ts"}, nil},
		"an emptied folder": {"out", nil, nil, []string{"out/a.js"}, nil},
		"an ignored file":   {"dist/index.js", nil, nil, []string{"dist/index.js"}, []string{"dist/other.js"}},
		"the command":       {".", nil, []string{"./target/debug/server"}, []string{"target/debug/server"}, []string{"target/debug/server.d"}},
		"an argument":       {".", nil, []string{"node", "dist/index.js"}, []string{"dist/tools/a.js", "dist/index.js"}, []string{"target/x"}},
		"beside its source": {".", nil, []string{"node", "lib/index.js"}, []string{"lib/a.js", "lib/a.js", "lib/b.js"}, []string{"dist/index.js"}},
		"a source argument": {".", nil, []string{"tsx", "src/a.ts"}, []string{"src/a.ts"}, []string{"src/b.gen.ts"}},
		"not watched":       {"src", nil, []string{"node", "dist/index.js"}, nil, []string{"dist/index.js"}},
		"with a build":      {".", build, []string{"./target/debug/server", "dist/index.js"}, []string{"src/a.ts"}, []string{"dist/index.js", "target/debug/server"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, files...).watch(c.watched, c.build, c.command...)
			for _, name := range slices.Concat(c.ignored, c.counts) {
				if got := p.counts(name); got != slices.Contains(c.counts, name) {
					t.Errorf("a change of %s counts: %v", name, got)
				}
			}
		})
	}
}

func TestANewPatternTakesEffect(t *testing.T) {
	t.Parallel()
	p := newProject(t, "state.json", "0").watch(".", nil)
	p.endsVersion(func() { p.save(".gitignore", "state.json") })
	if p.counts("state.json") {
		t.Error("the file still counts")
	}
}

func TestAWalkFindsTheFilesThatGitDoes(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("git"); err != nil || runtime.GOOS == "windows" {
		t.Skip("it needs git, with names that differ by case")
	}
	patterns := []string{
		"a", "/a", "a/", "!a", "!a/", "a/b", "a/*", "a/**", "**/b", "a/**/x.js", "!b/", "*", "!*/", "/*", "*.js", "!*.js", "!x.js", "/x.js",
		"b/*.ts", "[xy].ts", "[!x].*", "?.js", "x.js ", "\\#c", "#c", "c d", "X.JS", "*.ts\r", "**/", "b/**/", "é*",
	}
	p := newProject(t)
	folders := []string{".", "a", "b", "a/a", "a/b", "b/a", "a/b/a"}
	for _, folder := range folders {
		for _, name := range []string{"x.js", "y.ts", "#c", "c d", "é.js"} {
			p.save(folder+"/"+name, "0")
		}
	}
	git := func(args ...string) string {
		out, err := exec.Command("git", append([]string{"-C", p.dir}, args...)...).Output()
		p.must(err)
		return string(out)
	}
	git("init", "--quiet")
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		rules := map[string]string{}
		for _, folder := range []string{".", "a", "a/b"} {
			for range random.IntN(4) {
				rules[folder] += patterns[random.IntN(len(patterns))] + "\n"
			}
			p.save(folder+"/.gitignore", rules[folder])
		}
		want := strings.FieldsFunc(git("ls-files", "-z", "--others", "--exclude-per-directory=.gitignore"), func(r rune) bool { return r == 0 })
		var got []string
		tree := newTree(Config{Paths: []string{p.dir}, Log: slog.New(slog.DiscardHandler)})
		for path := range tree.walk(nil) {
			got = append(got, strings.TrimPrefix(path, p.dir+"/"))
		}
		slices.Sort(got)
		if !slices.Equal(got, want) {
			t.Fatalf("with %q\n got %q\nwant %q", rules, got, want)
		}
	}
}

func TestAFolderThatCannotBeReadIsSkipped(t *testing.T) {
	t.Parallel()
	p := newProject(t, "locked/a.py", "0", "z/a.py", "0")
	p.must(os.Chmod(p.path("locked"), 0))
	defer func() { p.must(os.Chmod(p.path("locked"), 0o700)) }()
	if runtime.GOOS == "linux" { // root can read the locked one, but not a path that is too long
		root, err := os.OpenRoot(p.dir)
		p.must(err)
		defer root.Close()
		p.must(root.MkdirAll(strings.Repeat(strings.Repeat("d", 250)+"/", 20), 0o700))
	}
	if !p.watch(".", nil).counts("z/a.py") {
		t.Error("what comes after it is not watched")
	}
}

func TestAFolderThatVanishesDuringTheWalkIsSkipped(t *testing.T) {
	t.Parallel()
	p := newProject(t, "z/a.py", "0")
	tree := newTree(Config{Paths: []string{p.dir}, Log: slog.New(slog.DiscardHandler)})
	for range 30 {
		for n := range 10 {
			p.save(fmt.Sprintf("a/%d/a.py", n), "0")
		}
		var removal sync.WaitGroup
		removal.Go(func() { _ = os.RemoveAll(p.path("a")) }) // Windows may refuse while we read
		files := tree.walk(nil)
		removal.Wait()
		if files[p.path("z/a.py")] == nil {
			t.Fatal("what comes after it is not watched")
		}
	}
}

func TestEachBuildThatRemovesItsOutputFirstCounts(t *testing.T) {
	t.Parallel()
	p := newProject(t, "dist/index.js", "0", "dist/index.js.map", "0").watch("dist", nil)
	for n := range 8 {
		if !p.endsVersion(func() { p.must(os.RemoveAll(p.path("dist"))) }) {
			t.Fatalf("the removal of build %d was ignored", n+1)
		}
		written := p.endsVersion(func() {
			p.save("dist/index.js", fmt.Sprint(n+1))
			p.save("dist/index.js.map", fmt.Sprint(n+1))
		})
		if !written {
			t.Fatalf("the output of build %d was ignored", n+1)
		}
	}
}

func TestEachNewProgramCounts(t *testing.T) {
	t.Parallel()
	p := newProject(t, "server", "0").watch(".", nil, "./server")
	for n := range 8 {
		if !p.counts("server") {
			t.Fatalf("program %d was ignored", n+1)
		}
	}
}

func TestASlowLookIsReportedOnceWithTheLargestFolder(t *testing.T) {
	t.Parallel()
	p := newProject(t, "a.py", "0", "src/a.py", "0", "src/b.py", "0", "data/x/1", "0", "data/y/1", "0", "data/y/z/1", "0")
	var log strings.Builder
	tree := newTree(Config{Paths: []string{p.dir}, Log: slog.New(slog.NewTextHandler(&log, nil))})
	files := tree.walk(nil)
	tree.times = [2]time.Duration{time.Second, time.Second}
	tree.warnIfSlow([]string{p.dir}, files)
	tree.warnIfSlow([]string{p.dir}, files)
	if strings.Count(log.String(), "WARN") != 1 || !strings.Contains(log.String(), p.path("data")+" ") {
		t.Errorf("the log holds %s", &log)
	}
}

// Windows refuses to rename a folder that something holds open, as a watch of the system does.
func TestFoldersMayBeRenamedAndReplaced(t *testing.T) {
	t.Parallel()
	p := newProject(t, "src/tools/a.py", "0", "next/tools/a.py", "1").watch("src", nil)
	rename := func(from, to string) {
		for start := time.Now(); os.Rename(p.path(from), p.path(to)) != nil; time.Sleep(time.Millisecond) {
			if time.Since(start) > 30*time.Second { // a look may have it open for a moment
				t.Fatalf("%s cannot be renamed", from)
			}
		}
	}
	if !p.endsVersion(func() { rename("src/tools", "src/moved") }) || !p.counts("src/moved/a.py") {
		t.Error("a renamed folder was missed")
	}
	swap := func() {
		rename("src", "old")
		rename("next", "src")
	}
	if !p.endsVersion(swap) || !p.counts("src/tools/a.py") || p.counts("old/moved/a.py") {
		t.Error("the watch did not stay with its path")
	}
}
