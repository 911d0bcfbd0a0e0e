package httpin

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"mcp-bridge/bridge"
	"mcp-bridge/bridge/keep"
	"mcp-bridge/framing"
)

// A rig is an Endpoint behind the real HTTP server, on pipes and a fake clock.
type rig struct {
	*Endpoint
	t       *testing.T
	keeper  *keep.Keeper
	dialed  chan net.Conn
	log     lockedText
	mu      sync.Mutex
	servers []*server // one for each process
}

type lockedText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lockedText) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *lockedText) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// A server works for a request's "seconds", fails if it has "fail", asks if it has "ask", and returns "bytes" of text.
type server struct {
	unsolicited bridge.Caller
	life        context.Context
	end         func()
}

func (s *server) Call(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
	if req.IsListen() {
		// No timer may follow: in Go 1.26, many that are due at once on a fake clock crash the race detector.
		<-ctx.Done()
		return framing.Message{}, context.Cause(ctx)
	}
	select {
	case <-time.After(time.Duration(req.Get("seconds").Int()) * time.Second):
	case <-ctx.Done():
		return framing.Message{}, context.Cause(ctx)
	}
	if req.Get("fail") != "" {
		return framing.Message{}, framing.Overloaded("there is no room")
	}
	if req.Get("ask") != "" {
		if _, err := caller.Ask(ctx, framing.NewRequest(framing.Elicit, "{}"))(); err != nil {
			return framing.Message{}, err
		}
	}
	text := framing.Quote(strings.Repeat("x", int(req.Get("bytes").Int())))
	return framing.NewResult(req.ID(), framing.Object("protocolVersion", `"2025-11-25"`, "text", text)), nil
}

func (s *server) Notify(context.Context, framing.Message) error { return nil }
func (s *server) Done() <-chan struct{}                         { return s.life.Done() }
func (s *server) Close()                                        { s.end() }

func withRig(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, dialed: make(chan net.Conn)}
		log := slog.New(slog.NewTextHandler(&r.log, nil))
		r.keeper = keep.New(keep.Options{Log: log, Idle: 30 * time.Minute, Abandoned: 2 * time.Minute})
		r.Endpoint = New(Config{
			Server: bridge.Server{Modern: new(server), Legacy: r.openConversation}, MaxRequest: 10e6, Load: bridge.NewLoad(0), Log: log,
			SessionIdle: r.keeper.Idle, AbandonedAfter: r.keeper.Abandoned,
		})
		listener := &pipeListener{r.dialed, make(chan struct{})}
		web := NewServer(t.Context(), r.Endpoint, log)
		go func() { _ = web.Serve(listener) }()
		defer web.Close()
		defer r.Close()
		test(r)
	})
}

func (r *rig) openConversation(ctx context.Context, unsolicited bridge.Caller) bridge.Session {
	return r.keeper.NewConversation(ctx, r.openServer, unsolicited, new(keep.Client))
}

func (r *rig) openServer(_ context.Context, unsolicited bridge.Caller, _ keep.Gate) (bridge.Conn, error) {
	s := &server{unsolicited: unsolicited}
	s.life, s.end = context.WithCancel(context.Background())
	r.mu.Lock()
	defer r.mu.Unlock()
	r.servers = append(r.servers, s)
	return s, nil
}

type pipeListener struct {
	dialed <-chan net.Conn
	closed chan struct{}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.dialed:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error   { close(l.closed); return nil }
func (l *pipeListener) Addr() net.Addr { return &net.UnixAddr{} }

// write opens a connection and sends text. It returns only when the server has read all of it.
func (r *rig) write(text string) net.Conn {
	r.t.Helper()
	ours, theirs := net.Pipe()
	r.t.Cleanup(func() { ours.Close() })
	r.dialed <- theirs
	if _, err := io.WriteString(ours, text); err != nil {
		r.t.Fatalf("the server did not read the whole request: %v", err)
	}
	return ours
}

func request(method, headers, body string) string {
	return fmt.Sprintf("%s /mcp HTTP/1.1\r\nHost: localhost\r\n%sContent-Length: %d\r\n\r\n%s", method, headers, len(body), body)
}

// modern returns a request whose params have these members, each with a comma after it.
func modern(method, members string) string {
	return request("POST", "Mcp-Protocol-Version: 2026-07-28\r\nMcp-Method: "+method+"\r\n",
		`{"jsonrpc":"2.0","id":1,"method":"`+method+`","params":{`+members+`"_meta":{"`+framing.MetaVersion+`":"2026-07-28","`+framing.MetaCapabilities+`":{}}}}`)
}

func (r *rig) response(conn net.Conn) *http.Response {
	r.t.Helper()
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		r.t.Fatal(err)
	}
	return resp
}

// do returns the whole reply to a request.
func (r *rig) do(text string) (*http.Response, string) {
	r.t.Helper()
	conn := r.write(text)
	defer conn.Close()
	resp := r.response(conn)
	body, _ := io.ReadAll(resp.Body)
	return resp, string(body)
}

// A guest is a legacy client with its session.
type guest struct {
	*rig
	header string
	server *server
}

func (r *rig) openGuest() *guest {
	resp, _ := r.do(request("POST", "", `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{}}`))
	return &guest{r, "Mcp-Session-Id: " + resp.Header.Get(framing.HeaderSession) + "\r\n", r.servers[len(r.servers)-1]}
}

func (g *guest) call(params string) string {
	return request("POST", g.header, `{"jsonrpc":"2.0","id":2,"method":"vendor/work","params":`+params+`}`)
}

func (g *guest) listen() (net.Conn, *bufio.Reader) {
	conn := g.write(request("GET", g.header, ""))
	return conn, bufio.NewReader(g.response(conn).Body)
}

// lives lets time pass, and checks whether the session's first process is still there.
func (g *guest) lives(after time.Duration, want bool) {
	g.t.Helper()
	time.Sleep(after)
	synctest.Wait()
	if alive := g.server.life.Err() == nil; alive != want {
		g.t.Errorf("%v later, the process lives: %v", after, alive)
	}
}
