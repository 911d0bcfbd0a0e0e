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
	capabilities = capabilities.With("tasks", "")
	extensions := capabilities.Get("extensions")
	if extensions.Get(tasksExtension) == "" {
		return capabilities
	}
	extensions = extensions.With(tasksExtension, "")
	if extensions.Canonical() == "{}" { // so it equals the capabilities of a request that never had tasks
		extensions = ""
	}
	return capabilities.With("extensions", extensions)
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

// DeclaresQuestions reports whether a client with these capabilities may be asked anything.
func DeclaresQuestions(capabilities JSON) bool {
	for name, value := range capabilities.Members() {
		if value.IsSet() && (name == "elicitation" || name == "sampling" || name == "roots") {
			return true
		}
	}
	return false
}

// Undeclared is the error for a question that the client's capabilities do not allow.
func Undeclared(question Message) error {
	return Errorf(CodeMethodNotFound, "the client has not declared the capability to answer %q", question.Method())
}
