package framing

import (
	"crypto/sha256"
	"slices"
	"time"
)

// ModernVersion is the stateless revision, and LegacyVersion the last with a handshake.
const (
	ModernVersion = "2026-07-28"
	LegacyVersion = "2025-11-25"
)

// Keys of _meta.
const (
	MetaVersion      = "io.modelcontextprotocol/protocolVersion"
	MetaClient       = "io.modelcontextprotocol/clientInfo"
	MetaCapabilities = "io.modelcontextprotocol/clientCapabilities"
	MetaLogLevel     = "io.modelcontextprotocol/logLevel"
	MetaServer       = "io.modelcontextprotocol/serverInfo"
	MetaSubscription = "io.modelcontextprotocol/subscriptionId"
	MetaProgress     = "progressToken"
)

// Methods that the bridge has to recognize. All others are passed on unread.
const (
	Initialize  = "initialize"
	Initialized = "notifications/initialized"
	Ping        = "ping"
	SetLevel    = "logging/setLevel"
	Subscribe   = "resources/subscribe"
	Unsubscribe = "resources/unsubscribe"

	Discover     = "server/discover"
	Listen       = "subscriptions/listen"
	Acknowledged = "notifications/subscriptions/acknowledged"
	StreamEvents = "events/stream" // of the events extension

	ListTools     = "tools/list"
	ListPrompts   = "prompts/list"
	ListResources = "resources/list"
	ListTemplates = "resources/templates/list"
	CallTool      = "tools/call"
	GetPrompt     = "prompts/get"
	ReadResource  = "resources/read"

	Elicit    = "elicitation/create"
	Sample    = "sampling/createMessage"
	ListRoots = "roots/list"

	Cancelled       = "notifications/cancelled"
	Progress        = "notifications/progress"
	Log             = "notifications/message"
	ToolsChanged    = "notifications/tools/list_changed"
	RootsChanged    = "notifications/roots/list_changed"
	ResourceUpdated = "notifications/resources/updated"
)

var legacyVersions = []string{"2024-11-05", "2025-03-26", "2025-06-18", LegacyVersion}

// IsLegacyVersion reports whether version is a published revision with a handshake.
func IsLegacyVersion(version string) bool { return slices.Contains(legacyVersions, version) }

// IsModernVersion reports whether version is a date, and no earlier than ModernVersion.
func IsModernVersion(version string) bool {
	return len(version) == len(ModernVersion) && version >= ModernVersion && version[0] <= '9' && version[4] == '-'
}

// IsModern reports whether m names its own protocol version, as only modern requests do. An unknown
// version counts as modern, so that the request gets the modern error for an unsupported version.
func (m Message) IsModern() bool {
	version := m.Meta(MetaVersion)
	return version != "" && !IsLegacyVersion(version.Text())
}

// IsCacheable reports whether the modern result of a method has a ttlMs.
func IsCacheable(method string) bool {
	switch method {
	case Discover, ListTools, ListPrompts, ListResources, ListTemplates, ReadResource:
		return true
	}
	return false
}

// IsRemoved reports whether the modern revision dropped a legacy request method.
func IsRemoved(method string) bool {
	return method == Initialize || method == Ping || method == SetLevel || method == Subscribe || method == Unsubscribe
}

// nameKey returns the parameter that says what a request acts on, if it has one.
func nameKey(method string) string {
	switch method {
	case CallTool, GetPrompt:
		return "name"
	case ReadResource:
		return "uri"
	}
	return ""
}

// Name returns the tool, prompt or resource that a request acts on. Only the three
// methods that have one may lead to a question.
func (m Message) Name() (name string, ok bool) {
	key := nameKey(m.Method())
	if key == "" {
		return "", false
	}
	return m.Get(key).Text(), true
}

// MayAsk reports whether a request may lead to a question.
func (m Message) MayAsk() bool { return nameKey(m.Method()) != "" }

// CheckMeta refuses a modern request that lacks a field which every one must have.
func CheckMeta(req Message) error {
	if !req.Meta(MetaVersion).IsString() || !req.Meta(MetaCapabilities).IsObject() {
		return Errorf(CodeInvalidParams, "a %s request needs %q and %q in params._meta", ModernVersion, MetaVersion, MetaCapabilities)
	}
	return nil
}

// WithoutModernMeta takes out the _meta fields that stand in for a handshake.
func (m Message) WithoutModernMeta() Message {
	return m.WithoutMeta(MetaVersion, MetaClient, MetaCapabilities, MetaLogLevel)
}

// IsListen reports whether m is a request that stays open only to bring notifications.
func (m Message) IsListen() bool { return m.Method() == Listen || m.Method() == StreamEvents }

// IsExpendable reports whether a notification may be dropped from a full queue.
func (m Message) IsExpendable() bool { return m.Method() == Progress || m.Method() == Log }

// NeedsInput reports whether a modern response asks for a retry with answers.
func (m Message) NeedsInput() bool {
	return !m.IsError() && m.Get("resultType").Text() == "input_required"
}

// IsRetry reports whether a modern request follows one that needed input.
func (m Message) IsRetry() bool {
	return m.Get("requestState").IsSet() || m.Get("inputResponses").IsSet()
}

// Fingerprint is the same for a request and its retries, and for no other call.
func (m Message) Fingerprint() [sha256.Size]byte {
	name, _ := m.Name()
	return sha256.Sum256([]byte(Quote(m.Method()) + Quote(name) + m.Get("arguments").Or("{}").Canonical()))
}

// TaskLife returns how long a server keeps a task, given its ttl in milliseconds. The result is at
// most a day, which also stands for no limit.
func TaskLife(ttl JSON) time.Duration {
	const longest = 24 * time.Hour
	if ms := ttl.Int(); 0 < ms && ms < longest.Milliseconds() {
		return time.Duration(ms) * time.Millisecond
	}
	return longest
}

// LogLevels are in the order of severity.
var LogLevels = []string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}

// Severity is a log level's place in LogLevels, or -1.
func Severity(level JSON) int { return slices.Index(LogLevels, level.Text()) }
