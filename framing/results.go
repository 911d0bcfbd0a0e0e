package framing

// InputRequired returns the modern result that asks the sender of req for a retry with answers.
func InputRequired(req Message, inputs, state JSON) Message {
	return NewResult(req.ID(), Object("resultType", `"input_required"`, "inputRequests", inputs, "requestState", state))
}

// TextResult answers a tool call in the bridge's own words.
func TextResult(req Message, text string) Message {
	return InEraOf(req, NewResult(req.ID(), Object("content", Array(TextBlock(text)))))
}

// TextBlock returns text as an item of content.
func TextBlock(text string) JSON { return Object("type", `"text"`, "text", Quote(text)) }

// InEraOf makes resp an answer to req.
func InEraOf(req, resp Message) Message {
	if req.IsModern() && !resp.IsError() && resp.Get("resultType") == "" {
		resp = resp.With("resultType", `"complete"`)
	}
	return resp.WithID(req.ID())
}
