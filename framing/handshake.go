package framing

const tasksExtension = "io.modelcontextprotocol/tasks"

// NewInitialize returns the request with which a legacy client opens.
func NewInitialize(client, capabilities JSON) Message {
	return NewRequest(Initialize, Object("protocolVersion", Quote(LegacyVersion), "capabilities", capabilities, "clientInfo", client))
}

// NewDiscover returns the request with which a modern client opens.
func NewDiscover(client, capabilities JSON) Message {
	return NewRequest(Discover, Object("_meta", ModernMeta(client, capabilities)))
}

// ModernMeta returns the _meta that stands in for a handshake.
func ModernMeta(client, capabilities JSON) JSON {
	return Object(MetaVersion, Quote(ModernVersion), MetaClient, client, MetaCapabilities, capabilities)
}

// WithoutTasks leaves the tasks of both eras out of capabilities.
func WithoutTasks(capabilities JSON) JSON {
	extensions := capabilities.Get("extensions").With(tasksExtension, "")
	return capabilities.With("tasks", "").With("extensions", extensions)
}

// CanAnswer reports whether a client with these capabilities may be asked this.
func CanAnswer(capabilities JSON, question Message) bool {
	switch question.Method() {
	case ListRoots:
		return capabilities.Get("roots").IsSet()
	case Sample:
		return capabilities.Get("sampling").IsSet()
	case Elicit:
		modes := capabilities.Get("elicitation")
		if question.Get("mode").Text() == "url" {
			return modes.Get("url").IsSet()
		}
		return modes.Get("form").IsSet() || modes.IsObject() && !modes.Get("url").IsSet() // {} means forms
	}
	return false
}
