package guard

import (
	"context"
	"slices"
	"strings"

	"mcp-bridge/framing"
)

// listSorted implements --sort-tools. It returns all tools in one page, because only then is their
// order certain.
func listSorted(ctx context.Context, c *call) error {
	if c.req.Get("cursor").Text() != "" {
		return framing.Errorf(framing.CodeInvalidParams, "the list of tools has only one page; list it without a cursor")
	}
	tools, page, err := c.pipeline.listTools(ctx, nil, c.req)
	if err != nil && !page.IsError() {
		return err
	}
	c.resp = asOnePage(c.req, page, byName(tools)...)
	return nil
}

func byName(tools []framing.JSON) []framing.JSON {
	slices.SortStableFunc(tools, func(a, b framing.JSON) int {
		return strings.Compare(a.Get("name").Text(), b.Get("name").Text())
	})
	return tools
}
