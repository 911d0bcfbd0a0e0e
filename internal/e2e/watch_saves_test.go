package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"mcp-bridge/testdata/kit"
)

// shellIn runs a script in dir, as an author's terminal would.
func shellIn(t *testing.T, dir, script string) {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
}

// Each edit changes what "cat src/*" prints, and the server has to have started with that.
func TestEachWayOfSavingReachesTheServer(t *testing.T) {
	t.Parallel()
	kit.NeedLinux(t)
	for name, c := range map[string]struct {
		flags string
		edits []string
	}{
		"sed":              {"--watch .", []string{"sed -i s/0/1/ src/a.py", "sed -i s/1/2/ src/a.py"}},
		"a single file":    {"--watch src/a.py", []string{"sed -i s/0/1/ src/a.py", "mv src/a.py b; echo 2 >src/a.py"}},
		"a link":           {"--watch link", []string{"echo 1 >link/a.py"}},
		"a remade folder":  {"--watch src", []string{"rm -r src", "mkdir src; echo 1 >src/a.py", "echo 2 >src/a.py"}},
		"a remade parent":  {"--watch src/a.py", []string{"rm -r src", "mkdir src; echo 1 >src/a.py", "echo 2 >src/a.py"}},
		"a swapped parent": {"--watch src/a.py", []string{"mkdir new; echo 1 >new/a.py; mv src old; mv new src", "echo 2 >src/a.py"}},
		"a renamed folder": {"--watch .", []string{"mkdir -p x/y; echo 1 >x/y/a.py; echo 3 >src/a.py", "mv x src/z", "echo 2 >src/z/y/a.py"}},
		"named like a log": {"--watch . --audit src/a", []string{"echo 1 >src/a.py"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			shellIn(t, dir, "mkdir src; echo 0 >src/a.py; ln -s src link")
			const code = `find src -name '*.py' | sort | xargs cat 2>/dev/null | tr -d '\n'`
			args := []string{"--dir", dir}
			for _, word := range strings.Fields(c.flags) {
				if !strings.HasPrefix(word, "--") {
					word = filepath.Join(dir, word)
				}
				args = append(args, word)
			}
			client := kit.Connect(t, kit.Legacy, append(args, "--", "sh", "-c", `exec "$0" "code$(`+code+`)"`, kit.Fixture(t))...).Open()
			for _, edit := range c.edits {
				shellIn(t, dir, edit)
				want, _ := exec.Command("sh", "-c", `cd "$0"; `+code, dir).Output()
				kit.Eventually(t, "a restart after "+edit, func() bool {
					return client.Tool("info", "{}").Get("result", "structuredContent", "args", 0).Str() == "code"+string(want)
				})
			}
		})
	}
}

func TestTouchingAnEmptyFileWithItsOwnWatchRestartsTheServer(t *testing.T) {
	t.Parallel()
	kit.NeedLinux(t)
	trigger := kit.File(t, "restart", "")
	p := startProject(t, legacyConnect.With("--watch", trigger))
	p.reloads(func() { shellIn(t, p.dir, "touch -d tomorrow "+trigger) })
}

func TestTheBridgesOwnFilesRestartNothing(t *testing.T) {
	t.Parallel()
	kit.NeedLinux(t)
	dir := t.TempDir()
	config := kit.File(t, "mcp.json", `{"mcpServers":{"one":{"command":`+kit.Quote(kit.Fixture(t))+`}}}`)
	server := kit.Serve(t, "--config", config, "--watch", dir, "--audit", dir+"/audit.jsonl", "--trace", dir+"/trace.jsonl", "--pin-tools", dir+"/pins.json")
	c := server.Dial(kit.Modern)
	pid := c.ServerPID()
	c.Tool("say", `{"ms":500}`)
	if err := os.WriteFile(filepath.Join(dir, "server.py"), []byte("new"), 0o600); err != nil {
		t.Fatal(err)
	}
	kit.Eventually(t, "a new process", func() bool { return c.ServerPID() != pid })
	server.AwaitStderr("server.py")
	kit.Equal(t, "restarts", strings.Count(server.Stderr(), "restarting"), 1)
}

// The lock stands for a port. Like a server that listens on one, this one outlives its stdin.
func TestOldCodeHasEndedBeforeTheNewStarts(t *testing.T) {
	t.Parallel()
	kit.NeedLinux(t)
	kit.Where(t, func(s kit.Setup) bool { return s.Client == s.Server }, func(t *testing.T, s kit.Setup) {
		dir := t.TempDir()
		script := fmt.Sprintf(`exec 9>%s; flock -n 9 || { echo address in use >&2; exit 1; }; %s -era %s; sleep 60`, kit.File(t, "lock", ""), kit.Fixture(t), s.Server)
		args := []string{"--grace", "500ms", "--watch", dir, "--", "sh", "-c", script}
		var c *kit.Client
		if s.Command == "connect" {
			c = kit.Connect(t, s.Client, args...).Open()
		} else {
			c = kit.Serve(t, args...).Dial(s.Client).Open()
		}
		pid := c.ServerPID()
		shellIn(t, dir, "echo 1 >server.py")
		kit.Eventually(t, "a new process", func() bool { return c.ServerPID() != pid })
	})
}

func TestTheLastOfManyQuickSavesTakesEffect(t *testing.T) {
	t.Parallel()
	kit.NeedLinux(t)
	dir := t.TempDir()
	shellIn(t, dir, "echo 0 >prompt.md")
	c := kit.Connect(t, kit.Legacy, "--watch", dir, "--dir", dir, "--", "sh", "-c", `exec "$0" "$(cat prompt.md)"`, kit.Fixture(t)).Open()
	shellIn(t, dir, "for n in 1 2 3 4 5 6 7 8; do echo $n >prompt.md; sleep 0.2; done")
	kit.Eventually(t, "the last save", func() bool { return c.Tool("info", "{}").Get("result", "structuredContent", "args", 0).Str() == "8" })
}

func TestACommandThatBuildsIntoIgnoredFoldersRestartsOnce(t *testing.T) {
	t.Parallel()
	kit.NeedLinux(t)
	dir := t.TempDir()
	shellIn(t, dir, "echo 0 >main.rs; printf '/target\ndist/\n' >.gitignore; mkdir target dist")
	const script = `for n in 1 2 3 4 5; do echo $$ >target/$n.o; echo $$ >dist/$n.js; sleep 0.15; done; exec "$0"`
	c := kit.Connect(t, kit.Legacy, "--watch", dir, "--dir", dir, "--", "sh", "-c", script, kit.Fixture(t)).Open()
	shellIn(t, dir, "echo 1 >main.rs")
	c.Works()
	c.Process.Stop()
	kit.Equal(t, "restarts", strings.Count(c.Process.Stderr(), "restarting"), 1)
}
