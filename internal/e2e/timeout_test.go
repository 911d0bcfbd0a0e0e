package e2e

// The timeouts mean the same in every pair of eras, also across questions.

import (
	"syscall"
	"testing"
	"time"

	"mcp-bridge/testdata/kit"
)

// thinking answers each question after a pause, as a person would.
func thinking(pause time.Duration) func(kit.JSON) string {
	return func(question kit.JSON) string {
		time.Sleep(pause)
		return kit.Accept(question)
	}
}

func TestToolTimeoutCountsAcrossQuestions(t *testing.T) {
	t.Parallel()
	kit.Each(t, func(t *testing.T, s kit.Setup) {
		b := kit.Start(t, s.With("--tool-timeout", "ask=1s"))
		c := b.Dial(s.Client)
		c.Answer = thinking(400 * time.Millisecond)
		kit.Failed(t, c.Open().Tool("ask", `{"count":5}`), "--tool-timeout")
		if s.Server == kit.Legacy {
			b.Journal.Await(1, "cancelled", `"ask"`)
		}
	})
}

func TestToolTimeoutEndsACallThatNobodyRetries(t *testing.T) {
	t.Parallel()
	kit.Pair(t, kit.Modern, kit.Legacy, func(t *testing.T, s kit.Setup) {
		b := kit.Start(t, s.With("--tool-timeout", "ask=3s"))
		onlyQuestion(t, b.Client().StartTool("ask", "{}").Response())
		b.Journal.Await(1, "cancelled", `"ask"`)
	})
}

func TestWaitForAPersonIsNotTheServersSilence(t *testing.T) {
	t.Parallel()
	kit.Each(t, func(t *testing.T, s kit.Setup) {
		c := kit.Start(t, s.With("--timeout", "3s")).Dial(s.Client)
		c.Answer = thinking(4 * time.Second)
		kit.Equal(t, "answer", c.Open().Tool("ask", "{}").Structured("answers", 0, "action").Str(), "accept")
	})
}

// The TypeScript SDK ends its input, sends SIGTERM after 2 s, and SIGKILL after 2 s more.
func TestSignalAfterTheEndOfInputLeavesTimeToCleanUp(t *testing.T) {
	t.Parallel()
	kit.NeedLinux(t)
	kit.Where(t, func(s kit.Setup) bool { return s.Command == "connect" && s.Server == kit.Legacy }, func(t *testing.T, s kit.Setup) {
		b := kit.Start(t, s)
		c := b.Client()
		c.StartTool("hang", "{}")
		b.Journal.Await(1, "receive", `"hang"`)
		if s.Client == kit.Modern {
			listen := c.Listen("{}")
			c.Process.Stdin.Close()
			listen.Response() // It shows that the end of input has been seen.
		}
		c.Process.Stdin.Close()
		time.Sleep(time.Second)
		c.Process.Signal(syscall.SIGTERM)
		defer time.AfterFunc(3*time.Second, c.Process.Kill).Stop()
		kit.Equal(t, "exit status", c.Process.Wait(), 0)
		kit.Equal(t, "cancellations", len(b.Journal.Received(kit.Cancelled)), 1)
		kit.Equal(t, "DELETEs", len(b.Journal.Events("DELETE")), 1)
	})
}
