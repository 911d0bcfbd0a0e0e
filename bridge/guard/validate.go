package guard

import (
	"context"
	"errors"

	"mcp-bridge/bridge/guard/schema"
	"mcp-bridge/framing"
)

// validateCall and validateResult implement --validate. validateCall compiles the result's schema too,
// because a call whose result cannot be checked must not run.
func validateCall(_ context.Context, c *call) error {
	input, err := c.tool.input()
	if err != nil {
		return refusal("--validate cannot use the inputSchema of %.200q: %w", c.tool.name, err)
	}
	if _, err := c.tool.output(); err != nil {
		return refusal("--validate cannot use the outputSchema of %.200q: %w", c.tool.name, err)
	}
	if input == nil {
		return refusal("--validate cannot check the tool %.200q: it has no inputSchema", c.tool.name)
	}
	if err := input.ValidateArguments(c.serverArguments); err != nil {
		return advise("invalid arguments for %.200q: %w", c.tool.name, err)
	}
	return nil
}

func validateResult(_ context.Context, c *call) {
	output, _ := c.tool.output()
	if output == nil || !c.succeeded() || c.req.IsModern() && c.resp.NeedsInput() {
		return
	}
	switch fault := checkResult(output, c.resp); {
	case fault == nil:
	case c.resp.Get("isError") == "true": // a failure need not fit the schema, and its text is worth reading
		c.resp = c.resp.With("structuredContent", "")
	default:
		c.withhold(advice{withheld("its structuredContent does not fit the outputSchema: %w", fault)})
	}
}

func checkResult(output *schema.Schema, resp framing.Message) error {
	copies := 0
	for key := range resp.Get().Members() {
		if fold(key) == "structuredcontent" {
			copies++
		}
	}
	value := resp.Get("structuredContent")
	if value == "" || copies > 1 {
		return errors.New("it is missing or repeated")
	}
	if err := unambiguous(value, 0); err != nil {
		return err
	}
	return output.Validate(value)
}
