package framing

// InputRequired returns the modern result that asks the sender of req for a retry with answers.
func InputRequired(req Message, inputs, state JSON) Message {
	return NewResult(req.ID(), Object("resultType", `"input_required"`, "inputRequests", inputs, "requestState", state))
}

// TextResult returns a result for the tool call req that holds a text written by the bridge.
func TextResult(req Message, text string) Message {
	return InEraOf(req, NewResult(req.ID(), Object("content", Array(TextBlock(text)))))
}

// TextBlock returns text as an item of content.
func TextBlock(text string) JSON { return Object("type", `"text"`, "text", Quote(text)) }

// InEraOf turns resp into an answer to req: it sets req's id, and the resultType that a modern result needs.
func InEraOf(req, resp Message) Message {
	if req.IsModern() && !resp.IsError() && resp.Get("resultType") == "" {
		resp = resp.With("resultType", `"complete"`)
	}
	return resp.WithID(req.ID())
}
