package e2e

// Whose process gives way to a newcomer at --max-children.

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"mcp-bridge/testdata/kit"
)

// quietPeriod is how long a client that never had a stream keeps its process against a newcomer.
const quietPeriod = 5 * time.Second

// visit is a client of the TypeScript SDK: it listens, calls, and closes its stream with no DELETE.
func visit(b *kit.Bridge) *kit.Client {
	c := b.Client()
	hangUp := b.HTTP.HoldStream(c)
	c.Works()
	hangUp()
	return c
}

// wantNoRoom checks that a new client of the bridge's era is refused, with the cure.
func wantNoRoom(t *testing.T, b *kit.Bridge) {
	t.Helper()
	late := b.Dial(b.Setup.Client)
	late.Name = "newcomer"
	method, params := "tools/list", "{}"
	if late.Era == kit.Legacy {
		method, params = "initialize", late.InitializeParams()
	}
	kit.Failed(t, late.Call(method, params), "--max-children", "--shared")
}

func TestClientsThatCloseWithoutDeleteAreAllServed(t *testing.T) {
	t.Parallel()
	for name, client := range map[string]func(*kit.Bridge){
		"with a stream": func(b *kit.Bridge) { visit(b) },
		"with none":     func(b *kit.Bridge) { b.Client().Works() },
	} {
		for _, server := range kit.Eras {
			t.Run(name+" to "+string(server), func(t *testing.T) {
				t.Parallel()
				b := kit.Start(t, kit.Setup{Command: "serve", Client: kit.Legacy, Server: server})
				for range 40 {
					client(b)
				}
				if most := b.Journal.MostAtOnce(); most > 32 {
					t.Errorf("%d processes ran at once", most)
				}
			})
		}
	}
}

func TestClosedStreamGivesWayWithNoWait(t *testing.T) {
	t.Parallel()
	b := kit.Start(t, legacyServe.With("--max-children", "1"))
	visit(b)
	var waits []time.Duration
	for range 3 {
		began := time.Now()
		visit(b)
		waits = append(waits, time.Since(began))
	}
	if slices.Min(waits) > quietPeriod-time.Second {
		t.Errorf("each newcomer waited: %v", waits)
	}
	kit.Equal(t, "processes at once", b.Journal.MostAtOnce(), 1)
}

func TestClosedStreamsGiveWayFirstAndThenTheLeastRecentlyUsed(t *testing.T) {
	waitsLong(t)
	b := kit.Start(t, legacyServe.With("--max-children", "4"))
	// They come in one order and are used in the other, so that age cannot pass for use.
	clients := map[string]*kit.Client{}
	for _, name := range []string{"closed, used last", "closed", "no stream, used last", "no stream"} {
		clients[name] = b.Client()
	}
	names := map[int]string{}
	for _, name := range []string{"no stream", "no stream, used last"} {
		names[clients[name].ServerPID()] = name
	}
	for _, name := range []string{"closed", "closed, used last"} {
		hangUp := b.HTTP.HoldStream(clients[name])
		names[clients[name].ServerPID()] = name
		hangUp()
	}

	for n, want := range []string{"closed", "closed, used last", "no stream", "no stream, used last"} {
		b.HTTP.Stream(b.Client())
		ended := b.Journal.Events("eof")
		if len(ended) != n+1 {
			t.Fatalf("%d processes gave way to %d newcomers", len(ended), n+1)
		}
		kit.Equal(t, fmt.Sprint("who gave way to newcomer ", n+1), names[ended[n].PID], want)
	}
	wantNoRoom(t, b)
}

func TestNewcomerWaitsForAClientWithNoStreamToBeQuiet(t *testing.T) {
	waitsLong(t)
	kit.Where(t, func(s kit.Setup) bool { return s.Command == "serve" && s.Server == kit.Legacy }, func(t *testing.T, s kit.Setup) {
		b := kit.Start(t, s.With("--max-children", "1"))
		resident, newcomer := b.Client(), b.Dial(s.Client)
		newcomer.Name = "newcomer"
		resident.Tool("remember", useStaging)
		// The quiet counts from the end of this call, which is at least a second after its start.
		earliest := time.Now().Add(time.Second + quietPeriod)
		kit.Succeeded(t, resident.Tool("say", `{"ms":1000}`))
		newcomer.Open().Works()
		if early := earliest.Sub(b.Journal.Await(1, "eof", "")[0].Time); early > 0 {
			t.Errorf("the process gave way %v too early", early)
		}
		kit.Equal(t, "processes at once", b.Journal.MostAtOnce(), 1)
	})
}

func TestClientThatGaveWayIsToldAndGoesOn(t *testing.T) {
	t.Parallel()
	b := kit.Start(t, legacyServe.With("--max-children", "1"))
	c := b.Client()
	hangUp := b.HTTP.HoldStream(c)
	c.Tool("remember", useStaging)
	hangUp()
	visit(b)
	wantRefused(t, b.Journal, c.Tool("remember", dropTable))
	c.Works()
	kit.Equal(t, "processes at once", b.Journal.MostAtOnce(), 1)
}

// Each of these clients but the last has closed its stream, and so would otherwise go first.
func TestSessionInUseNeverGivesWay(t *testing.T) {
	waitsLong(t)
	const task = `{"taskId":"t1","status":"working","createdAt":"2026-01-01T00:00:00Z","lastUpdatedAt":"2026-01-01T00:00:00Z","ttl":600000}`
	const question = `{"jsonrpc":"2.0","id":"q","method":"elicitation/create","params":{"message":"still there?","requestedSchema":{"type":"object"}}}`
	b := kit.Start(t, legacyServe.With("--max-children", "4"))
	for _, begin := range []func(*kit.Client){
		func(c *kit.Client) {
			c.StartTool("hang", "{}")
			b.Journal.Await(1, "receive", `"hang"`)
		},
		func(c *kit.Client) {
			kit.Succeeded(t, c.Call("tools/call", `{"name":"result","task":{"ttl":600000},"arguments":{"result":{"task":`+task+`}}}`))
		},
		func(c *kit.Client) { // The question outlasts the call that it came with.
			kit.Succeeded(t, c.Tool("write", rawLines(emptyAnswer, question)))
			c.Await(1, "elicitation/create")
		},
	} {
		c := b.Dial(kit.Legacy)
		c.Answer = nil
		hangUp := b.HTTP.HoldStream(c.Open())
		begin(c)
		hangUp()
	}
	b.HTTP.Stream(b.Client())

	wantNoRoom(t, b)
	time.Sleep(quietPeriod + time.Second) // The time that would make any other client quiet.
	wantNoRoom(t, b)
	kit.Equal(t, "processes that gave way", len(b.Journal.Events("eof")), 0)
}

func TestModernClientsProcessInUseNeverGivesWay(t *testing.T) {
	waitsLong(t)
	b := kit.Start(t, translatingServe.With("--max-children", "3"))
	calling, listening, asked := b.Client(), b.Client(), b.Client()
	calling.Name, listening.Name, asked.Name = "calling", "listening", "asked"
	calling.StartTool("hang", "{}")
	b.Journal.Await(1, "receive", `"hang"`)
	listening.Listen(`{"toolsListChanged":true}`)
	params := kit.ToolParams("ask", "{}")
	question := asked.Start("tools/call", params).Response()

	time.Sleep(quietPeriod + time.Second) // The time that would make any other client quiet.
	wantNoRoom(t, b)
	kit.Equal(t, "processes that gave way", len(b.Journal.Events("eof")), 0)
	kit.Holds(t, asked.Call("tools/call", kit.Retry(params, question, kit.Accept)), "accept")
}
