package guard

import (
	"context"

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

// search implements --tool-search. It caches nothing: each search lists the tools again through the
// other guards, so it finds exactly the tools that they would show.
type search struct {
	later    []step // the steps of the other guards
	readOnly bool   // --read-only is on, so call_tool cannot write either
}

func (s search) steps() []step {
	return []step{{method: framing.ListTools, after: s.offerOwnTools}, {method: framing.CallTool, before: s.runOwnTool}}
}

// offerOwnTools replaces the server's tools with search_tools and call_tool. It edits the server's own
// answer, so as to keep the server's errors and the fields that the era requires.
func (s search) offerOwnTools(_ context.Context, c *call) {
	caller := callTool
	if s.readOnly {
		caller = caller.With("annotations", `{"readOnlyHint":true}`)
	}
	if c.err == nil {
		c.resp = asOnePage(c.req, c.resp, caller, searchTool)
	}
}

func (s search) runOwnTool(ctx context.Context, c *call) error {
	switch toolName(c.req) {
	case searchName:
		return s.find(ctx, c)
	case callName:
		return unwrapCall(c)
	}
	return nil
}

// unwrapCall turns a call of call_tool into one of the tool that it names.
func unwrapCall(c *call) error {
	outer := arguments(c.req)
	name, args := outer.Get("name"), outer.Get("arguments").Or("{}")
	if !name.IsString() || !args.IsObject() || unambiguous(outer, 0) != nil {
		return advise(`%s needs "name", a string, and "arguments", an object, with no key repeated`, callName)
	}
	for key := range outer.Members() {
		if key != "name" && key != "arguments" { // the tool would run without this argument
			return advise(`%s has no argument %.40q; put the tool's own arguments inside "arguments"`, callName, key)
		}
	}
	c.req = c.req.With("name", name, "arguments", args)
	return nil
}

func (s search) find(ctx context.Context, c *call) error {
	query := arguments(c.req).Get("query").Text()
	if query == "" || len(query) > 2000 {
		return advise(`%s needs "query": a few keywords`, searchName)
	}
	tools, _, err := c.pipeline.listTools(ctx, s.later, c.req)
	if err != nil {
		return err
	}
	found := bestTools(tools, query)
	for i, t := range found {
		found[i] = framing.Object("name", t.Get("name"), "description", t.Get("description"),
			"inputSchema", t.Get("inputSchema").With("$schema", ""), "annotations", t.Get("annotations"))
	}
	c.resp = framing.TextResult(c.req, string(framing.Object("tools", framing.Array(found...))))
	return nil
}
