package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcp-bridge/testdata/kit"
)

const lateRootsArgument = "late-roots-server"

// The test binary doubles as that server.
func init() {
	if len(os.Args) == 2 && os.Args[1] == lateRootsArgument {
		_ = newLateRootsServer().Run(context.Background(), &mcp.StdioTransport{})
		os.Exit(0)
	}
}

// newLateRootsServer asks for roots as late as the official "everything" server. Its one tool says
// which it has, and does not wait for them.
func newLateRootsServer() *mcp.Server {
	var known sync.Map // session to URI
	askForRoots := func(session *mcp.ServerSession) {
		time.Sleep(350 * time.Millisecond)
		if answer, err := session.ListRoots(context.Background(), nil); err == nil { //nolint:staticcheck // legacy servers do
			known.Store(session, answer.Roots[0].URI)
		}
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "late roots", Version: "1"}, &mcp.ServerOptions{
		SupportedProtocolVersions: []string{kit.LegacyRevision},
		InitializedHandler:        func(_ context.Context, r *mcp.InitializedRequest) { go askForRoots(r.Session) },
	})
	mcp.AddTool(server, &mcp.Tool{Name: "roots"}, func(_ context.Context, r *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
		root, _ := known.Load(r.Session)
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprint(root)}}}, nil, nil
	})
	return server
}

func TestLazyFirstCallHasTheClientsRoots(t *testing.T) {
	eachLazy(t, func(s lazySetup) bool { return s.client == kit.Legacy && s.isSameEra() }, func(t *testing.T, e *lazyEntry) {
		program, err := os.Executable()
		if err != nil {
			t.Fatal(err)
		}
		e.ownTarget = []string{"--", program, lateRootsArgument}
		if e.way == byURL {
			server := newLateRootsServer()
			handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
			e.front = kit.StartFront(t, kit.StartHandler(t, handler.ServeHTTP)+"/mcp", kit.HTTP2)
			e.ownTarget = e.front.Args
		}
		e.start().open().close() // It does not wait for the question.
		kit.Equal(t, "records", len(lazyRecords(t)), 1)
		for _, root := range []string{"file:///second", "file:///third"} {
			e.prepare = func(c *kit.Client) {
				c.Answer = func(kit.JSON) string { return `{"roots":[{"uri":"` + root + `"}]}` }
			}
			w := e.start().open()
			kit.Equal(t, "the first call", w.Tool("roots", "{}").Text(), root)
			w.close()
		}
	})
}
