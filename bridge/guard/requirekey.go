package guard

import (
	"context"
	"slices"

	"mcp-bridge/framing"
)

const keySchema = `{"type":"string","minLength":1,"description":"A new unique value, such as a UUID, for each action. ` +
	`To retry an action, send the same value again: it runs only once."}`

// requireKey returns the steps of --require-idempotency-key.
func requireKey(tools Globs) []step {
	declare := editTools(func(definition framing.JSON) framing.JSON {
		if !tools.matchAnyCase(definition.Get("name").Text()) {
			return definition
		}
		input := definition.Get("inputSchema").Or(`{"type":"object"}`)
		properties, required := input.Get("properties"), slices.Collect(input.Get("required").Items())
		input = input.With("properties", properties.With(keyArgument, properties.Get(keyArgument).Or(keySchema)))
		if name := framing.Quote(keyArgument); !slices.Contains(required, name) {
			input = input.With("required", framing.Array(append(required, name)...))
		}
		return definition.With("inputSchema", input)
	})
	demand := func(_ context.Context, c *call) error {
		if !c.hasKey() && tools.matchAnyCase(c.tool.name) {
			return advise("the tool %.200q needs the argument %q: a new unique string for each action", c.tool.name, keyArgument)
		}
		return nil
	}
	return []step{declare, {method: framing.CallTool, before: demand}}
}
