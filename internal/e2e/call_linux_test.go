package e2e

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"mcp-bridge/testdata/kit"
)

func TestCallOnATerminalShowsProgressAndEscapes(t *testing.T) {
	t.Parallel()
	screen, tty := openTerminal(t)
	if err := unix.IoctlSetWinsize(int(tty.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: 80}); err != nil {
		t.Fatal(err)
	}
	args := argv("call", "progress", "count=2", "text=a\x1b[2Jb", "--", kit.Fixture(t))
	cmd := kit.Command(t, args...)
	cmd.Stdout, cmd.Stderr = tty, tty
	p := kit.Launch(t, cmd)
	tty.Close()
	kit.Equal(t, "exit status", p.Wait(), 0)
	shown, _ := io.ReadAll(screen) // which ends in an error
	const clear, text = "\r\x1b[K", `a\x1b[2Jb`
	kit.Equal(t, "the screen", string(shown), clear+"1 "+text+clear+"2 "+text+clear+text+"\r\n")

	stdout, stderr, _ := kit.Run(t, args...)
	kit.Equal(t, "on pipes", stdout+stderr, "a\x1b[2Jb\n")
}

func TestCallAsksAPersonAtATerminal(t *testing.T) {
	t.Parallel()
	for typed, want := range map[string]string{
		"Ada\n\n\n\ny\n": `{"action":"accept","content":{"name":"Ada","seats":2}}`,
		"\nAda\nmany\n4\n\n\n\ne\n7\n\ntrue\n\nyes\n": `{"action":"accept","content":{"name":"7","seats":2,"outside":true}}`,
		"Ada\n\n\n\nn\n": `{"action":"decline"}`,
		"Ada\n\x04":      `{"action":"cancel"}`,
	} {
		for _, era := range kit.Eras {
			screen, tty := openTerminal(t)
			cmd := kit.Command(t, "call", "ask", "--json", bookingForm, "--", kit.Fixture(t), "-era", string(era))
			cmd.Stdin, cmd.Stderr = tty, tty
			p := kit.Launch(t, cmd)
			tty.Close()
			_, _ = io.WriteString(screen, typed)
			kit.Equal(t, "exit status", p.Wait(), 0)
			kit.Holds(t, p.Stdout(), want)
			shown, _ := io.ReadAll(screen) // which ends in an error
			kit.Holds(t, string(shown), `the server asks: Book a table?\x1b[2J`, "name (string, required): who comes\r\n> ")
		}
	}
}

func TestInterruptEndsTheWaitForAPerson(t *testing.T) {
	t.Parallel()
	screen, tty := openTerminal(t)
	cmd := kit.Command(t, "call", "ask", "--", kit.Fixture(t))
	cmd.Stdin, cmd.Stderr = tty, tty
	p := kit.Launch(t, cmd)
	tty.Close()
	if _, err := bufio.NewReader(screen).ReadString('>'); err != nil {
		t.Fatal(err)
	}
	p.Signal(os.Interrupt)
	kit.Equal(t, "exit status", p.Wait(), 1)
}

// Node makes its stderr non-blocking, and "2>&1 | cat" makes that our stdout too.
func TestCallWritesAllToAPipeThatTurnsNonBlocking(t *testing.T) {
	t.Parallel()
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		t.Fatal(err)
	}
	reader, writer := os.NewFile(uintptr(ends[0]), "reader"), os.NewFile(uintptr(ends[1]), "writer")
	defer reader.Close()
	gate, open := kit.Gate(t)
	journal, text := kit.NewJournal(t), strings.Repeat("x", 100_000)
	cmd := kit.Command(t, "call", "log", "text="+text, "--arguments", gate, "--", kit.Fixture(t), "-journal", journal.Path)
	cmd.Stdout, cmd.Stderr = writer, writer
	p := kit.Launch(t, cmd)
	journal.Await(1, "receive", "tools/call")
	if err := errors.Join(unix.SetNonblock(ends[1], true), writer.Close()); err != nil {
		t.Fatal(err)
	}
	open()
	kit.Eventually(t, "the pipe to fill", func() bool {
		waiting, _ := unix.IoctlGetInt(ends[0], unix.TIOCINQ)
		return waiting > 60_000
	})
	printed, _ := io.ReadAll(reader)
	kit.Equal(t, "five log messages and the result", bytes.Count(printed, []byte("x")), 6*len(text))
	kit.Equal(t, "exit status", p.Wait(), 0)
}
