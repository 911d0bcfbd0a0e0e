package share

import (
	"context"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"mcp-bridge/bridge"
	"mcp-bridge/bridge/keep"
	"mcp-bridge/bridge/stdio"
	"mcp-bridge/framing"
)

type pipeConn struct {
	*stdio.Pipe
	stdin io.Closer
}

func (c pipeConn) Close() {
	c.End(bridge.ErrShutdown)
	c.CloseWrite()
	_ = c.stdin.Close()
}

// dialSDK talks to server as to a child: all in one session.
func dialSDK(server *mcp.Server) bridge.Dial {
	return func(_ context.Context, home bridge.Caller) (bridge.Conn, error) {
		theirIn, stdin := io.Pipe()
		stdout, theirOut := io.Pipe()
		pipe := stdio.NewPipe(stdin, home, quietLog)
		go func() { _ = pipe.Write() }()
		go func() { _ = pipe.Read(stdout, 1<<20, func(string) {}) }()
		_, err := server.Connect(context.Background(), &mcp.IOTransport{Reader: theirIn, Writer: theirOut}, nil)
		return pipeConn{pipe, stdin}, err
	}
}

func TestEveryListenHearsAGoSDKServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := mcp.NewServer(&mcp.Implementation{Name: "s"}, nil)
		change := func(tool string) {
			server.AddTool(&mcp.Tool{Name: tool, InputSchema: map[string]any{"type": "object"}}, nil)
			time.Sleep(time.Second)
		}
		change("first")
		router := New(Options{Options: keep.Options{Dial: dialSDK(server), Log: quietLog}})
		defer router.Close()

		changes := make([]chan framing.JSON, 3)
		leave := make([]context.CancelFunc, 3)
		for i := range changes {
			var ctx context.Context
			ctx, leave[i] = context.WithCancel(t.Context())
			changes[i] = make(chan framing.JSON, 10)
			listen := toolCall("", "").Get("_meta")
			req := framing.NewRequest(framing.Listen, framing.Object("notifications", `{"toolsListChanged":true}`, "_meta", listen))
			go func() {
				_, _ = router.Call(ctx, req.WithID(framing.Int(int64(i))), bridge.OnTell(bridge.Nobody, func(n framing.Message) {
					if n.Method() == framing.ToolsChanged {
						changes[i] <- n.Meta(framing.MetaSubscription)
					}
				}))
			}()
			time.Sleep(time.Second)
		}
		for gone, tool := range []string{"all three listen", "one has left", "two have left"} {
			change("tool" + tool[:3])
			for i := gone; i < len(changes); i++ {
				if len(changes[i]) != 1 || <-changes[i] != framing.Int(int64(i)) {
					t.Errorf("when %s, listen %d did not get the change once, under its own id", tool, i)
				}
			}
			leave[gone]()
			time.Sleep(time.Second)
		}
	})
}

func TestResourceUpdatesOfAGoSDKServerOutlastAnotherListen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := mcp.NewServer(&mcp.Implementation{Name: "s"}, &mcp.ServerOptions{
			SubscribeHandler:   func(context.Context, *mcp.SubscribeRequest) error { return nil },
			UnsubscribeHandler: func(context.Context, *mcp.UnsubscribeRequest) error { return nil },
		})
		server.AddResource(&mcp.Resource{Name: "a", URI: "test://a"}, nil)
		s := scene{T: t, router: New(Options{Options: keep.Options{Dial: dialSDK(server), Log: quietLog}})}
		defer s.router.Close()

		listen := listenFor(`{"resourceSubscriptions":["test://a"]}`)
		stays, leaves := s.start(s.router, listen), s.start(s.router, listen)
		defer func() { <-stays.response }()
		defer stays.cancel()
		leaves.cancel()
		<-leaves.response
		time.Sleep(time.Second)
		s.equal("the update's error", server.ResourceUpdated(t.Context(), &mcp.ResourceUpdatedNotificationParams{URI: "test://a"}), nil)
		time.Sleep(time.Second)
		s.equal("updates", stays.heard(framing.ResourceUpdated, "uri"), `["test://a"]`)
	})
}
