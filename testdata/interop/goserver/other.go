//nolint:staticcheck // Roots, sampling and logging are deprecated, but the bridge must carry them.
package main

import (
	"context"
	"encoding/json"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const consentURL = "https://example.com/consent"

// addOtherFeatures adds what the schema test needs beyond the core tools, so that every kind of
// message that differs between the eras can be provoked.
func addOtherFeatures(server *mcp.Server, revision string) {
	server.AddResourceTemplate(&mcp.ResourceTemplate{Name: "page", URITemplate: "test://page/{n}"}, readResource)
	server.AddPrompt(&mcp.Prompt{Name: "greet"}, func(context.Context, *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{{Role: "user", Content: &mcp.TextContent{Text: "hello"}}}}, nil
	})
	addTool(server, "log", func(ctx context.Context, req *mcp.CallToolRequest, text string) (*mcp.CallToolResult, error) {
		if err := req.Session.Log(ctx, &mcp.LoggingMessageParams{Level: "error", Data: text}); err != nil {
			return nil, err
		}
		return say("logged")
	})
	addTool(server, "visit", func(_ context.Context, req *mcp.CallToolRequest, text string) (*mcp.CallToolResult, error) {
		if answer, ok := req.Params.InputResponses["q"].(*mcp.ElicitResult); ok {
			return say(answer.Action)
		}
		question := &mcp.ElicitParams{Mode: "url", Message: text, URL: consentURL}
		if revision != modern {
			question.ElicitationID = "visit-1"
		}
		return ask(question)
	})
	if revision == modern {
		addArrayTool(server)
	} else {
		addConsentTool(server)
	}
}

// addConsentTool adds a tool that first fails with -32042, the legacy way to send a user to a URL.
func addConsentTool(server *mcp.Server) {
	var asked atomic.Bool
	addTool(server, "consent", func(_ context.Context, _ *mcp.CallToolRequest, text string) (*mcp.CallToolResult, error) {
		if asked.Swap(true) {
			return say("consented")
		}
		return nil, mcp.URLElicitationRequiredError([]*mcp.ElicitParams{{Mode: "url", Message: text, URL: consentURL, ElicitationID: "consent-1"}})
	})
}

// addArrayTool adds a tool whose structured result is no object, which only the modern era allows.
func addArrayTool(server *mcp.Server) {
	tool := &mcp.Tool{
		Name:         "primes",
		InputSchema:  json.RawMessage(`{"type":"object"}`),
		OutputSchema: json.RawMessage(`{"type":"array","items":{"type":"integer"}}`),
	}
	server.AddTool(tool, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "[2,3]"}}, StructuredContent: []int{2, 3}}, nil
	})
}
