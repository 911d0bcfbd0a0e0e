package guard

import (
	"context"
	"errors"

	"mcp-bridge/bridge"
	"mcp-bridge/bridge/guard/schema"
	"mcp-bridge/framing"
)

// validate is --validate.
func (c Config) validate(next bridge.Peer) bridge.Peer {
	return on(framing.CallTool, next, func(ctx context.Context, req framing.Message, caller bridge.Caller) (framing.Message, error) {
		t, args := calledTool(ctx), arguments(req)
		if c.Dedupe {
			args = forServer(t, args)
		}
		output, err := checkCall(t, args)
		if err != nil {
			return framing.Message{}, err
		}
		resp, err := next.Call(ctx, req, caller)
		if err != nil || output == nil || resp.IsError() || req.IsModern() && needsInput(resp) {
			return resp, err
		}
		fault := checkResult(output, resp)
		switch {
		case fault == nil:
			return resp, nil
		case resp.Get("isError") == "true": // a failure need not fit, and its text is worth reading
			return resp.With("structuredContent", ""), nil
		}
		return framing.Message{}, advice{withheld("its structuredContent does not fit the outputSchema: %w", fault)}
	})
}

// checkCall also compiles the result's schema: a call whose result cannot be checked must not run.
func checkCall(t *tool, args framing.JSON) (output *schema.Schema, err error) {
	input, err := t.input()
	if err != nil {
		return nil, refusal("--validate cannot use the inputSchema of %.200q: %w", t.name, err)
	}
	if output, err = t.output(); err != nil {
		return nil, refusal("--validate cannot use the outputSchema of %.200q: %w", t.name, err)
	}
	if input == nil {
		return nil, refusal("--validate cannot check the tool %.200q: it has no inputSchema", t.name)
	}
	if err := input.ValidateArguments(args); err != nil {
		return nil, advise("invalid arguments for %.200q: %w", t.name, err)
	}
	return output, nil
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

// errWithheld marks a refusal that came after the tool ran.
var errWithheld = errors.New("the tool ran, but the result is withheld")

func withheld(format string, args ...any) error {
	return refusal("%w: "+format, append([]any{errWithheld}, args...)...)
}
