// Command goserver is the interop suite's server on the official Go SDK, held to one revision.
// It speaks stdio, or with -http prints its URL and speaks Streamable HTTP on loopback.
// tsserver.mjs has the same core tools on the TypeScript SDK.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const modern = "2026-07-28"

func main() {
	overHTTP := flag.Bool("http", false, "speak Streamable HTTP")
	flag.Parse()
	revision := flag.Arg(0)
	server := newServer(revision)
	if !*overHTTP {
		if revision == modern {
			server.AddReceivingMiddleware(refuseInitialize)
		}
		if err := server.Run(context.Background(), &mcp.StdioTransport{}); err != nil {
			log.Fatal(err)
		}
		return
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("http://%s/mcp\n", listener.Addr())
	options := &mcp.StreamableHTTPOptions{Stateless: revision == modern, PropagateRequestCancellation: revision == modern}
	log.Fatal(http.Serve(listener, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, options)))
}

// refuseInitialize keeps a modern server modern. Over stdio the SDK would take a legacy handshake
// whatever revisions it was given, and a bridge would have nothing to translate.
func refuseInitialize(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		if method == "initialize" {
			return nil, &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "this server speaks only " + modern}
		}
		return next(ctx, method, req)
	}
}

func newServer(revision string) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "goserver", Version: "1"}, &mcp.ServerOptions{
		SupportedProtocolVersions: []string{revision},
		Instructions:              "A server for tests.",
		SubscribeHandler:          func(context.Context, *mcp.SubscribeRequest) error { return nil },
		UnsubscribeHandler:        func(context.Context, *mcp.UnsubscribeRequest) error { return nil },
		CompletionHandler: func(context.Context, *mcp.CompleteRequest) (*mcp.CompleteResult, error) {
			return &mcp.CompleteResult{Completion: mcp.CompletionResultDetails{Values: []string{"done"}}}, nil
		},
	})
	addCoreTools(server)
	addOtherFeatures(server, revision)
	return server
}
