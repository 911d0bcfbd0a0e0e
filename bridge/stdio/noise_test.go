package stdio

import (
	"errors"
	"io"
	"log/slog"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
)

// callNoisyServer makes one call, with the id 1, while server writes to its stdout.
func callNoisyServer(t *testing.T, server func(p *Pipe, stdout io.Writer)) (resp framing.Message, logged string, err error) {
	file, err := os.CreateTemp(t.TempDir(), "log")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	synctest.Test(t, func(t *testing.T) {
		p := NewPipe(io.Discard, bridge.Nobody, slog.New(slog.NewTextHandler(file, nil)))
		stdout, serverOut := io.Pipe()
		go func() { _ = p.Write() }()
		go func() { _ = p.Read(stdout, 1<<20, func(string) {}) }()
		go func() { resp, err = p.Call(t.Context(), framing.NewRequest(framing.ListTools, "{}"), bridge.Nobody) }()
		synctest.Wait()
		server(p, serverOut)
		time.Sleep(time.Minute)
		p.End(errors.New("no response"))
		p.CloseWrite()
		serverOut.Close()
		synctest.Wait()
	})
	text, _ := os.ReadFile(file.Name())
	return resp, string(text), err
}

const rightResponse = `{"jsonrpc":"2.0","id":1,"result":{"right":true}}`

func TestContentLengthEndsOnlyAServerThatCannotWork(t *testing.T) {
	const headers = "Content-Length: 48\r\nContent-Type: application/json\r\n\r\n"
	for name, c := range map[string]struct {
		now, later string
		want       error
	}{
		"no newline":             {now: headers + rightResponse, want: errContentLength},
		"two messages":           {now: headers + `{"jsonrpc":"2.0","method":"n"}` + headers + rightResponse, want: errContentLength},
		"with a newline":         {now: headers + rightResponse + "\n"},
		"a dump of headers":      {now: headers, later: rightResponse + "\n"},
		"a dump with a body":     {now: headers + `{"status":"ok"}`, later: rightResponse + "\n"},
		"a dump after a message": {now: `{"jsonrpc":"2.0","method":"n"}` + "\n" + headers + rightResponse, later: "\n"},
	} {
		t.Run(name, func(t *testing.T) {
			_, _, err := callNoisyServer(t, func(_ *Pipe, stdout io.Writer) {
				_, _ = io.WriteString(stdout, c.now)
				time.Sleep(time.Minute)
				if c.later != "" {
					_, _ = io.WriteString(stdout, c.later)
				}
			})
			if !errors.Is(err, c.want) {
				t.Errorf("got %v, want %v", err, c.want)
			}
		})
	}
}

func TestLogNamesWhatKeepsAServerSilent(t *testing.T) {
	for delay, warns := range map[time.Duration]bool{time.Second: false, time.Minute: true} {
		_, logged, err := callNoisyServer(t, func(_ *Pipe, stdout io.Writer) {
			time.Sleep(delay)
			_, _ = io.WriteString(stdout, rightResponse+"\n")
		})
		if err != nil || strings.Contains(logged, "Content-Length") != warns {
			t.Errorf("after %v: got %v, and the log %q", delay, err, logged)
		}
	}
}

func TestQuoteOfOurAnswerIsNoResponse(t *testing.T) {
	resp, _, err := callNoisyServer(t, func(p *Pipe, stdout io.Writer) {
		answer, _ := framing.Parse(`{"jsonrpc":"2.0","id":1,"result":{"roots":[]}}`)
		if err := (pipeWire{p}).Send(p.Life(), answer); err != nil {
			t.Error(err)
		}
		_, _ = io.WriteString(stdout, `received: {"id": 1, "jsonrpc": "2.0", "result": {"roots": []}}`+"\nLoading..."+rightResponse+"\n")
	})
	if err != nil || !resp.Get("right").IsSet() {
		t.Errorf("got %v, %v", resp, err)
	}
}

func TestResponseIsFoundInABatchAndAfterAListThatIsNone(t *testing.T) {
	resp, _, err := callNoisyServer(t, func(_ *Pipe, stdout io.Writer) {
		_, _ = io.WriteString(stdout, `[{"id":1,"name":"a row"}]`+"\n["+note+","+rightResponse+"]\n")
	})
	if err != nil || !resp.Get("right").IsSet() {
		t.Errorf("got %v, %v", resp, err)
	}
}
