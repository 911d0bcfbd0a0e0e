//nolint:staticcheck // Roots, sampling and logging are deprecated, but the bridge must carry them.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const noteURI = "test://note"

// A toolFunc gets the one argument that the tools share, "text".
type toolFunc func(ctx context.Context, req *mcp.CallToolRequest, text string) (*mcp.CallToolResult, error)

func addTool(server *mcp.Server, name string, run toolFunc) {
	tool := &mcp.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object"}`)}
	server.AddTool(tool, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		var args struct{ Text string }
		if err := json.Unmarshal(req.Params.Arguments, &args); err != nil {
			return nil, err
		}
		return run(ctx, req, args.Text)
	})
}

func say(text string) (*mcp.CallToolResult, error) {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil
}

// ask returns a question. For a legacy client the SDK sends it as a request and calls the tool again.
func ask(question mcp.InputRequest) (*mcp.CallToolResult, error) {
	return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"q": question}}, nil
}

func addCoreTools(server *mcp.Server) {
	addTool(server, "echo", echo)
	addTool(server, "large", large)
	addTool(server, "elicit", elicit)
	addTool(server, "sample", sample)
	addTool(server, "roots", roots)
	addHoldTools(server)
	addTool(server, "touch", func(ctx context.Context, _ *mcp.CallToolRequest, _ string) (*mcp.CallToolResult, error) {
		addTool(server, "added", echo)
		if err := server.ResourceUpdated(ctx, &mcp.ResourceUpdatedNotificationParams{URI: noteURI}); err != nil {
			return nil, err
		}
		return say("touched")
	})
	server.AddResource(&mcp.Resource{Name: "note", URI: noteURI}, readResource)
}

func readResource(_ context.Context, req *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
	return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: req.Params.URI, Text: "note"}}}, nil
}

func echo(_ context.Context, _ *mcp.CallToolRequest, text string) (*mcp.CallToolResult, error) {
	return say(text)
}

func large(_ context.Context, _ *mcp.CallToolRequest, text string) (*mcp.CallToolResult, error) {
	return say(strings.Repeat(text, 1_000_000))
}

func elicit(_ context.Context, req *mcp.CallToolRequest, text string) (*mcp.CallToolResult, error) {
	if answer, ok := req.Params.InputResponses["q"].(*mcp.ElicitResult); ok {
		return say(fmt.Sprint(answer.Content["name"]))
	}
	return ask(&mcp.ElicitParams{
		Message:         text,
		RequestedSchema: json.RawMessage(`{"type":"object","properties":{"name":{"type":"string"}}}`),
	})
}

func sample(_ context.Context, req *mcp.CallToolRequest, text string) (*mcp.CallToolResult, error) {
	if answer, ok := req.Params.InputResponses["q"].(*mcp.CreateMessageWithToolsResult); ok {
		return &mcp.CallToolResult{Content: answer.Content}, nil
	}
	return ask(&mcp.CreateMessageParams{
		MaxTokens: 10,
		Messages:  []*mcp.SamplingMessage{{Role: "user", Content: &mcp.TextContent{Text: text}}},
	})
}

func roots(_ context.Context, req *mcp.CallToolRequest, _ string) (*mcp.CallToolResult, error) {
	if answer, ok := req.Params.InputResponses["q"].(*mcp.ListRootsResult); ok && len(answer.Roots) > 0 {
		return say(answer.Roots[0].URI)
	}
	if caps := req.ClientCapabilities(); caps == nil || caps.RootsV2 == nil {
		return say("roots not declared")
	}
	return ask(&mcp.ListRootsParams{})
}

// addHoldTools adds "hold", which reports three steps of progress and then runs until "release"
// is called or it is cancelled, and "cancelled", which returns once a "hold" has been cancelled.
func addHoldTools(server *mcp.Server) {
	released, cancelled := make(chan struct{}, 1), make(chan struct{}, 1)
	addTool(server, "hold", func(ctx context.Context, req *mcp.CallToolRequest, _ string) (*mcp.CallToolResult, error) {
		for step := 1.0; step <= 3; step++ {
			progress := &mcp.ProgressNotificationParams{ProgressToken: req.Params.GetProgressToken(), Progress: step, Total: 3}
			if err := req.Session.NotifyProgress(ctx, progress); err != nil {
				return nil, err
			}
		}
		select {
		case <-released:
			return say("released")
		case <-ctx.Done():
			cancelled <- struct{}{}
			return nil, ctx.Err()
		}
	})
	addTool(server, "release", func(context.Context, *mcp.CallToolRequest, string) (*mcp.CallToolResult, error) {
		released <- struct{}{}
		return say("ok")
	})
	addTool(server, "cancelled", func(ctx context.Context, _ *mcp.CallToolRequest, _ string) (*mcp.CallToolResult, error) {
		select {
		case <-cancelled:
			return say("stopped")
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	})
}
