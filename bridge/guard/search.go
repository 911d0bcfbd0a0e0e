package guard

import (
	"context"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
)

const (
	searchName = "search_tools"
	callName   = "call_tool"

	searchTool framing.JSON = `{"name":"` + searchName + `","description":"Find this server's tools. Returns the best ` +
		`matches, with their input schemas; run one with ` + callName + `. If none fits, search again in other words.",` +
		`"inputSchema":{"type":"object","properties":{"query":{"type":"string","description":"Keywords for the action and ` +
		`what it acts on"}},"required":["query"]},"annotations":{"readOnlyHint":true}}`
	callTool framing.JSON = `{"name":"` + callName + `","description":"Run a tool that ` + searchName + ` found.",` +
		`"inputSchema":{"type":"object","properties":{"name":{"type":"string"},"arguments":{"type":"object",` +
		`"description":"As the tool's input schema describes","additionalProperties":true}},"required":["name"]}}`
)

// search is --tool-search. It keeps nothing: each search lists afresh through the other
// guards, so it finds exactly the tools that they would show.
func (c Config) search(next bridge.Peer) bridge.Peer {
	call := callTool
	if c.ReadOnly {
		call = call.With("annotations", `{"readOnlyHint":true}`)
	}
	list := on(framing.ListTools, next, func(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
		// The server's own page brings its errors, and the fields that the era requires.
		page, err := next.Call(ctx, req, caller)
		if err != nil {
			return page, err
		}
		return asOnePage(req, page, call, searchTool), nil
	})
	return on(framing.CallTool, list, func(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
		switch toolName(req) {
		case searchName:
			return findTools(ctx, next, req)
		case callName:
			name, args := arguments(req).Get("name"), arguments(req).Get("arguments").Or("{}")
			if !name.IsString() || !args.IsObject() || unambiguous(arguments(req), 0) != nil {
				return framing.Message{}, advise(`%s needs "name", a string, and "arguments", an object, with no key repeated`, callName)
			}
			for key := range arguments(req).Members() {
				if key != "name" && key != "arguments" { // the tool would run without it
					return framing.Message{}, advise(`%s has no argument %.40q; put the tool's own arguments inside "arguments"`, callName, key)
				}
			}
			req = req.With("name", name).With("arguments", args)
		}
		return next.Call(ctx, req, caller)
	})
}

func findTools(ctx context.Context, server bridge.Peer, req framing.Message) (framing.Message, error) {
	query := arguments(req).Get("query").Text()
	if query == "" || len(query) > 2000 {
		return framing.Message{}, advise(`%s needs "query": a few keywords`, searchName)
	}
	tools, err := bridge.ListTools(ctx, server, req)
	if err != nil {
		return framing.Message{}, err
	}
	found := bestTools(tools, query)
	for i, t := range found {
		found[i] = framing.Object("name", t.Get("name"), "description", t.Get("description"),
			"inputSchema", t.Get("inputSchema").With("$schema", ""), "annotations", t.Get("annotations"))
	}
	return textResult(req, string(framing.Object("tools", framing.Array(found...)))), nil
}
