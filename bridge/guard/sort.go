package guard

import (
	"context"
	"slices"
	"strings"

	"mcp-bridge/bridge"
	"mcp-bridge/framing"
)

// sortTools is --sort-tools. Only a single page can be in order for certain.
func sortTools(next bridge.Peer) bridge.Peer {
	return on(framing.ListTools, next, func(ctx context.Context, req framing.Message, _ bridge.Caller) (framing.Message, error) {
		if req.Get("cursor").Text() != "" {
			return framing.Message{}, framing.Errorf(framing.CodeInvalidParams, "the list of tools has only one page; list it without a cursor")
		}
		tools, page, err := listAll(ctx, next, req)
		if err != nil && !page.IsError() {
			return framing.Message{}, err
		}
		return asOnePage(req, page, byName(tools)...), nil
	})
}

func byName(tools []framing.JSON) []framing.JSON {
	slices.SortStableFunc(tools, func(a, b framing.JSON) int {
		return strings.Compare(a.Get("name").Text(), b.Get("name").Text())
	})
	return tools
}
