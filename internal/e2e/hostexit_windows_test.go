package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"mcp-bridge/testdata/kit"
)

// The Python SDK runs a server in a job that ends with the client and allows no breakaway. So does
// connect, which plays such a client here.
func TestWindowsRecoverWhenTheBackgroundDiesWithItsStartersJob(t *testing.T) {
	t.Parallel()
	inJob := func() *kit.Client {
		return kit.Connect(t, kit.Legacy, "--", kit.Binary(t), "connect", "--shared", "--", kit.Fixture(t), "-era", "legacy").Open()
	}
	first := inJob()
	server := first.ServerPID()
	background := kit.Parent(server)
	second := inJob()
	kit.Equal(t, "server", second.ServerPID(), server)
	second.Tool("remember", `{"text":"staging"}`)
	first.Process.Kill()
	kit.AwaitEnd(t, server, background)
	second.Process.AwaitStderr("the shared bridge in the background ended")
	second.IsToldOfLostState()
	server = second.ServerPID()
	second.Process.Kill()
	kit.AwaitEnd(t, server)
}

func TestOpenCallsLastWhileStdoutHasAReaderOnWindows(t *testing.T) {
	t.Parallel()
	slow := kit.Connect(t, kit.Modern, "--", kit.Fixture(t))
	call := slow.StartTool("say", `{"text":"late","ms":7000}`)
	slow.Process.Stdin.Close()

	out, theirOut, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	journal := kit.NewJournal(t)
	cmd := kit.Command(t, append([]string{"connect"}, wrapped(t, journal, kit.Modern)...)...)
	cmd.Stdout = theirOut
	unread := kit.Launch(t, cmd)
	fmt.Fprintln(unread.Stdin, slow.Request("1", "tools/call", kit.ToolParams("hang", "{}")))
	journal.Await(1, "receive", `"hang"`)
	_, _, _ = unread.Stdin.Close(), theirOut.Close(), out.Close()
	unread.Wait()

	kit.Equal(t, "answer", call.Wait().Text(), "late")
}

func TestConnectEndsWithItsParentOnWindows(t *testing.T) {
	t.Parallel()
	theirIn, in, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer in.Close()
	connect := kit.Command(t, "connect", "--", kit.Fixture(t))
	cmd := exec.Command("cmd", append([]string{"/c"}, connect.Args...)...)
	cmd.Env, cmd.Stdin = connect.Env, theirIn
	parent := kit.Launch(t, cmd)
	theirIn.Close()
	c := &kit.Client{Era: kit.Modern, Revision: kit.ModernRevision, Capabilities: "{}"}
	fmt.Fprintln(in, c.Request("1", "tools/call", kit.ToolParams("info", "{}")))
	kit.Eventually(t, "the answer", func() bool { return kit.JSON(parent.Stdout()).Structured("pid") != "" })
	parent.Kill()
	kit.AwaitEnd(t, kit.JSON(parent.Stdout()).Structured("pid").Int())
}
